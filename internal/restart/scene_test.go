package restart

import (
	"context"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

// scene is a node, its unit and an operator at a terminal. It notes what is asked, and what is done to the unit.
type scene struct {
	*doctortest.Node
	repair  doctor.Options
	options Options
	// answers are the operator's, who says no to any further question.
	answers []func(context.Context) bool
	calls   []string
	// notes are those above the latest question.
	notes string

	state  node.AgentState
	gaveUp bool
	// refusal comes from Inspect, and invalid is what is wrong with the config.
	refusal, invalid error
	// onStop runs as the agent stops.
	onStop func() error
}

// onNode runs a test beside a running agent, with --restart.
func onNode(t *testing.T, test func(*scene)) {
	t.Helper()
	doctortest.Run(t, func(n *doctortest.Node) {
		s := &scene{Node: n, state: node.StateRunning}
		s.options = Options{Unit: fakeUnit{s}, Restart: true, GiveUp: func() { n.T.Error("it gave up") }}
		s.repair = doctor.Options{Command: "repair", Asks: true, Log: n.Log, Approve: func(ctx context.Context, found *result.Result, _ []result.Repair) bool {
			return s.ask(ctx, found.Notes)
		}}
		test(s)
	})
}

func (s *scene) ask(ctx context.Context, notes []string) bool {
	if !s.repair.Asks {
		return true
	}
	if s.calls, s.notes = append(s.calls, "ask"), strings.Join(notes, " "); len(s.answers) == 0 {
		return false
	}
	answer := s.answers[0]
	s.answers = s.answers[1:]
	return answer(ctx)
}

func yes(context.Context) bool { return true }

func (s *scene) run(answers ...func(context.Context) bool) (*result.Result, error) {
	s.answers = answers
	return Repair(s.T.Context(), s.Doctor, s.repair, s.options)
}

func (s *scene) want(calls string) {
	s.T.Helper()
	if got := strings.Join(s.calls, " "); got != calls {
		s.T.Errorf("got %q, want %q", got, calls)
	}
	s.calls = nil
}

func (s *scene) wantError(err error, says string) {
	s.T.Helper()
	if (err != nil) != (says != "") || err != nil && !strings.Contains(err.Error(), says) {
		s.T.Errorf("got %v, want %q", err, says)
	}
}

// loseVersion stages a fault that keeps the agent from starting.
func (s *scene) loseVersion() { damage.Open(s.T, s.Layout.StateDB).Delete("meta", "version") }

type fakeUnit struct{ *scene }

func (u fakeUnit) Status(context.Context) node.AgentStatus {
	return node.AgentStatus{State: u.state, Unit: "nomad.service", GaveUp: u.gaveUp}
}

func (u fakeUnit) Inspect(context.Context) (Inspection, error) {
	return Inspection{Name: "nomad.service", Validate: func(context.Context, [][]byte) error { return u.invalid }}, u.refusal
}

func (u fakeUnit) Stop(context.Context) error {
	if u.calls = append(u.calls, "stop"); u.onStop != nil {
		return u.onStop()
	}
	return nil
}

func (u fakeUnit) Start(ctx context.Context) error {
	u.calls = append(u.calls, "start")
	return ctx.Err()
}

func (fakeUnit) Await(context.Context) error  { return nil }
func (fakeUnit) Doing(context.Context) string { return "the agent is busy" }
