package doctor

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/evidence"
)

// refreshServers keeps the file at path, if there is one to keep, filled with the cluster's peers.
func refreshServers(ctx context.Context, d *Doctor, n *evidence.Node, path string, log Log) {
	if path == "" {
		return
	}
	// Peers of a cluster that does not know the node would send the agent there.
	// A token that cannot read the node leaves only the leader's word to go by.
	var peers []string
	var err error
	switch {
	case n.Cluster != nil && n.Cluster.Node == nil:
		err = errors.New("the cluster does not know this node")
	case n.Cluster != nil && len(n.Cluster.Peers) > 0:
		peers = n.Cluster.Peers
	case n.Reach.Address == "":
		err = errors.New("no server could be asked")
	case n.Cluster == nil && d.isNeighbour(n.Reach.Address):
		err = errors.New(n.Reach.Address + " is another agent, whose cluster may not be this node's")
	default:
		peers, err = d.Client().Peers(ctx)
	}
	changed := false
	if err == nil {
		changed, err = agentconf.WriteServers(path, peers)
	}
	if err != nil {
		log.Printf(LogWarning, "%s was not refreshed: %s", path, err)
	} else if changed {
		log.Printf(LogNotice, "wrote %s to %s", strings.Join(peers, ", "), path)
	}
}

// isNeighbour reports whether an API was found only because it has the nomad CLI's
// default address. All that the agent's config leads to have the agent's own port.
func (d *Doctor) isNeighbour(address string) bool {
	u, err := url.Parse(address)
	return d.Cluster.Address == "" && (err != nil || d.Config.HTTPAddrOf(u.Host) != u.Host)
}
