package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// promptLimit is how long a repair keeps the heartbeat, so that a forgotten prompt does not hide a stopped agent.
	promptLimit = 5 * time.Minute
	// slowLook is how long the look before the first prompt may take without a heartbeat.
	slowLook = 2 * time.Second
	// stopRisk is what follows from a stop, with Nomad's default heartbeats.
	stopRisk = "the servers mark a silent node down within 10 to 30 seconds, and its allocations are then lost"
)

// promptKeeper sends the node's heartbeat while a repair keeps the agent from starting.
type promptKeeper struct {
	keeper
	s *session
	// until is when the heartbeats must end, and stop ends them sooner. It is nil until they begin.
	until time.Time
	stop  func()
}

func (s *session) newPromptKeeper(lease *Lease) *promptKeeper {
	return &promptKeeper{s: s, until: time.Now().Add(promptLimit), keeper: keeper{Doctor: s.Doctor, log: s.options.Log, lease: lease, unmetered: true}}
}

// begin keeps the heartbeat from a delay on, until end is called or promptLimit is over.
func (k *promptKeeper) begin(ctx context.Context, delay time.Duration) {
	if k.Cluster == nil {
		return
	}
	ctx, cancel := context.WithDeadline(ctx, k.until)
	var wg conc.WaitGroup
	k.stop = func() { cancel(); wg.Wait() }
	wg.Go(func() {
		warned := k.status().trouble != nil
		for pause := delay; sleep(ctx, pause) == nil; pause = keeperPoll {
			if k.status().reach == (node.Reach{}) {
				// The first look is under way, and a second search for the servers could spoil it.
				if k.Client() == nil {
					continue
				}
				k.note(node.Reach{Leader: true})
			}
			k.attend(ctx)
			if s := k.status(); !warned && ctx.Err() == nil && s.trouble != nil && (isFinal(s.trouble) || time.Now().After(s.coveredUntil)) {
				warned = true
				k.s.options.Log.Printf(LogWarning, "the node's heartbeat cannot be kept: %s", s.trouble)
			}
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			k.s.options.Log.Printf(LogWarning, "five minutes are over, and the node's heartbeat is no longer kept: %s", stopRisk)
		}
	})
}

// beforePrompt sends a heartbeat, keeps sending them, and returns what to tell the operator.
func (k *promptKeeper) beforePrompt(ctx context.Context) (notes []string) {
	if k.stop != nil {
		k.stop()
	}
	n := k.s.result.Node
	switch {
	case n.Copied != "":
		return nil
	case k.Cluster == nil:
		return []string{"The node's heartbeat is not kept with --offline: " + stopRisk + "."}
	case time.Now().After(k.until):
		return []string{"The node's heartbeat is no longer kept."}
	}
	k.announced, k.rested = true, true
	k.note(n.Reach)
	k.attend(ctx)
	k.begin(ctx, keeperPoll)
	switch s := k.status(); {
	case s.trouble != nil && isFinal(s.trouble):
		return []string{fmt.Sprintf("The node's heartbeat is not kept: %s.", s.trouble)}
	case s.trouble != nil:
		return []string{fmt.Sprintf("The node's heartbeat is not kept, since %s. Be quick: %s.", s.trouble, stopRisk)}
	case !s.reach.Leader:
		return []string{"No leader can be reached. If one can within five minutes, statedoctor keeps the node's heartbeat while it asks."}
	}
	note := "The agent is stopped, so statedoctor keeps the node's heartbeat while it asks, for at most five minutes."
	if !k.s.options.restarting {
		note += " Start the agent as soon as this command ends."
	}
	return []string{note}
}

// end stops the heartbeats, and stores an identity token that one brought.
func (k *promptKeeper) end(ctx context.Context) {
	if k.stop == nil {
		return
	}
	k.stop()
	s, asItIs := k.s, func(f *gate.Fix) *gate.Fix { return f }
	own := &hookRun{Doctor: k.Doctor, log: s.options.Log, target: s.target, run: s.run}
	if s.result != nil && own.storeToken(ctx, s.result.Node, k.takeToken(), asItIs) {
		own.log.Printf(LogNotice, "a heartbeat brought a new identity token, which was stored in state.db")
	}
}

// keepingHeartbeat is rounds, with the node's heartbeat kept from the first prompt on, or sooner if that is slow to come.
func (s *session) keepingHeartbeat(ctx context.Context) error {
	// Nothing is cut short here: the operator decides how long the agent stays down.
	_, lease := NewLease(ctx, 0)
	k, approve := s.newPromptKeeper(lease), s.options.Approve
	k.begin(ctx, slowLook)
	defer k.end(ctx)
	s.options.Approve = func(ctx context.Context, found *Result, plan []Repair) bool {
		found.Notes = k.beforePrompt(ctx)
		return approve(ctx, found, plan)
	}
	return s.rounds(ctx)
}
