package step

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func (s *stage) ComposeResult(node.ResultRecipe) ([]byte, error)              { return []byte("composed"), nil }
func (s *stage) CheckResult(context.Context, node.ResultRecipe, []byte) error { return nil }

func (s *busyStage) CheckResult(context.Context, node.ResultRecipe, []byte) error {
	return s.checkFails
}

func TestAResultIsKeptOnlyIfItHelps(t *testing.T) {
	for name, c := range map[string]struct {
		checkFails error
		// runs has the answers to whether the allocation runs.
		runs []bool
		// made counts the files that are new or changed.
		made int
	}{
		"CHECK passes":             {runs: []bool{true}, made: 2},
		"CHECK fails":              {runs: []bool{true}, checkFails: errors.New("no such rule")},
		"the allocation has ended": {runs: []bool{false}},
		"it ends during the write": {runs: []bool{true, false}, made: 1},
	} {
		t.Run(name, func(t *testing.T) {
			machine := &busyStage{stage: stage{Host: &host.Host{Host: *hosttest.FakeHost(t)}}, checkFails: c.checkFails}
			env := &Env{Host: machine, Running: func() (map[string]bool, error) { return map[string]bool{id: next(&c.runs)}, nil }}
			recipe := node.ResultRecipe{Owner: id, Path: filepath.Join(machine.Root, "results/r"), ReservationDir: filepath.Join(machine.Root, "net"), Unreserved: []netip.Addr{ownIP}}
			hosttest.Write(t, recipe.Path, "")
			hosttest.Must(t, os.Mkdir(recipe.ReservationDir, 0o755))
			before := machine.state(t)
			s, err := WriteResult{Recipe: recipe, Replaces: true}.Prepare(env)
			hosttest.Must(t, err)
			err = s.Apply(t.Context(), env)
			made := machine.state(t)
			maps.DeleteFunc(made, func(path, content string) bool { was, existed := before[path]; return existed && was == content })
			if len(made) != c.made || (err == nil) != (made[recipe.Path] != "") {
				t.Fatalf("it gave %v, and made %q", err, made)
			}

			// The agent has set the network up again.
			hosttest.Write(t, recipe.Path, "the agent's")
			if err := s.Revert(t.Context(), env); !errors.Is(err, errResultReplaced) || !errors.Is(s.Reversal(env).Refusal, err) {
				t.Errorf("the revert gave %v", err)
			}
		})
	}
}
