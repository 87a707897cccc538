package restart

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

func TestAnAgentThatIsNotStayingUp(t *testing.T) {
	no := func(*scene) bool { return false }
	cannotStart := (*scene).loseVersion
	givenUp := func(s *scene) { s.loseVersion(); s.gaveUp = true }
	for name, c := range map[string]struct {
		bend func(*scene)
		// answer is yes if it is nil.
		answer      func(*scene) bool
		calls, note string
		repaired    bool
	}{
		"nothing to repair": {bend: func(s *scene) { s.loseVersion(); s.repair.Policy.Only = []string{"db.bloated"} }},
		"a dry run":         {bend: func(s *scene) { s.loseVersion(); s.repair.DryRun = true }, note: "stops nomad.service for the repair"},
		"--live":            {bend: func(s *scene) { s.loseVersion(); s.options.Live = true }},

		"it cannot start":              {bend: cannotStart, calls: "stop ask start", repaired: true},
		"the same, and a no":           {bend: cannotStart, answer: no, calls: "stop ask start"},
		"the unit must not be stopped": {bend: func(s *scene) { s.loseVersion(); s.refusal = errors.New("app.service would stop") }, calls: "ask", repaired: true},

		"it may yet come up":              {calls: "ask stop start", repaired: true},
		"it may come up, and a no":        {answer: no, calls: "ask"},
		"it comes up during the question": {answer: func(s *scene) bool { s.state = node.StateRunning; return true }, calls: "ask"},

		"systemd has given up": {bend: givenUp, calls: "ask start", repaired: true},
		"given up, and a no":   {bend: givenUp, answer: no, calls: "ask"},
		"given up, and a start would fail an allocation": {
			bend:  func(s *scene) { givenUp(s); s.repair.Policy.Skip = []string{"cni.stale-reservation"} },
			calls: "ask", note: "is left stopped, since its start would go wrong: cni.stale-reservation", repaired: true,
		},
		"given up, and its config is not valid": {bend: func(s *scene) { givenUp(s); s.invalid = errors.New("a typo") }, calls: "ask", repaired: true},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(s *scene) {
				if s.state, s.options.Restart = node.StateCrashLoop, false; c.bend != nil {
					c.bend(s)
				}
				found, err := s.run(func(context.Context) bool { return c.answer == nil || c.answer(s) })
				s.Must(err)
				if s.want(c.calls); (found.Run != "") != c.repaired || !strings.Contains(strings.Join(found.Notes, " "), c.note) {
					s.T.Errorf("run %q, and the notes %q", found.Run, found.Notes)
				}
			})
		})
	}
}

func TestTheOnlyServerIsNotStoppedForWhatNeedsAServer(t *testing.T) {
	onNode(t, func(s *scene) {
		live, err := s.Scan(s.T.Context(), node.AgentStatus{State: node.StateRunning}, true)
		s.Must(err)
		live.Findings = []checks.Finding{{Check: "host.leaked-dir", Severity: checks.Warning, Fix: gate.Propose("set it aside", step.List{step.SetAside{}})}}
		for _, onlyServer := range []bool{false, true} {
			offered := slices.ContainsFunc(asStopped(live, onlyServer).Findings, func(f checks.Finding) bool { return f.Check == "host.leaked-dir" && f.Fix != nil })
			if offered == onlyServer {
				s.T.Errorf("the only server: %v; the fix is offered: %v", onlyServer, offered)
			}
		}
	})
}
