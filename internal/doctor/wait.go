package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// wait holds the start until every dependency is available, the time is up, or waiting could lose the node.
// Whenever a dependency becomes available, it looks and applies fixes again.
func (p *Prestart) wait(ctx context.Context) (err error) {
	if p.wakeEngines(ctx) {
		p.Lease.extend(p.Lease.budget)
		err = p.settle(ctx, p.Lease.budget/2)
	}
	if len(p.missing()) == 0 || err != nil {
		return err
	}
	p.Waiting(p.exposed(leaderDependency) > 0 && p.look().Reach.Outage != "")
	why := p.cannotCover(p.look())
	if why == nil && p.mayTrySilentServer() && !p.dockerHoldsAgent() && p.keptDown(p.look()) > 0 {
		why = errSlowToRegister
	}
	if why != nil {
		p.giveUp(why)
		return nil
	}
	p.setRequestTimeout(keeperTimeout)
	p.Lease.extend(firstBeatTime + p.Lease.budget)
	p.keeper.muted.Store(p.dockerHoldsAgent() && p.keptDown(p.look()) > 0)
	defer p.keeper.muted.Store(false)
	p.keeper.during(ctx, p.look().Reach, 0, func() { err = p.watch(ctx) })
	return err
}

const (
	// firstBeatTime is how long the first heartbeat may take before the wait is given up.
	firstBeatTime = 2 * time.Second
	// lookInterval is how soon a wait notices that it has begun to keep an allocation down: one that was
	// placed meanwhile, or whose task has died.
	lookInterval = 5 * time.Second
)

// An election just before this command cannot be seen, and a heartbeat would cut the new leader's five minutes
// to 20 to 30 s. That matters only if the agent is then slow to register, so a wait that the hold will end sends
// none while the agent would wait for Docker, and is not begun while it would try a silent server.

var errSlowToRegister = errors.New("a server in the agent's config is silent, and a heartbeat could leave the agent too little time to find another")

// cannotCover says why the last look already rules a wait out, or is nil.
func (p *Prestart) cannotCover(n *node.Node) error {
	switch {
	case p.keeper.nobodyWatches(n.Reach), p.dockerHoldsAgent():
		return nil
	case p.NoHeartbeat:
		return unsafeWait(errNoHeartbeat)
	case !n.Reach.Leader:
		return errors.New("the servers may be up, and could mark the node down during a wait")
	case n.Cluster != nil && n.Cluster.Node != nil && n.Cluster.Node.Status != node.NodeReady:
		return fmt.Errorf("the servers have the node as %s, so its agent is needed at once", n.Cluster.Node.Status)
	}
	return nil
}

func (p *Prestart) mayTrySilentServer() bool {
	return p.look().Reach.Leader && slices.ContainsFunc(p.Cluster.DeadEnds().Silent, func(address string) bool {
		return slices.Contains(p.Config().ServerAddrs(), address)
	})
}

func unsafeWait(trouble error) error {
	return fmt.Errorf("a wait could lose the node, since no heartbeat can be sent: %w", trouble)
}

// waiter is one wait in progress.
type waiter struct {
	*Prestart
	began, beatsFrom time.Time
	outcomes         map[*dependency]string
	// held is how long other allocations have been kept down, up to countedTo.
	held      time.Duration
	countedTo time.Time
	// latest is the last look of any kind, and lookedAt its time.
	latest   *node.Node
	lookedAt time.Time
}

func (p *Prestart) watch(ctx context.Context) error {
	now := time.Now()
	w := &waiter{Prestart: p, began: now, beatsFrom: now, outcomes: map[*dependency]string{}, countedTo: p.Lease.began, latest: p.look(), lookedAt: now}
	for len(p.missing()) > 0 {
		w.announce()
		others := p.keptDown(w.latest)
		come, end := w.poll(ctx, others)
		status := p.keeper.status()
		// Servers that are back may show that less is wanted.
		come = come || status.reach.Leader && !p.look().Reach.Leader
		if p.dockerHoldsAgent() {
			p.Lease.extend(keeperTimeout + p.Lease.budget)
		} else if p.keeper.muted.Swap(false) {
			// The first heartbeat is on its way.
			w.beatsFrom, status.coveredUntil = time.Now(), time.Now().Add(firstBeatTime+p.Lease.budget)
			p.Lease.extend(firstBeatTime + 2*p.Lease.budget)
		} else if end == nil && time.Now().After(status.coveredUntil) && (status.trouble != nil || time.Since(w.beatsFrom) > firstBeatTime) {
			end = uncovered(status)
		}
		if ctx.Err() != nil {
			p.giveUp(context.Cause(ctx))
			break
		}
		if come || end != nil {
			if err := w.review(ctx, status, others, end == nil); err != nil {
				return err
			}
		} else if others == 0 && time.Since(w.lookedAt) >= lookInterval {
			w.lookForOthers(ctx)
		}
		if end != nil {
			if len(p.missing()) == 0 && !come {
				p.log.Printf(LogNotice, "the wait ends after %s: %s", w.lasted(), end)
			}
			p.giveUp(end)
			break
		}
		if others > 0 {
			w.held += time.Since(w.countedTo)
		}
		w.countedTo = time.Now()
	}
	return nil
}

func (w *waiter) lasted() time.Duration { return time.Since(w.began).Round(time.Second) }

func (w *waiter) announce() {
	for _, d := range w.missing() {
		if _, announced := w.outcomes[d]; !announced {
			w.outcomes[d] = ""
			w.Record.Wait(d.awaited())
			w.log.Printf(LogWarning, "%s: waiting for %s, which %s will need; %s", d.check, d.what, text.Count(w.exposed(d), "allocation"), d.why(w.look()))
		}
	}
}

// lookForOthers takes a look that serves only to count what is kept down, since one that caught a server
// half way up would end the wait. What it finds may have been kept down since the look before.
func (w *waiter) lookForOthers(ctx context.Context) {
	deadline, _ := w.deadline(0)
	if time.Until(deadline) < lookInterval {
		return
	}
	w.session.lookUntil = time.Now().Add(lookInterval)
	if result, err := w.session.judge(ctx); err == nil {
		w.latest = result.Node
	}
	if w.keptDown(w.latest) > 0 {
		w.held += time.Since(w.lookedAt)
	}
	w.lookedAt = time.Now()
}

// deadline is when the polls must end, and why. The last look and its fixes come out of the time allowed too.
func (w *waiter) deadline(others int) (time.Time, error) {
	timeout := w.timeout()
	ends := w.Lease.began.Add(timeout - min(w.Lease.budget, timeout/4))
	if hold := w.countedTo.Add(w.Hold - w.held - min(2*w.lookTook, w.Hold/4)); others > 0 && hold.Before(ends) {
		return hold, fmt.Errorf("the wait keeps %s down, for which --hold allows %s", text.Count(others, "other allocation"), w.Hold)
	}
	return ends, fmt.Errorf("the %s allowed are over", timeout)
}

// poll pauses, and then asks after everything that is missing. end is set once the time is up.
func (w *waiter) poll(ctx context.Context, others int) (come bool, end error) {
	deadline, cause := w.deadline(others)
	polls, cancel := context.WithDeadlineCause(ctx, deadline, cause)
	defer cancel()
	end = sleep(polls, keeperPoll)
	if w.storeToken(ctx); end != nil {
		return false, end
	}
	for _, d := range w.missing() {
		moment, cancel := context.WithTimeout(polls, keeperTimeout/2)
		over := d.poll(w.Prestart, moment)
		if cancel(); over != "" && over != w.outcomes[d] {
			w.log.Printf(LogNotice, "%s after %s", over, w.lasted())
		}
		come, w.outcomes[d] = come || over != "", over
	}
	return come, nil
}

// review looks and applies fixes again, within the time that is left.
func (w *waiter) review(ctx context.Context, status keeperStatus, others int, mayGoOn bool) error {
	if status.reach.Outage == "" && (status.reach.Leader || !mayGoOn) {
		w.Waiting(false)
	}
	if deadline, _ := w.deadline(others); deadline.Before(status.coveredUntil) {
		status.coveredUntil = deadline
	}
	err := w.lookAgain(ctx, status, mayGoOn)
	w.latest, w.lookedAt = w.look(), time.Now()
	return err
}

// lookAgain settles the node during a wait. While the wait may go on, the look gets as long as the node is covered.
func (p *Prestart) lookAgain(ctx context.Context, status keeperStatus, mayGoOn bool) error {
	p.Lease.extend(p.Lease.budget)
	limit := p.Lease.budget * 2 / 3
	if mayGoOn {
		limit = max(limit, time.Until(status.coveredUntil))
	}
	// Connect to the leader again. A server may have gone since the last look, which calls for deferring, or its RPC
	// port may be back. Also, a server that has failed is asked again only over a new connection.
	if status.reach.Leader {
		limit /= 2
		allowed := limit
		if mayGoOn {
			allowed = max(limit, keeperTimeout)
			p.Lease.extend(allowed + p.Lease.budget)
		}
		moment, cancel := context.WithTimeout(ctx, allowed)
		defer cancel()
		began := time.Now()
		p.Connect(moment, p.Request)
		limit += max(0, limit-time.Since(began))
	}
	return p.settle(ctx, limit)
}

func uncovered(status keeperStatus) error {
	switch {
	case status.trouble != nil:
		return unsafeWait(status.trouble)
	case status.reach.Leader:
		return unsafeWait(errors.New("the servers are too slow"))
	}
	return errors.New("a server accepts connections again, and could mark the node down during a wait")
}

// giveUp says what the agent will have to start without.
func (p *Prestart) giveUp(why error) {
	for _, w := range p.missing() {
		p.log.Printf(LogError, "%s: starting without %s (%s); %s may fail", w.check, w.what, why, text.Count(p.exposed(w), "allocation"))
	}
}
