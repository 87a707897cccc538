package prestart

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/node"
)

// withWholeBudget runs the rest of the work. A budget above SafeBudget could lose the node, so the work gets
// the excess only while the node cannot be marked down. Heartbeats begin once SafeBudget is over.
func (p *hook) withWholeBudget(ctx context.Context, work func() error) (err error) {
	n := p.Node()
	lost := n.Cluster != nil && n.Cluster.Node != nil && n.Cluster.Node.Status == node.NodeDown
	if p.WholeBudget <= p.Deadline.Budget || !lost && p.whyNoWait(n) != nil {
		return work()
	}
	safe, cutShort := max(0, p.Deadline.Left()), p.Stale() || p.lookTook >= p.Deadline.Budget/3
	p.Deadline.Stretch(p.WholeBudget)
	if p.Deadline.Extend(safe + firstBeatTime); lost {
		p.Deadline.Extend(p.Deadline.Left() + p.Deadline.ExitTime())
	}
	p.setRequestTimeout(p.WholeBudget / 3)
	if len(p.missing()) > 0 {
		// A wait needs its first heartbeat at once.
		safe = 0
	}
	p.heartbeat.During(ctx, p.Next, n.Reach, safe, func() {
		if cutShort && p.Deadline.Left() > 2*p.lookTook {
			if n.Reach.Leader {
				// A server that has failed is asked again only over a new connection.
				p.Connect(ctx, p.Next)
			}
			err = p.lookAndApplyUrgent(ctx, p.Deadline.Left()*7/8)
		}
		if err == nil {
			err = work()
		}
	})
	return err
}
