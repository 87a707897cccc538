package doctor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// keeperPoll is the pause between looks at the servers, Vault and Docker.
	keeperPoll = 500 * time.Millisecond
	// keeperTimeout bounds one look for a leader, or one heartbeat.
	keeperTimeout = 3 * time.Second
	// beatInterval is half of the shortest time that servers give a node by default.
	beatInterval = 5 * time.Second
	// outageCover is how long an outage is assumed to last after it was proved. It outlasts the next look, and the
	// moment in which servers are back but cannot yet be asked.
	outageCover = 5 * time.Second
	// afterOutage is how long after an outage no heartbeat is sent. Most waits end in that time, and
	// there may have been an election that was not seen.
	afterOutage = 3 * time.Second
	// leastFromBeat is the least that a heartbeat gives a node by default.
	leastFromBeat = 20 * time.Second
)

var errNoHeartbeat = errors.New("--no-heartbeat is set")

// keeper makes it safe to hold the start back: while it runs, it either proves
// that the servers are out or have given the node time, or sends the node's heartbeat.
type keeper struct {
	*Doctor
	log   Log
	lease *Lease
	// allowance is nil if no heartbeat may be sent.
	allowance *allowance
	// unmetered says that heartbeats need no allowance, since the caller limits their time.
	unmetered bool
	// trustsRefusals takes servers that may have moved for an outage.
	trustsRefusals bool
	running        bool
	// muted keeps it from sending heartbeats for now.
	muted atomic.Bool

	mu sync.Mutex
	keeperStatus
	// token is a new identity token that has yet to be stored.
	token string
	// announced and rested keep each notice to one line.
	announced, rested bool

	// These are for the goroutine that sends the heartbeats.
	nextBeat time.Time
	paid     bool
	interval time.Duration
}

// keeperStatus is what the keeper last found.
type keeperStatus struct {
	reach node.Reach
	// coveredUntil is when holding the start could begin to cost the node.
	coveredUntil time.Time
	// trouble is why the last heartbeat was not sent.
	trouble error
}

func (k *keeper) status() keeperStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keeperStatus
}

func (k *keeper) takeToken() (token string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	token, k.token = k.token, ""
	return token
}

// during keeps the servers from marking the node down while work runs. It begins after a delay.
func (k *keeper) during(ctx context.Context, reach node.Reach, delay time.Duration, work func()) {
	if k.running {
		work()
		return
	}
	k.running = true
	defer func() { k.running = false }()
	k.note(reach)
	ctx, cancel := context.WithCancel(ctx)
	var wg conc.WaitGroup
	defer wg.Wait()
	defer cancel()
	if k.Cluster != nil {
		wg.Go(func() {
			for pause := delay; sleep(ctx, pause) == nil; pause = keeperPoll {
				k.attend(ctx)
			}
		})
	}
	work()
}

func (k *keeper) note(reach node.Reach) {
	nobody := k.nobodyWatches(reach)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.reach = reach; nobody {
		k.cover(outageCover)
		k.nextBeat = time.Now().Add(afterOutage)
	}
}

// nobodyWatches reports whether it is proved that no server can mark the node down now.
func (k *keeper) nobodyWatches(reach node.Reach) bool {
	// An agent that is a server may be the very one that the others are waiting for.
	if k.Config().IsServer {
		return !reach.Leader && k.Config().IsOnlyServer(k.Layout.DataDir)
	}
	return reach.Outage != "" && (!reach.MayHaveMoved || k.trustsRefusals)
}

func (k *keeper) cover(span time.Duration) {
	if until := time.Now().Add(span); until.After(k.coveredUntil) {
		k.coveredUntil = until
		k.lease.extend(span + k.lease.budget)
	}
}

// attend looks for a leader if the connection to one may be lost, and sends a heartbeat if one is due.
func (k *keeper) attend(ctx context.Context) {
	if s := k.status(); !s.reach.Leader || s.trouble != nil && !isFinal(s.trouble) || k.leaderInDoubt(ctx) {
		moment, cancel := context.WithTimeout(ctx, keeperTimeout)
		reach := k.Connect(moment, k.Request)
		if cancel(); ctx.Err() != nil {
			return
		}
		k.note(reach)
	}
	if s := k.status(); !s.reach.Leader || k.muted.Load() || time.Now().Before(k.nextBeat) || isFinal(s.trouble) {
		return
	}
	if left := k.grace(ctx); left > leastFromBeat {
		k.rest(left)
		return
	}
	if ctx.Err() != nil {
		return
	}
	// A heartbeat that has been sent is not cancelled, since its reply may hold a token.
	moment, cancel := context.WithTimeout(context.WithoutCancel(ctx), keeperTimeout)
	defer cancel()
	beat, err := k.beat(moment)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.trouble = err; err != nil {
		return
	}
	k.interval = min(beatInterval, beat.TTL/3)
	k.nextBeat, k.token = time.Now().Add(k.interval), cmp.Or(beat.Token, k.token)
	k.cover(min(beat.TTL*3/4, 2*beatInterval))
	if !k.announced {
		k.announced = true
		k.log.Printf(LogNotice, "sending the node's heartbeat while the start is held back")
	}
}

func (k *keeper) leaderInDoubt(ctx context.Context) bool {
	client := k.Client()
	return client != nil && client.LeaderInDoubt(ctx)
}

// grace is what is left of a new leader's time for the node.
func (k *keeper) grace(ctx context.Context) time.Duration {
	client := k.Client()
	if client == nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, keeperTimeout)
	defer cancel()
	return client.Grace(ctx)
}

// rest takes the place of a heartbeat that would leave the node less time than it has.
func (k *keeper) rest(left time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.trouble, k.nextBeat = nil, time.Now().Add(beatInterval)
	k.cover(2 * beatInterval)
	if !k.rested {
		k.rested = true
		k.log.Printf(LogNotice, "a new leader gives the node %s more, which a heartbeat would shorten", left.Round(time.Second))
	}
}

func (k *keeper) beat(ctx context.Context) (cluster.Beat, error) {
	client := k.Client()
	switch {
	case k.allowance == nil && !k.unmetered:
		return cluster.Beat{}, errNoHeartbeat
	case client == nil:
		return cluster.Beat{}, cluster.ErrCannotSpeak
	}
	// Retries of one heartbeat are charged to the allowance only once.
	if !k.paid && !k.unmetered {
		if err := k.allowance.charge(cmp.Or(k.interval, beatInterval)); err != nil {
			return cluster.Beat{}, err
		}
	}
	beat, err := client.Heartbeat(ctx)
	k.paid = err != nil
	return beat, err
}

// isFinal reports whether no later heartbeat can be sent either.
func isFinal(err error) bool {
	return errors.Is(err, cluster.ErrNotReady) || errors.Is(err, errNoHeartbeat)
}
