// Package heartbeat keeps a node up while its agent is stopped, and ends the work when it no longer can.
package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/pause"
)

const (
	// Poll is the pause between looks at the servers, Vault and Docker.
	Poll = 500 * time.Millisecond
	// Timeout bounds one look for a leader, or one heartbeat.
	Timeout = 3 * time.Second
	// PromptLimit is how long a person's command keeps the heartbeat, so that a forgotten prompt does not hide a stopped agent.
	PromptLimit = 5 * time.Minute

	// beatInterval is half of the shortest time that servers give a node by default.
	beatInterval = 5 * time.Second
	// outageLasts is how long an outage is assumed to last after it was proved. It outlasts the next look, and the
	// moment in which servers are back but cannot yet be asked.
	outageLasts = 5 * time.Second
	// afterOutage is how long after an outage no heartbeat is sent. Most waits end in that time, and
	// there may have been an election that was not seen.
	afterOutage = 3 * time.Second
	// minTimeFromBeat is the least time for which, by default, one heartbeat keeps a node up.
	minTimeFromBeat = 20 * time.Second
)

// ErrOff is why no heartbeat is sent with Options.Off.
var ErrOff = errors.New("--no-heartbeat is set")

// Options says whose heartbeat is kept, and for how long.
type Options struct {
	Gatherer *gather.Gatherer
	// Log must not block.
	Log logs.Log
	// Deadline, if set, is extended for as long as the node cannot be marked down.
	Deadline *Deadline
	// Budget limits the heartbeats of a hook. With none they are for a person's command, and end after PromptLimit.
	Budget *Budget
	Off    bool
	// OutageIfMoved counts refused connections as an outage even if discovery may find the servers elsewhere.
	OutageIfMoved bool
}

// Heartbeat makes it safe to hold the start back: while it is kept, it either proves
// that the servers are out or have given the node time, or sends the node's heartbeat.
type Heartbeat struct {
	Options
	// Muted keeps it from sending heartbeats for now.
	Muted atomic.Bool

	onlyServer func() bool
	// until is when a person's heartbeats must end.
	until time.Time
	// stop is nil unless it is being kept.
	stop func()

	mu     sync.Mutex
	status Status
	// token is a new identity token that has yet to be stored.
	token string
	// said keeps each notice to one line.
	said map[string]bool

	// These are for the goroutine that sends the heartbeats.
	nextBeat time.Time
	// beatCharged says that the budget has been charged for a heartbeat that has yet to get through.
	beatCharged bool
	interval    time.Duration
}

// Status is what was last found.
type Status struct {
	Reach node.Reach
	// SafeUntil is the time up to which the servers cannot mark the node down.
	SafeUntil time.Time
	// Trouble is why the last heartbeat was not sent.
	Trouble error
}

// New sends nothing yet.
func New(o Options) *Heartbeat {
	g := o.Gatherer
	return &Heartbeat{
		Options: o, until: time.Now().Add(PromptLimit), said: map[string]bool{},
		onlyServer: sync.OnceValue(func() bool { return g.Config().IsOnlyServer(g.Layout.DataDir) }),
	}
}

// Status returns what was last found.
func (h *Heartbeat) Status() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.status
}

// TakeToken returns an identity token that a heartbeat has brought, once.
func (h *Heartbeat) TakeToken() (token string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	token, h.token = h.token, ""
	return token
}

// During keeps the heartbeat while work runs, unless it is being kept already.
func (h *Heartbeat) During(ctx context.Context, r gather.Request, reach node.Reach, delay time.Duration, work func()) {
	if h.stop == nil {
		h.Start(ctx, r, reach, delay)
		defer h.Stop()
	}
	work()
}

// Start keeps the servers from marking the node down, from a delay on and until Stop. The caller holds
// the lock on state.db. reach is how the last look found the servers, or zero if the first is still under way.
func (h *Heartbeat) Start(ctx context.Context, r gather.Request, reach node.Reach, delay time.Duration) {
	h.setReach(reach)
	ctx, cancel := context.WithCancel(ctx)
	var wg conc.WaitGroup
	h.stop = func() { cancel(); wg.Wait() }
	if h.Gatherer.Cluster == nil {
		return
	}
	wg.Go(func() {
		for wait := delay; pause.For(ctx, wait) == nil && !h.promptLimitPassed(); wait = Poll {
			if h.Status().Reach == (node.Reach{}) {
				// A second search for the servers could spoil the first look's.
				if h.Gatherer.Client() == nil {
					continue
				}
				h.setReach(node.Reach{Leader: true})
			}
			if h.beatIfDue(ctx, r); ctx.Err() == nil {
				h.warnAtPrompt()
			}
		}
	})
}

// Stop waits for a heartbeat that is on its way.
func (h *Heartbeat) Stop() {
	if h.stop != nil {
		h.stop()
		h.stop = nil
	}
}

func (h *Heartbeat) setReach(reach node.Reach) {
	unwatched := reach != node.Reach{} && h.NoServerCanMarkDown(reach)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.status.Reach = reach; unwatched {
		h.extendSafeTime(outageLasts)
		h.nextBeat = time.Now().Add(afterOutage)
	}
}

// NoServerCanMarkDown reports whether it is proved that no server can mark the node down now.
// That is so in an outage, and if this agent is its cluster's only server.
func (h *Heartbeat) NoServerCanMarkDown(reach node.Reach) bool {
	// An agent that is a server may be the very one that the others are waiting for.
	if h.Gatherer.Config().IsServer {
		return !reach.Leader && h.onlyServer()
	}
	return reach.Outage != "" && (!reach.MayHaveMoved || h.OutageIfMoved)
}

// extendSafeTime notes that the node cannot be marked down for this long, and extends the deadline to match.
func (h *Heartbeat) extendSafeTime(span time.Duration) {
	if until := time.Now().Add(span); until.After(h.status.SafeUntil) {
		if h.status.SafeUntil = until; h.Deadline != nil {
			h.Deadline.Extend(span + h.Deadline.Budget)
		}
	}
}

// beatIfDue looks for a leader if the connection to one may be lost, and sends a heartbeat if one is due.
func (h *Heartbeat) beatIfDue(ctx context.Context, r gather.Request) {
	if s := h.Status(); !s.Reach.Leader || s.Trouble != nil && !isFinal(s.Trouble) || h.leaderInDoubt(ctx) {
		moment, cancel := context.WithTimeout(ctx, Timeout)
		reach := h.Gatherer.Connect(moment, r)
		if cancel(); ctx.Err() != nil {
			return
		}
		h.setReach(reach)
	}
	if s := h.Status(); !s.Reach.Leader || h.Muted.Load() || time.Now().Before(h.nextBeat) || isFinal(s.Trouble) {
		return
	}
	if left := h.failoverLeft(ctx); left > minTimeFromBeat {
		h.skipBeat(left)
		return
	}
	if ctx.Err() != nil {
		return
	}
	// A heartbeat that has been sent is not cancelled, since its reply may hold a token.
	moment, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	beat, err := h.beat(moment)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.status.Trouble = err; err != nil {
		return
	}
	h.interval = min(beatInterval, beat.TTL/3)
	h.nextBeat, h.token = time.Now().Add(h.interval), cmp.Or(beat.Token, h.token)
	h.extendSafeTime(min(beat.TTL*3/4, 2*beatInterval))
	h.noticeInHook("sending the node's heartbeat while the start is held back")
}

// noticeInHook logs a hook's notice once. A person is told above the question instead.
func (h *Heartbeat) noticeInHook(format string, args ...any) {
	if h.Budget != nil {
		h.sayOnce(logs.Notice, format, args...)
	}
}

func (h *Heartbeat) sayOnce(priority logs.Priority, format string, args ...any) {
	if !h.said[format] {
		h.said[format] = true
		h.Log.Printf(priority, format, args...)
	}
}

func (h *Heartbeat) leaderInDoubt(ctx context.Context) bool {
	client := h.Gatherer.Client()
	return client != nil && client.LeaderInDoubt(ctx)
}

// failoverLeft is what is left of the time that a new leader gives every node.
func (h *Heartbeat) failoverLeft(ctx context.Context) time.Duration {
	client := h.Gatherer.Client()
	if client == nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return client.FailoverLeft(ctx)
}

// skipBeat is called in place of a heartbeat that would leave the node less time than it has.
func (h *Heartbeat) skipBeat(left time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.status.Trouble, h.nextBeat = nil, time.Now().Add(beatInterval)
	h.extendSafeTime(2 * beatInterval)
	h.noticeInHook("a new leader gives the node %s more, which a heartbeat would shorten", left.Round(time.Second))
}

func (h *Heartbeat) beat(ctx context.Context) (cluster.Beat, error) {
	client := h.Gatherer.Client()
	switch {
	case h.Off:
		return cluster.Beat{}, ErrOff
	case client == nil:
		return cluster.Beat{}, cluster.ErrCannotSpeak
	}
	// Retries of one heartbeat are charged to the budget only once.
	if !h.beatCharged && h.Budget != nil {
		if err := h.Budget.charge(cmp.Or(h.interval, beatInterval)); err != nil {
			return cluster.Beat{}, err
		}
	}
	beat, err := client.Heartbeat(ctx)
	h.beatCharged = err != nil
	return beat, err
}

// isFinal reports whether no later heartbeat can be sent either.
func isFinal(err error) bool { return errors.Is(err, cluster.ErrNotReady) || errors.Is(err, ErrOff) }
