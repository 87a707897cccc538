package gather

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// longestForRelease bounds the run of the agent's program, which a boot has yet to read from the disk.
const longestForRelease = 3 * time.Second

func hasCheckResults(_ *look, n *node.Node) bool { return len(n.State.CheckResults) > 0 }

// matchCheckResults compares the stored results with the stored jobs' checks, here because a bundle holds neither the checks nor
// the node's metadata. It runs the agent's program only if that is stopped, and an upgrade would change an ID.
func (l *look) matchCheckResults(ctx context.Context, n *node.Node) facts {
	if n.Live || n.Copied != "" {
		return func(n *node.Node) { n.State.MatchCheckResults(nil) }
	}
	next := &boltstate.NextAgent{Variables: l.nodeVariables(n)}
	if n.State.HasOlderCheckIDs(next.Variables) {
		ctx, cancel := machine.Share(ctx, 2, longestForRelease)
		defer cancel()
		release, sure := l.agent.NextRelease(ctx)
		if sure && node.DropsStaleResults.In(release) == node.Yes {
			return func(*node.Node) {}
		}
		next.Form, next.FormIsGuess = node.CheckIDForm(release), !sure
	}
	return func(n *node.Node) { n.State.MatchCheckResults(next) }
}

func failCheckResults(n *node.Node, _ error) { n.State.MatchCheckResults(nil) }

// nodeVariables are those that the next agent will give to a job. A default is a guess, since a flag that cannot be seen may set another value.
func (l *look) nodeVariables(n *node.Node) map[string]boltstate.Variable {
	c, hostname := l.config, ""
	if l.Host.Root == "" {
		hostname, _ = os.Hostname()
	}
	orDefault := func(value, byDefault string) boltstate.Variable {
		return boltstate.Variable{Value: cmp.Or(value, byDefault), Guess: value == ""}
	}
	datacenter, region := orDefault(c.Datacenter, "dc1"), orDefault(c.Region, "global")
	variables := map[string]boltstate.Variable{
		"node.datacenter": datacenter, "NOMAD_DC": datacenter, "node.region": region, "NOMAD_REGION": region,
		"node.unique.id": orDefault(n.Identity.ID, ""), "node.unique.name": orDefault(c.NodeName, hostname),
		"node.class": orDefault(c.NodeClass, ""), "node.pool": orDefault(c.NodePool, "default"),
		"attr.unique.hostname": orDefault(hostname, ""), "attr.kernel.name": {Value: runtime.GOOS}, "attr.cpu.arch": {Value: runtime.GOARCH},
	}
	for key, value := range c.Meta {
		variables["meta."+key] = boltstate.Variable{Value: value}
	}
	for _, key := range n.State.NodeMetaKeys {
		if value, set := n.State.NodeMeta(key); set {
			variables["meta."+key] = boltstate.Variable{Value: value}
		} else {
			delete(variables, "meta."+key)
		}
	}
	return variables
}
