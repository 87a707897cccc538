package restart

import (
	"context"
	"errors"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

func TestUndoActsOnTheStateThatItFinds(t *testing.T) {
	no := func(context.Context) bool { return false }
	for name, c := range map[string]struct {
		bend          func(*scene)
		answer        func(context.Context) bool
		calls, refuse string
		undone        bool
	}{
		"stopped":              {func(s *scene) { s.state = node.StateStopped }, yes, "ask", "", true},
		"stopped, and a no":    {func(s *scene) { s.state = node.StateStopped }, no, "ask", "", false},
		"stopped, no terminal": {func(s *scene) { s.state, s.repair.Asks = node.StateStopped, false }, no, "", "", true},
		"stopped, --restart":   {func(s *scene) { s.state, s.options.Restart = node.StateStopped, true }, yes, "ask start", "", true},
		"stopped, --live":      {func(s *scene) { s.state, s.options.Live = node.StateStopped, true }, yes, "", "--live", false},
		"a dry run":            {func(s *scene) { s.repair.DryRun = true }, yes, "", "", false},
		"running":              {func(*scene) {}, yes, "ask stop start", "", true},
		"running, and a no":    {func(*scene) {}, no, "ask", "", false},
		"running, no terminal": {func(s *scene) { s.repair.Asks = false }, yes, "", "add --restart", false},
		"running, --restart":   {func(s *scene) { s.repair.Asks, s.options.Restart = false, true }, no, "stop start", "", true},
		"a stop would drain":   {func(s *scene) { s.refusal = errors.New("would drain") }, yes, "", "would drain", false},
		"crash-looping":        {func(s *scene) { s.state = node.StateCrashLoop }, yes, "ask stop start", "", true},
		"given up":             {func(s *scene) { s.state, s.gaveUp = node.StateCrashLoop, true }, yes, "ask", "", true},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(s *scene) {
				s.state, s.options.Restart = node.StateStopped, false
				found, err := s.run(yes)
				s.Must(err)
				s.want("ask")

				s.state, s.answers = node.StateRunning, append(s.answers, c.answer)
				c.bend(s)
				u, err := Undo(s.T.Context(), s.Doctor, s.repair, s.options, Undoing{
					Approve: func(ctx context.Context, planned result.Undo, _ string) bool { return s.ask(ctx, planned.Notes) },
				})
				s.wantError(err, c.refuse)
				s.want(c.calls)
				runs, err := s.Target().Runs()
				if s.Must(err); (u.Undone != nil) != c.undone || runs[0].ID != found.Run || (runs[0].Status == "undone") != c.undone {
					s.T.Errorf("the undo gave %+v, and the runs are %+v", u, runs)
				}
			})
		})
	}
}
