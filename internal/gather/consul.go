package gather

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
)

func (l *look) askConsul(ctx context.Context, _ *node.Node) facts {
	var view *node.ConsulView
	consul, err := l.caller().Consul()
	if err == nil {
		view, err = consul.Gather(ctx)
	}
	if err != nil {
		return func(n *node.Node) { failConsul(n, err) }
	}
	return func(n *node.Node) { n.Consul = view }
}

func failConsul(n *node.Node, err error) { n.ConsulProblem = err.Error() }

// readConsulHealth asks the clusters that stored allocations use. Before a start it then reads the services too, in
// the same time, unless Consul is out: that would have the agent's token refused for a while after Consul is back.
func (l *look) readConsulHealth(ctx context.Context, n *node.Node) facts {
	deadline := time.Now().Add(l.RequestTimeout)
	n.ConsulClusters = l.askConsulClusters(ctx, l.consulClustersToAsk(n))
	if l.Starting && slices.ContainsFunc(n.ConsulClusters, node.Health.Out) {
		unit := l.heldConsulUnit(ctx)
		for i := range n.ConsulClusters {
			n.ConsulClusters[i].HeldUnit = unit
		}
	}
	answers, services := n.ConsulClusters, facts(func(*node.Node) {})
	switch local := n.ConsulCluster(node.DefaultConsul); {
	case !l.Starting || l.Services == NoServices:
	case local.Out():
		services = func(n *node.Node) { failConsul(n, errors.New(local.Problem)) }
	default:
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		services = l.askConsul(ctx, n)
	}
	return func(n *node.Node) {
		n.ConsulClusters = answers
		services(n)
	}
}

func failConsulHealth(n *node.Node, err error) {
	if n.ConsulClusters = []node.Health{{Cluster: node.DefaultConsul, Problem: err.Error()}}; n.Consul == nil {
		failConsul(n, err)
	}
}

// Before a start, a cluster is not asked if every login has its token stored. A forecast asks all the same, since it may be for an older release.
func (l *look) consulClustersToAsk(n *node.Node) []string {
	if n.Copied != "" {
		return nil
	}
	names := n.ConsulClustersInUse(l.Starting)
	if l.Starting && (n.NoStateDB || len(n.State.Damage)+len(n.State.BadRecords) > 0) {
		// The records that are lost may have used it.
		return node.Unasked(nil, append(names, node.DefaultConsul))
	}
	return names
}

// heldConsulUnit is empty unless systemd says that Consul's unit waits for the one that this hook runs in.
func (l *look) heldConsulUnit(ctx context.Context) string {
	own := systemd.FindOwn()
	if l.Host.Root != "" || own == nil || !systemd.Booted() {
		return ""
	}
	ctx, cancel := machine.Share(ctx, 4, l.RequestTimeout)
	defer cancel()
	unit, _ := machine.Start(func() (string, error) { return own.HeldConsul(ctx) }).Wait(ctx) // The rules of a wait bound it anyway.
	return unit
}
