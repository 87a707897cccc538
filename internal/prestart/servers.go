package prestart

import (
	"context"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/step"
)

// removeDeadServersFiles removes each servers file of statedoctor's own in which no address leads to a server, and
// takes the silent addresses out of any other, if the agent has discovery. The agent spends up to a minute on silent addresses, which loses the node.
func (p *hook) removeDeadServersFiles(ctx context.Context) {
	n := p.Node()
	if p.Cluster == nil || n.Copied != "" {
		return
	}
	// The gate judges the node as it would be without the file. Discovery through Consul is on by
	// default, even with no Consul, so that counts only if Consul has just named a server.
	dead, without := p.Cluster.DeadEnds(), *n
	switch {
	case len(dead.Addresses) == 0:
		return
	case p.Config().HasQuery():
		without.Settings.Discovery = "a retry_join query"
	case dead.ConsulLists:
		without.Settings.Discovery = "Consul"
	default:
		return
	}
	for path, servers := range p.Config().OwnServersFiles(p.ServersFile) {
		dropped := servers
		if len(except(servers, dead.Addresses)) > 0 {
			dropped = except(servers, except(servers, dead.Silent))
		}
		if len(dropped) == 0 {
			continue
		}
		if !p.DryRun {
			p.Deadline.Extend(p.Deadline.Budget)
		}
		change := p.shrinkServersFile(path, except(servers, dropped))
		why := "no server answers at " + strings.Join(dropped, ", ") + ", and the agent can find them through " + without.Settings.Discovery
		if err := p.Propose(ctx, &without, checks.Finding{Fix: gate.Propose(change.String(), step.List{change})}); err != nil {
			p.Log.Printf(logs.Warning, "could not %s, although %s: %s", change, why, err)
			continue
		}
		p.Log.Printf(logs.Notice, "done: %s: %s", change, why)
	}
}

// shrinkServersFile leaves only some addresses in a servers file.
func (p *hook) shrinkServersFile(path string, kept []string) step.Step {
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
