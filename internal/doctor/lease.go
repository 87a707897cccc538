package doctor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// ErrOutOfTime ends a prestart that no longer needs to delay the start, or no longer safely can.
var ErrOutOfTime = errors.New("the start cannot be held back any longer")

// SafeBudget is the longest that a start is held back for work alone with no heartbeat. A stop can leave
// the node 10 s, of which an urgent fix may need as much again, and the agent needs the rest.
const SafeBudget = 3 * time.Second

// Lease is how long the start may be held back. It begins as the budget, and is
// extended only while that is needed and cannot lose the node.
type Lease struct {
	began  time.Time
	budget time.Duration
	// stretched is what the work may plan with beyond the budget. Only extensions make the lease last that long.
	stretched time.Duration

	mu    sync.Mutex
	ends  time.Time
	timer *time.Timer
	// longest, if set, is how long after began it ends, whatever extends it.
	longest time.Duration
}

// NewLease returns a context that ends with the lease, whatever the work is doing then.
// The last twentieth of the budget is for the process to start and to exit.
func NewLease(ctx context.Context, budget time.Duration) (context.Context, *Lease) {
	ctx, cancel := context.WithCancelCause(ctx)
	l := &Lease{began: time.Now(), budget: budget}
	l.ends = l.began.Add(budget - l.ExitTime())
	l.timer = time.AfterFunc(time.Until(l.ends), func() { cancel(ErrOutOfTime) })
	return ctx, l
}

// ExitTime is what remains of the budget when an unextended lease ends.
func (l *Lease) ExitTime() time.Duration { return l.budget / 20 }

// left is how much of the budget remains for work, if the run is to be closed in good order.
func (l *Lease) left() time.Duration {
	return l.budget + l.stretched - 2*l.ExitTime() - time.Since(l.began)
}

func (l *Lease) stretch(to time.Duration) { l.stretched = max(0, l.within(to)-l.budget) }

// limit makes the lease end after this long at the latest.
func (l *Lease) limit(to time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reset(min(to, time.Until(l.ends)))
}

// EndWithin makes the lease end this long after it began, at the latest. Zero is no limit.
func (l *Lease) EndWithin(longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.longest = longest
	l.reset(time.Until(l.ends))
}

// within is timeout, or less if the lease cannot last that long.
func (l *Lease) within(timeout time.Duration) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return min(timeout, cmp.Or(l.longest, timeout))
}

func (l *Lease) reset(to time.Duration) {
	if l.longest > 0 {
		to = min(to, l.longest-time.Since(l.began))
	}
	if l.timer.Stop() {
		l.ends = time.Now().Add(to)
		l.timer.Reset(to)
	}
}

// extend makes the lease last at least this much longer, unless it has ended.
func (l *Lease) extend(by time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Until(l.ends) < by {
		l.reset(by)
	}
}
