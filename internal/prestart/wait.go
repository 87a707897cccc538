package prestart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/internal/text"
)

// wait holds the start until every dependency is available, the time is up, or waiting could lose the node.
// Whenever a dependency becomes available, it looks and applies fixes again.
//
// After a restart of the agent the tasks run on, so a wait costs little and may last for Timeout. After a reboot it keeps
// every task down, so an allocation that needs nothing that is missing is kept waiting only for Hold. All waiting
// is done here and none by the unit's After=, which would have no limit and no heartbeat.
func (p *hook) wait(ctx context.Context) (err error) {
	if p.wakeEngines(ctx) {
		p.Deadline.Extend(p.Deadline.Budget)
		err = p.lookAndApplyUrgent(ctx, p.Deadline.Budget/2)
	}
	if len(p.missing()) == 0 || err != nil {
		return err
	}
	p.Waiting(p.atRisk(leaderDependency) > 0 && p.Node().Reach.Outage != "")
	why := p.whyNoWait(p.Node())
	if why == nil && p.mayTrySilentServer() && !p.dockerHoldsAgent() && p.keptDown(p.Node()) > 0 {
		why = errSlowToRegister
	}
	if why != nil {
		p.giveUp(why)
		return nil
	}
	p.setRequestTimeout(heartbeat.Timeout)
	p.Deadline.Extend(firstBeatTime + p.Deadline.Budget)
	p.heartbeat.Muted.Store(p.dockerHoldsAgent() && p.keptDown(p.Node()) > 0)
	defer p.heartbeat.Muted.Store(false)
	p.heartbeat.During(ctx, p.Next, p.Node().Reach, 0, func() { err = p.watch(ctx) })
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

// whyNoWait says why the last look already rules a wait out, or is nil.
func (p *hook) whyNoWait(n *node.Node) error {
	switch {
	case p.heartbeat.NoServerCanMarkDown(n.Reach), p.dockerHoldsAgent():
		return nil
	case p.NoHeartbeat:
		return unsafeWait(heartbeat.ErrOff)
	case !n.Reach.Leader:
		return errors.New("the servers may be up, and could mark the node down during a wait")
	case n.Cluster != nil && n.Cluster.Node != nil && n.Cluster.Node.Status != node.NodeReady:
		return fmt.Errorf("the servers have the node as %s, so its agent is needed at once", n.Cluster.Node.Status)
	}
	return nil
}

func (p *hook) mayTrySilentServer() bool {
	return p.Node().Reach.Leader && slices.ContainsFunc(p.Cluster.DeadEnds().Silent, func(address string) bool {
		return slices.Contains(p.Config().ServerAddrs(), address)
	})
}

func unsafeWait(trouble error) error {
	return fmt.Errorf("a wait could lose the node, since no heartbeat can be sent: %w", trouble)
}

// waiter is one wait in progress.
type waiter struct {
	*hook
	began, beatsFrom time.Time
	outcomes         map[*dependency]string
	// held is how long other allocations have been kept down, up to countedTo.
	held      time.Duration
	countedTo time.Time
	// latest is the last look of any kind, and lookedAt its time.
	latest   *node.Node
	lookedAt time.Time
}

func (p *hook) watch(ctx context.Context) error {
	now := time.Now()
	w := &waiter{hook: p, began: now, beatsFrom: now, outcomes: map[*dependency]string{}, countedTo: p.Deadline.Began, latest: p.Node(), lookedAt: now}
	for len(p.missing()) > 0 {
		w.announce()
		others := p.keptDown(w.latest)
		come, end := w.poll(ctx, others)
		status := p.heartbeat.Status()
		// Servers that are back may show that less is wanted.
		come = come || status.Reach.Leader && !p.Node().Reach.Leader
		if p.dockerHoldsAgent() {
			p.Deadline.Extend(heartbeat.Timeout + p.Deadline.Budget)
		} else if p.heartbeat.Muted.Swap(false) {
			// The first heartbeat is on its way.
			w.beatsFrom, status.SafeUntil = time.Now(), time.Now().Add(firstBeatTime+p.Deadline.Budget)
			p.Deadline.Extend(firstBeatTime + 2*p.Deadline.Budget)
		} else if end == nil && time.Now().After(status.SafeUntil) && (status.Trouble != nil || time.Since(w.beatsFrom) > firstBeatTime) {
			end = whyNoLongerSafe(status)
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
				p.Log.Printf(logs.Notice, "the wait ends after %s: %s", w.lasted(), end)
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
			w.Log.Printf(logs.Warning, "%s: waiting for %s, which %s will need; %s", d.check, d.what, text.Count(w.atRisk(d), "allocation"), d.why(w.Node()))
		}
	}
}

// lookForOthers takes a look that serves only to count what is kept down, since one that caught a server
// half way up would end the wait. What it finds may have been kept down since the look before.
func (w *waiter) lookForOthers(ctx context.Context) {
	deadline, _ := w.pollUntil(0)
	if time.Until(deadline) < lookInterval {
		return
	}
	w.Next.Budget = lookInterval
	if found, err := w.Peek(ctx); err == nil {
		w.latest = found.Node
	}
	if w.keptDown(w.latest) > 0 {
		w.held += time.Since(w.lookedAt)
	}
	w.lookedAt = time.Now()
}

// pollUntil is when the polls must end, and why. The last look and its fixes come out of the time allowed too.
func (w *waiter) pollUntil(others int) (time.Time, error) {
	timeout := w.timeout()
	ends := w.Deadline.Began.Add(timeout - min(w.Deadline.Budget, timeout/4))
	if hold := w.countedTo.Add(w.Hold - w.held - min(2*w.lookTook, w.Hold/4)); others > 0 && hold.Before(ends) {
		return hold, fmt.Errorf("the wait keeps %s down, for which --hold allows %s", text.Count(others, "other allocation"), w.Hold)
	}
	return ends, fmt.Errorf("the %s allowed are over", timeout)
}

// poll pauses, and then asks after everything that is missing. end is set once the time is up.
func (w *waiter) poll(ctx context.Context, others int) (come bool, end error) {
	deadline, cause := w.pollUntil(others)
	polls, cancel := context.WithDeadlineCause(ctx, deadline, cause)
	defer cancel()
	end = pause.For(polls, heartbeat.Poll)
	if w.storeToken(ctx); end != nil {
		return false, end
	}
	for _, d := range w.missing() {
		moment, cancel := context.WithTimeout(polls, heartbeat.Timeout/2)
		over := d.poll(w.hook, moment)
		if cancel(); over != "" && over != w.outcomes[d] {
			w.Log.Printf(logs.Notice, "%s after %s", over, w.lasted())
		}
		come, w.outcomes[d] = come || over != "", over
	}
	return come, nil
}

// review looks and applies fixes again, within the time that is left.
func (w *waiter) review(ctx context.Context, status heartbeat.Status, others int, mayGoOn bool) error {
	if status.Reach.Outage == "" && (status.Reach.Leader || !mayGoOn) {
		w.Waiting(false)
	}
	if deadline, _ := w.pollUntil(others); deadline.Before(status.SafeUntil) {
		status.SafeUntil = deadline
	}
	err := w.lookAgain(ctx, status, mayGoOn)
	w.latest, w.lookedAt = w.Node(), time.Now()
	return err
}

// lookAgain looks and applies fixes during a wait. While the wait may go on, the look gets as long as the node cannot be marked down.
func (p *hook) lookAgain(ctx context.Context, status heartbeat.Status, mayGoOn bool) error {
	p.Deadline.Extend(p.Deadline.Budget)
	limit := p.Deadline.Budget * 2 / 3
	if mayGoOn {
		limit = max(limit, time.Until(status.SafeUntil))
	}
	// Connect to the leader again. A server may have gone since the last look, which calls for deferring, or its RPC
	// port may be back. Also, a server that has failed is asked again only over a new connection.
	if status.Reach.Leader {
		limit /= 2
		allowed := limit
		if mayGoOn {
			allowed = max(limit, heartbeat.Timeout)
			p.Deadline.Extend(allowed + p.Deadline.Budget)
		}
		moment, cancel := context.WithTimeout(ctx, allowed)
		defer cancel()
		began := time.Now()
		p.Connect(moment, p.Next)
		limit += max(0, limit-time.Since(began))
	}
	return p.lookAndApplyUrgent(ctx, limit)
}

func whyNoLongerSafe(status heartbeat.Status) error {
	switch {
	case status.Trouble != nil:
		return unsafeWait(status.Trouble)
	case status.Reach.Leader:
		return unsafeWait(errors.New("the servers are too slow"))
	}
	return errors.New("a server accepts connections again, and could mark the node down during a wait")
}

// giveUp says what the agent will have to start without.
func (p *hook) giveUp(why error) {
	for _, w := range p.missing() {
		p.Log.Printf(logs.Error, "%s: starting without %s (%s); %s may fail", w.check, w.what, why, text.Count(p.atRisk(w), "allocation"))
	}
}
