package doctor

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// refreshServers keeps the file at path, if there is one to keep, filled with the servers' addresses.
func (h *hookRun) refreshServers(ctx context.Context, n *node.Node, path string) {
	if path == "" {
		return
	}
	if h.staging.DryRun {
		h.log.Printf(LogInfo, "dry run: %s is not refreshed", path)
		return
	}
	peers, err := h.peers(ctx, n)
	if err == nil {
		err = h.writeServers(ctx, n, path, peers)
	}
	if err != nil {
		h.log.Printf(LogWarning, "%s was not refreshed: %s", path, err)
	}
}

// peers asks for the servers' addresses. Credentials that cannot read the node get only the list that the leader
// gives.
func (d *Doctor) peers(ctx context.Context, n *node.Node) ([]string, error) {
	switch {
	case n.Cluster != nil && len(n.Cluster.Peers) > 0:
		return n.Cluster.Peers, nil
	case n.Reach.Address == "":
		return nil, errors.New("no server could be asked")
	case n.Cluster == nil && d.isNeighbour(n.Reach.Address):
		return nil, errors.New(n.Reach.Address + " is another agent, whose cluster may not be this node's")
	}
	return d.Client().ServerAddrs(ctx)
}

func (h *hookRun) writeServers(ctx context.Context, n *node.Node, path string, peers []string) error {
	write, err := step.WriteServers(path, peers, true)
	if err != nil {
		return err
	}
	fix := gate.Propose("write the servers' addresses to "+path, step.List{write})
	if gate.Decide(n, fix).Fix != nil {
		if current, err := agentconf.ConfirmServers(path, peers); current || err != nil {
			return err
		}
	}
	if err := h.apply(ctx, n, gate.Origin{}, fix); err != nil {
		return err
	}
	h.log.Printf(LogNotice, "wrote %s to %s", strings.Join(peers, ", "), path)
	return nil
}

// isNeighbour reports whether an API was found only because it has the nomad CLI's
// default address. All that the agent's config leads to have the agent's own port.
func (d *Doctor) isNeighbour(address string) bool {
	u, err := url.Parse(address)
	return d.Cluster.Address == "" && (err != nil || d.Config.HTTPAddrOf(u.Host) != u.Host)
}
