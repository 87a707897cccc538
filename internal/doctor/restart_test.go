package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/repair"
)

// fakeUnit notes what is done to it.
type fakeUnit struct {
	calls []string
	// refusal comes from Inspect, and onStop runs as the agent stops.
	refusal error
	// invalid is what is wrong with its config.
	invalid error
	onStop  func() error
}

func (u *fakeUnit) Inspect(context.Context) (UnitState, error) {
	return UnitState{Name: "nomad.service", Running: true, Validate: func(context.Context, [][]byte) error { return u.invalid }}, u.refusal
}

func (u *fakeUnit) Stop(context.Context) error {
	if u.calls = append(u.calls, "stop"); u.onStop != nil {
		return u.onStop()
	}
	return nil
}

func (u *fakeUnit) Start(ctx context.Context) error {
	u.calls = append(u.calls, "start")
	return ctx.Err()
}

func (u *fakeUnit) Await(context.Context) error { return nil }

// restart runs a restart whose operator gives these answers, and no to any further question.
func (s *stoppedNode) restart(ctx context.Context, u *fakeUnit, o RepairOptions, answers ...func() bool) (*Result, error) {
	s.Budget, o.Waits, o.KeepHeartbeat, o.Log = time.Minute, true, true, s.log
	o.Approve = func(context.Context, *Result, []Repair) bool {
		u.calls = append(u.calls, "ask")
		if len(answers) == 0 {
			return false
		}
		answer := answers[0]
		answers = answers[1:]
		return answer()
	}
	return s.Restart(ctx, u, o, func() { s.t.Error("it gave up") })
}

func yes() bool { return true }

func (u *fakeUnit) want(t *testing.T, calls string) {
	t.Helper()
	if got := strings.Join(u.calls, " "); got != calls {
		t.Errorf("got %q, want %q", got, calls)
	}
}

func statusOf(r *Result, check string) (RepairStatus, string) {
	if i := slices.IndexFunc(r.Repairs, func(r Repair) bool { return r.Check == check }); i >= 0 {
		return r.Repairs[i].Status, r.Repairs[i].Detail
	}
	return "", ""
}

func TestRestartPlansForAStoppedAgentAndAppliesOnlyWhatWasApproved(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		u := &fakeUnit{onStop: func() error {
			damage.Open(s.t, s.Layout.StateDB).Put([]byte("\x80"), "check_results", "00000000-0000-4000-8000-000000000000_x")
			return nil
		}}
		result, err := s.restart(s.t.Context(), u, RepairOptions{}, yes)
		s.must(err)
		u.want(s.t, "ask stop start")
		if status, _ := statusOf(result, "cni.stale-reservation"); status != Applied || !result.Restart.Started {
			s.t.Errorf("the fix that needs a stopped agent is %q", status)
		}
		if status, why := statusOf(result, "db.bad-record"); status != Held || why != notApproved {
			s.t.Errorf("the fix that turned up later is %q: %s", status, why)
		}
	})
}

func TestRestartLeavesTheAgentAlone(t *testing.T) {
	for name, c := range map[string]struct {
		options RepairOptions
		// atPrompt happens before a yes. Without it the answer is no.
		atPrompt      func(*stoppedNode, *fakeUnit)
		calls, refuse string
	}{
		"after a no":             {calls: "ask"},
		"in a dry run":           {options: RepairOptions{DryRun: true}},
		"with nothing to repair": {options: RepairOptions{Policy: repair.Policy{Only: []string{"db.bloated"}}}},
		"if the unit has changed": {
			atPrompt: func(_ *stoppedNode, u *fakeUnit) { u.refusal = errors.New("would drain") }, calls: "ask", refuse: "would drain",
		},
		"if its config has gone wrong": {
			atPrompt: func(_ *stoppedNode, u *fakeUnit) { u.invalid = errors.New("unexpected keys") }, calls: "ask", refuse: "unexpected keys",
		},
		"if a fix that the start needs is left out": {
			options:  RepairOptions{Policy: repair.Policy{Skip: []string{"db.bad-record"}}},
			atPrompt: func(s *stoppedNode, _ *fakeUnit) { damage.Open(s.t, s.Layout.StateDB).Delete("meta", "version") },
			calls:    "ask", refuse: "its start would go wrong: db.bad-record",
		},
		"if the plan has grown": {
			atPrompt: func(s *stoppedNode, _ *fakeUnit) { damage.Open(s.t, s.Layout.StateDB).Delete("meta", "version") }, calls: "ask ask",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStoppedNode(t, func(s *stoppedNode) {
				u := &fakeUnit{}
				_, err := s.restart(s.t.Context(), u, c.options, func() bool {
					if c.atPrompt != nil {
						c.atPrompt(s, u)
					}
					return c.atPrompt != nil
				})
				if u.want(s.t, c.calls); (err != nil) != (c.refuse != "") || err != nil && !strings.Contains(err.Error(), c.refuse) {
					s.t.Errorf("got %v, want %q", err, c.refuse)
				}
			})
		})
	}
}

func TestAConfigFileOfThePlanIsValidatedBeforeItIsWritten(t *testing.T) {
	var got [][]byte
	r := &restart{state: UnitState{Validate: func(_ context.Context, pending [][]byte) error { got = pending; return nil }}}
	write, _ := step.WriteServers("/etc/nomad.d/servers.hcl", []string{firstServer}, true)
	fix := gate.Propose("name the servers", step.List{write, step.Rebuild{}})
	if err := r.validate(t.Context(), []Repair{{Finding: checks.Finding{Fix: fix}}}); err != nil || len(got) != 1 || !strings.Contains(string(got[0]), firstServer) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRestartStartsTheAgentWhateverHappens(t *testing.T) {
	for name, mishap := range map[string]func(cancel func()) error{
		"the stop fails": func(func()) error { return errors.New("timed out") },
		"a signal":       func(cancel func()) error { cancel(); return nil },
		"a panic":        func(func()) error { panic("a fault") },
	} {
		t.Run(name, func(t *testing.T) {
			onStoppedNode(t, func(s *stoppedNode) {
				ctx, cancel := context.WithCancel(s.t.Context())
				defer cancel()
				u := &fakeUnit{onStop: func() error { return mishap(cancel) }}
				defer func() {
					if cause := recover(); cause != nil && cause != "a fault" {
						panic(cause)
					}
					u.want(s.t, "ask stop start")
				}()
				if result, err := s.restart(ctx, u, RepairOptions{}, yes); err == nil || result != nil && (result.Run != "" || !result.Restart.Started) {
					s.t.Errorf("got %+v, %v", result, err)
				}
			})
		})
	}
}

// With the agent stopped, the operator has only as long as the heartbeat covers the node.
func TestASecondQuestionCannotKeepTheAgentDown(t *testing.T) {
	for status, limit := range map[node.NodeStatus]time.Duration{node.NodeReady: promptLimit + 20*time.Second, "down": stoppedBudget} {
		onStoppedNode(t, func(s *stoppedNode) {
			var stopped time.Time
			u := &fakeUnit{onStop: func() error {
				damage.Open(s.t, s.Layout.StateDB).Delete("meta", "version")
				s.status, stopped = status, time.Now()
				return nil
			}}
			s.Budget = time.Minute
			_, err := s.Restart(s.t.Context(), u, RepairOptions{Waits: true, KeepHeartbeat: true, Log: s.log, Approve: func(ctx context.Context, _ *Result, _ []Repair) bool {
				if u.calls = append(u.calls, "ask"); !stopped.IsZero() {
					<-ctx.Done()
				}
				return stopped.IsZero()
			}}, func() { s.t.Error("it gave up") })
			s.must(err)
			u.want(s.t, "ask stop ask start")
			if down := time.Since(stopped); down > limit || down < limit*9/10 {
				s.t.Errorf("with the node %s, the agent was down for %s", status, down)
			}
		})
	}
}

func TestARestartAloneIsOfferedForALostService(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		s.Budget = time.Minute
		live, err := s.Scan(s.t.Context(), true)
		s.must(err)
		live.Findings = []checks.Finding{{Check: "service.missing", Severity: checks.Error, AllocID: s.captured.Allocs["bridge"]}}
		plan := untried(asStopped(live), RepairOptions{Policy: repair.Policy{Only: []string{"service.missing"}}}, nil)
		if !slices.ContainsFunc(plan, func(r Repair) bool { return r.Status == Planned && isBareRestart(r) && needsRestart(r) }) {
			s.t.Errorf("the plan is %+v", plan)
		}
	})
}

func TestAPromptKeepsTheHeartbeatForFiveMinutes(t *testing.T) {
	for _, keep := range []bool{true, false} {
		onStoppedNode(t, func(s *stoppedNode) {
			s.Budget = time.Minute
			began, notes := time.Now(), ""
			result, err := s.Repair(s.t.Context(), RepairOptions{Waits: true, KeepHeartbeat: keep, Log: s.log, Approve: func(_ context.Context, found *Result, _ []Repair) bool {
				notes = strings.Join(found.Notes, " ")
				time.Sleep(2 * promptLimit)
				return false
			}})
			s.must(err)
			if result.Run != "" || strings.Contains(notes, "keeps the node's heartbeat") != keep || (len(s.beats) > 0) != keep {
				s.t.Fatalf("run %q, %d heartbeats, and the notes %q", result.Run, len(s.beats), notes)
			}
			if !keep {
				return
			}
			s.wantLogged("five minutes are over")
			if last := s.beats[len(s.beats)-1].Sub(began); len(s.beats) < 50 || last > promptLimit+time.Second || last < promptLimit-2*beatInterval {
				s.t.Errorf("%d heartbeats, the last after %s", len(s.beats), last)
			}
		})
	}
}
