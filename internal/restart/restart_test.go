package restart

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
)

func TestRestartPlansForAStoppedAgentAndAppliesOnlyWhatWasApproved(t *testing.T) {
	onNode(t, func(s *scene) {
		s.onStop = func() error {
			damage.Open(s.T, s.Layout.StateDB).Put([]byte("\x80"), "check_results", "00000000-0000-4000-8000-000000000000_x")
			return nil
		}
		found, err := s.run(yes)
		s.Must(err)
		s.want("ask stop start")
		if r := doctortest.RepairOf(found, "cni.stale-reservation"); r.Status != result.Applied || !found.Restart.Started {
			s.T.Errorf("the fix that needs a stopped agent is %q", r.Status)
		}
		if r := doctortest.RepairOf(found, "db.bad-record"); r.Status != result.Held {
			s.T.Errorf("the fix that turned up later is %q: %s", r.Status, r.Detail)
		}
	})
}

func TestRestartLeavesTheAgentAlone(t *testing.T) {
	for name, c := range map[string]struct {
		// before happens first, and atPrompt before a yes. Without atPrompt the answer is no.
		before, atPrompt func(*scene)
		calls, refuse    string
	}{
		"after a no":             {calls: "ask"},
		"in a dry run":           {before: func(s *scene) { s.repair.DryRun = true }},
		"with nothing to repair": {before: func(s *scene) { s.repair.Policy.Only = []string{"db.bloated"} }},
		"the same, and a bad unit": {
			before: func(s *scene) { s.repair.Policy.Only, s.refusal = []string{"db.bloated"}, errors.New("would drain") }, refuse: "would drain",
		},
		"with --live":            {before: func(s *scene) { s.loseVersion(); s.options.Live, s.options.Restart = true, false }},
		"with only --yes":        {before: func(s *scene) { s.loseVersion(); s.repair.Asks, s.options.Restart = false, false }},
		"while it is starting":   {before: func(s *scene) { s.state = node.StateStarting }, refuse: "is starting"},
		"for what no scan shows": {before: func(s *scene) { s.options.Restart = false }},
		"for a notice": {before: func(s *scene) {
			damage.Open(s.T, s.Layout.StateDB).Put([]byte("\x80"), "check_results", "00000000-0000-4000-8000-000000000000_x")
			s.repair.Policy.Skip = []string{"cni.stale-reservation", "alloc.stale-pid", "alloc.lost-mounts"}
		}},
		"if the unit has changed":      {atPrompt: func(s *scene) { s.refusal = errors.New("would drain") }, calls: "ask", refuse: "would drain"},
		"if its config has gone wrong": {atPrompt: func(s *scene) { s.invalid = errors.New("unexpected keys") }, calls: "ask", refuse: "unexpected keys"},
		"if a fix that the start needs is left out": {
			before:   func(s *scene) { s.repair.Policy.Skip = []string{"db.bad-record"} },
			atPrompt: (*scene).loseVersion, calls: "ask", refuse: "its start would go wrong: db.bad-record",
		},
		"if the forecast has an allocation fail": {
			before: func(s *scene) {
				damage.Open(s.T, s.Layout.StateDB).Garble("allocations", s.Captured.Allocs["system"], "alloc")
				s.repair.Policy.Only = []string{"cni.stale-reservation"}
			},
			refuse: "its start would go wrong: alloc.corrupt",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(s *scene) {
				if c.before != nil {
					c.before(s)
				}
				_, err := s.run(func(context.Context) bool {
					if c.atPrompt != nil {
						c.atPrompt(s)
					}
					return c.atPrompt != nil
				})
				s.want(c.calls)
				s.wantError(err, c.refuse)
			})
		})
	}
}

func TestACommandActsOnTheStateThatItFinds(t *testing.T) {
	for name, c := range map[string]struct {
		state         node.AgentState
		asks, restart bool
		calls         string
		status        result.Status
	}{
		"running, at a terminal":       {node.StateRunning, true, false, "ask stop start", result.Applied},
		"running, with --yes":          {node.StateRunning, false, false, "", result.Held},
		"running, with --restart":      {node.StateRunning, false, true, "stop start", result.Applied},
		"crash-looping, at a terminal": {node.StateCrashLoop, true, false, "stop ask start", result.Applied},
		"crash-looping, with --yes":    {node.StateCrashLoop, false, false, "stop start", result.Applied},
		"stopped":                      {node.StateStopped, true, false, "ask", result.Applied},
		"stopped, with --restart":      {node.StateStopped, true, true, "ask start", result.Applied},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(s *scene) {
				s.loseVersion()
				s.state, s.repair.Asks, s.options.Restart = c.state, c.asks, c.restart
				found, err := s.run(yes)
				s.Must(err)
				if s.want(c.calls); doctortest.RepairOf(found, "db.bad-record").Status != c.status {
					s.T.Errorf("the repairs are %+v", found.Repairs)
				}
			})
		})
	}
}

func TestARestartThatIsRefusedIsNotOffered(t *testing.T) {
	onNode(t, func(s *scene) {
		s.loseVersion()
		s.options.Restart, s.refusal = false, errors.New("a stop would drain the node")
		found, err := s.run(yes)
		s.Must(err)
		if s.want(""); !found.NoRestart || !strings.Contains(strings.Join(found.Notes, " "), "No restart is offered: a stop would drain the node.") {
			s.T.Errorf("the notes are %q", found.Notes)
		}
	})
}

func TestAConfigFileOfThePlanIsValidatedBeforeItIsWritten(t *testing.T) {
	var got [][]byte
	c := &command{inspection: Inspection{Validate: func(_ context.Context, pending [][]byte) error { got = pending; return nil }}}
	write, _ := step.WriteServers("/etc/nomad.d/servers.hcl", []string{doctortest.FirstServer}, false)
	plan := []result.Repair{result.Plan(checks.Finding{Fix: gate.Propose("name the servers", step.List{write, step.Rebuild{}})})}
	if err := c.validate(t.Context(), plan); err != nil || len(got) != 1 || !strings.Contains(string(got[0]), doctortest.FirstServer) {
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
			onNode(t, func(s *scene) {
				ctx, cancel := context.WithCancel(s.T.Context())
				defer cancel()
				s.onStop, s.answers = func() error { return mishap(cancel) }, append(s.answers, yes)
				defer func() {
					if cause := recover(); cause != nil && cause != "a fault" {
						panic(cause)
					}
					s.want("ask stop start")
				}()
				if found, err := Repair(ctx, s.Doctor, s.repair, s.options); err == nil || found.Run != "" || !found.Restart.Started {
					s.T.Errorf("got %+v, %v", found, err)
				}
			})
		})
	}
}

func TestALongStopShowsWhatItWaitsFor(t *testing.T) {
	for _, takes := range []time.Duration{slowUnit / 2, slowUnit + reminder + time.Second} {
		onNode(t, func(s *scene) {
			s.onStop = func() error { time.Sleep(takes); return nil }
			_, err := s.run(yes)
			s.Must(err)
			if told := strings.Count(s.Logged(), "so far: the agent is busy"); told != int(2*takes/(slowUnit+reminder)) {
				s.T.Errorf("a stop of %s logged:\n%s", takes, s.Logged())
			}
		})
	}
}

// With the agent stopped, the operator has only as long as the heartbeat covers the node.
func TestASecondQuestionCannotKeepTheAgentDown(t *testing.T) {
	for status, limit := range map[node.NodeStatus]time.Duration{node.NodeReady: heartbeat.PromptLimit + 20*time.Second, "down": stoppedBudget} {
		onNode(t, func(s *scene) {
			var stopped time.Time
			s.onStop = func() error {
				damage.Open(s.T, s.Layout.StateDB).Garble("allocations", s.Captured.Allocs["system"], "alloc")
				s.Status, stopped = status, time.Now()
				return nil
			}
			_, err := s.run(yes, func(ctx context.Context) bool { <-ctx.Done(); return false })
			s.Must(err)
			s.want("ask stop ask start")
			if down := time.Since(stopped); down > limit || down < limit*9/10 {
				s.T.Errorf("with the node %s, the agent was down for %s", status, down)
			}
		})
	}
}

func TestWhatOnlyARunningAgentShowsIsKeptForARestart(t *testing.T) {
	onNode(t, func(s *scene) {
		live, err := s.Scan(s.T.Context(), node.AgentStatus{State: node.StateRunning}, true)
		s.Must(err)
		live.Findings = []checks.Finding{{Check: "service.missing", Severity: checks.Error, AllocID: s.Captured.Allocs["bridge"], Fix: gate.ProposeRestart()}}
		if findings := asStopped(live, false).Findings; !slices.ContainsFunc(findings, func(f checks.Finding) bool { return f.Check == "service.missing" && isReasonToRestart(result.Plan(f)) }) {
			s.T.Errorf("the findings are %+v", findings)
		}
	})
}

func TestAPromptKeepsTheHeartbeatForFiveMinutes(t *testing.T) {
	for _, state := range []node.AgentState{node.StateStopped, node.StateCrashLoop} {
		for _, keep := range []bool{true, false} {
			onNode(t, func(s *scene) {
				s.loseVersion()
				s.state, s.options.Restart, s.options.NoHeartbeat = state, false, !keep
				began := time.Now()
				found, err := s.run(func(context.Context) bool { time.Sleep(2 * heartbeat.PromptLimit); return false })
				s.Must(err)
				beats := s.Beats()
				if found.Run != "" || strings.Contains(s.notes, "keeps the node's heartbeat") != keep || (len(beats) > 0) != keep {
					s.T.Fatalf("run %q, %d heartbeats, and the notes %q", found.Run, len(beats), s.notes)
				}
				if !keep {
					return
				}
				s.WantLogged("five minutes are over")
				if last := beats[len(beats)-1].Sub(began); len(beats) < 50 || last > heartbeat.PromptLimit+time.Second || last < heartbeat.PromptLimit-10*time.Second {
					s.T.Errorf("%d heartbeats, the last after %s", len(beats), last)
				}
			})
		}
	}
}
