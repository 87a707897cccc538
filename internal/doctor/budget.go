package doctor

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/node"
)

// withWholeBudget runs the rest of the work. A budget above SafeBudget could lose the node, so the work
// gets the excess only for as long as the node is covered. Heartbeats begin once the safe part is over.
func (p *Prestart) withWholeBudget(ctx context.Context, work func() error) (err error) {
	n := p.look()
	lost := n.Cluster != nil && n.Cluster.Node != nil && n.Cluster.Node.Status == node.NodeDown
	if p.WholeBudget <= p.Lease.budget || !lost && p.cannotCover(n) != nil {
		return work()
	}
	safe, cutShort := max(0, p.Lease.left()), p.stale || p.lookTook >= p.Lease.budget/3
	p.Lease.stretch(p.WholeBudget)
	if p.Lease.extend(safe + firstBeatTime); lost {
		p.Lease.extend(p.Lease.left() + p.Lease.ExitTime())
	}
	p.setRequestTimeout(p.WholeBudget / 3)
	if len(p.missing()) > 0 {
		// A wait needs its first heartbeat at once.
		safe = 0
	}
	p.keeper.during(ctx, n.Reach, safe, func() {
		if cutShort && p.Lease.left() > 2*p.lookTook {
			if n.Reach.Leader {
				// A server that has failed is asked again only over a new connection.
				p.Connect(ctx, p.Request)
			}
			err = p.settle(ctx, p.Lease.left()*7/8)
		}
		if err == nil {
			err = work()
		}
	})
	return err
}
