package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// ErrOutOfTime ends work that no longer needs to delay the start, or no longer safely can.
var ErrOutOfTime = errors.New("the start cannot be held back any longer")

// SafeBudget is the longest that work may hold a start back with no heartbeat. The servers may mark a node down
// 10 s after its agent stops. In that time an urgent fix may take a second budget, and the agent must register.
const SafeBudget = 3 * time.Second

// Deadline is how long the start may be held back. It begins as the budget, and is
// extended only while that is needed and cannot lose the node.
type Deadline struct {
	Began  time.Time
	Budget time.Duration
	// stretched is what the work may plan with beyond the budget. Only extensions make the deadline last that long.
	stretched time.Duration

	mu    sync.Mutex
	ends  time.Time
	timer *time.Timer
	// longest, if set, is how long after Began it ends, whatever extends it.
	longest time.Duration
}

// NewDeadline returns a context that ends with the deadline, whatever the work is doing then.
// The last twentieth of the budget is for the process to start and to exit.
func NewDeadline(ctx context.Context, budget time.Duration) (context.Context, *Deadline) {
	ctx, cancel := context.WithCancelCause(ctx)
	d := &Deadline{Began: time.Now(), Budget: budget}
	d.ends = d.Began.Add(budget - d.ExitTime())
	d.timer = time.AfterFunc(time.Until(d.ends), func() { cancel(ErrOutOfTime) })
	return ctx, d
}

// ExitTime is what remains of the budget when an unextended deadline ends.
func (d *Deadline) ExitTime() time.Duration { return d.Budget / 20 }

// Left is how much of the budget remains for work, if the run is to be closed in good order.
func (d *Deadline) Left() time.Duration {
	return d.Budget + d.stretched - 2*d.ExitTime() - time.Since(d.Began)
}

// Stretch lets the work plan with a larger budget.
func (d *Deadline) Stretch(to time.Duration) { d.stretched = max(0, d.Within(to)-d.Budget) }

// Limit makes the deadline end after this long at the latest.
func (d *Deadline) Limit(to time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reset(min(to, time.Until(d.ends)))
}

// EndWithin makes the deadline end this long after it began, at the latest. Zero is no limit.
func (d *Deadline) EndWithin(longest time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.longest = longest
	d.reset(time.Until(d.ends))
}

// Within is timeout, or less if the deadline cannot last that long.
func (d *Deadline) Within(timeout time.Duration) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return min(timeout, cmp.Or(d.longest, timeout))
}

func (d *Deadline) reset(to time.Duration) {
	if d.longest > 0 {
		to = min(to, d.longest-time.Since(d.Began))
	}
	if d.timer.Stop() {
		d.ends = time.Now().Add(to)
		d.timer.Reset(to)
	}
}

// Extend makes the deadline last at least this much longer, unless it has ended.
func (d *Deadline) Extend(by time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Until(d.ends) < by {
		d.reset(by)
	}
}

// TimeForRecord is how long the record of the start may take to write, and at most longest.
// Once the start has been held past the budget, that much no longer matters.
func (d *Deadline) TimeForRecord(longest time.Duration) time.Duration {
	left := d.Budget - time.Since(d.Began)
	if left < -d.ExitTime() {
		return min(longest, 2*d.ExitTime())
	}
	return min(longest, max(left-d.ExitTime()/2, d.ExitTime()/4))
}
