package prestart

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
)

// A machine that is booting may be too slow to read within the budget, and that is when its tasks need the most
// fixes. A source that is late is unknown, and no later start can make up for a fix that this one went without.
// So the work may go on into Options.Overtime: for twice the budget in any case, which is what a fix gets with
// no heartbeat, and beyond that only while the node cannot be lost.

// NewDeadline returns the deadline of a prestart. With overtime it outlasts the budget until the
// first look is over, since only that shows whether a task is at stake.
func NewDeadline(ctx context.Context, budget, overtime time.Duration) (context.Context, *heartbeat.Deadline) {
	ctx, deadline := heartbeat.NewDeadline(ctx, min(budget, heartbeat.SafeBudget))
	deadline.Extend(min(overtime, 2*deadline.Budget) - deadline.ExitTime())
	return ctx, deadline
}

// leftWithoutHeartbeat is how much longer a look may take if nothing keeps the node up.
func (p *hook) leftWithoutHeartbeat() time.Duration {
	return min(p.overtime(), 2*p.Deadline.Budget) - 4*p.Deadline.ExitTime() - time.Since(p.Deadline.Began)
}

// overtimeLeft is how much longer tasks may be kept down, if that cannot lose the node.
func (p *hook) overtimeLeft() time.Duration {
	return min(p.overtime()-time.Since(p.downSince), p.timeout()-time.Since(p.Deadline.Began)) - 2*p.Deadline.ExitTime()
}

func (p *hook) overtime() time.Duration { return min(p.Overtime, p.timeout()) }

// firstLook keeps to the budget, unless most of that has gone before it begins.
func (p *hook) firstLook(ctx context.Context) error {
	limit := func() time.Duration {
		return max(p.Deadline.Left()*7/8, min(p.Deadline.Budget/2, p.leftWithoutHeartbeat()))
	}
	err := p.look(ctx, limit())
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && p.overtime() > p.Deadline.Budget {
		// The client's own files were slow.
		err = p.look(ctx, p.leftWithoutHeartbeat())
	}
	if left := p.Deadline.Left(); err == nil && left > 0 && !p.missedPartOfHost() {
		p.Deadline.Limit(left + p.Deadline.ExitTime())
	}
	return err
}

// missedPartOfHost reports whether the last look ran out of time for the host while a task is to be started, and there is overtime.
func (p *hook) missedPartOfHost() bool {
	n, from := p.Node(), &p.Node().Host.Sources
	readings := []node.Reading{from.Mounts, from.Directories, from.Processes, from.Namespaces, from.CNI, from.Firewall}
	// An engine that has yet to answer is waited for instead.
	for _, e := range p.doneEngines {
		readings = append(readings, e.reading(from))
	}
	late := from.DetailsTimedOut || slices.ContainsFunc(readings, func(r node.Reading) bool { return r.TimedOut })
	return p.overtime() > p.Deadline.Budget && slices.ContainsFunc(n.Allocs(), func(a *node.Alloc) bool {
		return (late || a.HasSlowContainer()) && hasTaskToStart(a)
	})
}

// A task that cannot be seen counts as stopped.
func hasTaskToStart(a *node.Alloc) bool {
	return slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool { return !a.SeenRunning(t.Name) })
}

// catchUp gives a host that was too slow for the last look one long look, and applies what that shows the start to need.
func (p *hook) catchUp(ctx context.Context) (err error) {
	// The last fifth is for the fixes.
	leftWithHeartbeat := func() time.Duration { return p.overtimeLeft() - p.overtime()/5 }
	if !p.missedPartOfHost() || leftWithHeartbeat() < heartbeat.Poll {
		return nil
	}
	look := func(safe bool) {
		limit := p.leftWithoutHeartbeat()
		if safe {
			limit = max(limit, leftWithHeartbeat())
		}
		if limit < heartbeat.Poll {
			return
		}
		p.Log.Printf(logs.Notice, "the host was too slow to read within the budget; allowing it up to %s more, since tasks are to be started", limit.Round(100*time.Millisecond))
		p.Deadline.Extend(limit + 3*p.Deadline.ExitTime())
		if safe {
			p.Deadline.Extend(p.overtimeLeft())
		}
		p.Next.SlowHost = true
		if err = p.look(ctx, limit); err == nil {
			err = p.applyUrgent(ctx, limit)
		}
		p.Next.SlowHost = false
	}
	p.Deadline.Extend(heartbeat.Poll + awaitSafeTime)
	p.wakeEngines(ctx)
	switch n := p.Node(); {
	case n.Down(), p.dockerHoldsAgent():
		look(true)
	case n.Offline, p.mayTrySilentServer():
		// A heartbeat could leave the agent less time than it has, and too little to find a server.
		look(false)
	default:
		reach := n.Reach
		if reach.Leader && n.Cluster == nil {
			// A server that has failed is asked again only over a new connection.
			reach = node.Reach{Problem: n.ClusterProblem}
		}
		p.heartbeat.During(ctx, p.Next, reach, 0, func() { look(p.awaitSafe(ctx)) })
	}
	return err
}

// awaitSafeTime is how long a long look is put off to learn whether the node can be kept up during it.
const awaitSafeTime = time.Second

// awaitSafe reports whether the node cannot be lost for now. The heartbeat must have been started.
func (p *hook) awaitSafe(ctx context.Context) (safe bool) {
	// If the time runs out, the answer is no.
	_ = machine.Poll(ctx, awaitSafeTime, func() (bool, error) {
		status := p.heartbeat.Status()
		safe = time.Now().Before(status.SafeUntil) || errors.Is(status.Trouble, cluster.ErrNotReady)
		return safe, status.Trouble
	})
	return safe
}
