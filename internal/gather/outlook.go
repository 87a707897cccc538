package gather

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
)

// outlookTime bounds LookAhead.
const outlookTime = 20 * time.Second

// LookAhead adds what a forecast needs to a Node that has been gathered. unit is the agent's systemd unit.
func (g *Gatherer) LookAhead(ctx context.Context, r Request, n *node.Node, unit string) {
	ctx, cancel := context.WithTimeout(ctx, min(r.Budget, outlookTime))
	defer cancel()
	o := &node.Outlook{}
	var wg conc.WaitGroup
	wg.Go(func() { g.askAhead(ctx, n, o) })
	wg.Go(func() { g.readUnit(ctx, n, unit, o) })
	wg.Wait()
	n.Outlook = o
}

func (g *Gatherer) askAhead(ctx context.Context, n *node.Node, o *node.Outlook) {
	client := g.Client()
	if client == nil || n.Distrust() != "" {
		o.HeartbeatProblem = "no server was asked"
		return
	}
	var err error
	if o.Heartbeats, err = client.Heartbeats(ctx); err != nil {
		o.HeartbeatProblem = err.Error()
	}
	if slices.ContainsFunc(n.Host.Containers, func(c node.Container) bool { return c.Pause }) {
		o.BridgePlugin, _ = client.BridgePlugin(ctx, n.Identity.ID) // Nil says that it is unknown.
	}
	if !slices.ContainsFunc(n.Allocs(), func(a *node.Alloc) bool { return a.Server != nil && a.Server.LostAfter > 0 }) {
		return
	}
	if open, err := client.OpenNodes(ctx); err == nil {
		if own := n.Cluster.Node; own.Status == node.NodeReady && own.Eligible {
			open = max(0, open-1)
		}
		o.OtherNodes = &open
	}
}

func (g *Gatherer) readUnit(ctx context.Context, n *node.Node, name string, o *node.Outlook) {
	if g.Host.Root != "" || n.Copied != "" {
		o.UnitProblem = "the directory is not this host's"
		return
	}
	unit, err := systemd.Read(ctx, name)
	if err != nil {
		o.UnitProblem = err.Error()
		return
	}
	// A wrapper script may be the unit's main process, so only an idle unit is known not to be the agent's.
	if unit.MainPID == 0 && slices.ContainsFunc(n.Host.Agents, g.agent.Owns) {
		o.UnitProblem = "the agent is running, and " + unit.Name + " is not"
		return
	}
	o.Unit = &unit.Stop
	o.OwnMounts = mounts.HasOwn(strconv.Itoa(unit.MainPID))
	if o.LastBoot, err = systemd.LastBoot(ctx, unit.Name); err != nil {
		o.LastBootProblem = err.Error()
	}
}
