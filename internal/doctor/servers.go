package doctor

import (
	"context"
	"errors"
	"net/url"
	"slices"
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

// removeDeadServersFiles removes each servers file of statedoctor's own in which no address leads to a server, and
// takes the silent addresses out of any other, if the agent has discovery. The agent spends up to a minute on silent addresses, which loses the node.
func (p *Prestart) removeDeadServersFiles(ctx context.Context) {
	h, n := p.hook(), p.look()
	if h.Cluster == nil || n.Copied != "" {
		return
	}
	// The gate judges the node as it would be without the file. Discovery through Consul is on by
	// default, even with no Consul, so that counts only if Consul has just named a server.
	dead, without := h.Cluster.DeadEnds(), *n
	switch {
	case len(dead.Addresses) == 0:
		return
	case h.Config().HasQuery():
		without.Settings.Discovery = "a retry_join query"
	case dead.ConsulLists:
		without.Settings.Discovery = "Consul"
	default:
		return
	}
	for path, servers := range h.Config().OwnServersFiles(p.ServersFile) {
		dropped := servers
		if len(except(servers, dead.Addresses)) > 0 {
			dropped = except(servers, except(servers, dead.Silent))
		}
		if len(dropped) == 0 {
			continue
		}
		if !p.DryRun {
			p.Lease.extend(p.Lease.budget)
		}
		change := p.shrinkServersFile(path, except(servers, dropped))
		why := "no server answers at " + strings.Join(dropped, ", ") + ", and the agent can find them through " + without.Settings.Discovery
		if err := h.apply(ctx, &without, gate.Origin{}, gate.Propose(change.String(), step.List{change})); err != nil {
			h.log.Printf(LogWarning, "could not %s, although %s: %s", change, why, err)
			continue
		}
		h.log.Printf(LogNotice, "done: %s: %s", change, why)
		config := *h.Config()
		config.Servers = except(config.Servers, dropped)
		h.UseConfig(&config)
	}
}

// shrinkServersFile leaves only some addresses in a servers file.
func (p *Prestart) shrinkServersFile(path string, kept []string) step.Step {
	// The addresses come from a file that WriteServers made, so it takes them.
	write, _ := step.WriteServers(path, kept, true)
	switch {
	case len(kept) > 0:
		return write
	case slices.Contains(p.Config().Paths, path):
		// The agent does not start without a file that a -config flag names.
		write.Content = []byte("{}\n")
		return write
	}
	return step.RemoveConfig{Path: path}
}

func except(addresses, others []string) []string {
	return slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return slices.Contains(others, address) })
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
	return d.Cluster.Address == "" && (err != nil || d.Config().HTTPAddrOf(u.Host) != u.Host)
}
