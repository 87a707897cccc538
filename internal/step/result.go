package step

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Results is the CNI library's cache.
type Results interface {
	ComposeResult(node.ResultRecipe) ([]byte, error)
	CheckResult(ctx context.Context, r node.ResultRecipe, content []byte) error
	// SwapResult takes nil for no file.
	SwapResult(path string, from, to []byte) error
	MakeReservationDir(dir string) error
}

// WriteResult writes a live allocation's cached CNI result again, and the reservations that went with it, if the plugins' CHECK then passes.
type WriteResult struct {
	Recipe node.ResultRecipe `json:"recipe"`
	// Replaces says that a garbled file is in its place, and Saved is that file.
	Replaces bool             `json:"replaces,omitempty"`
	Saved    fsutil.SavedFile `json:"saved,omitzero"`
	Content  []byte           `json:"content,omitempty"`
}

var _ = declare[WriteResult]("write-result", agentMayRun)

func (s WriteResult) String() string {
	what := "write " + s.Recipe.Path + " again"
	for _, r := range s.Recipe.Reservations() {
		what += ", and reserve " + r.Path()
	}
	return what + ", if the plugins' CHECK then passes"
}

func (WriteResult) Phase() Phase        { return phaseReconnect }
func (s WriteResult) Effects() []Effect { return effect(WritesResult, s.Recipe.Owner) }

func (s WriteResult) MayBeMade() bool {
	now, err := fsutil.ReadSmall(s.Recipe.Path)
	return !errors.Is(err, fs.ErrNotExist) && (err != nil || bytes.Equal(now.Content, s.Content))
}

func (s WriteResult) Prepare(env *Env) (_ Step, err error) {
	if s.Replaces {
		s.Saved, err = fsutil.ReadSmall(s.Recipe.Path)
	}
	if err == nil {
		s.Content, err = env.Host.ComposeResult(s.Recipe)
	}
	return s, err
}

// earlier is the content that it replaces, or nil if there was no file.
func (s WriteResult) earlier() []byte {
	if !s.Replaces {
		return nil
	}
	return append([]byte{}, s.Saved.Content...)
}

// Apply writes nothing unless CHECK passes. With a reservation and no result, the agent would fail an
// allocation to which it would otherwise have given a new address.
func (s WriteResult) Apply(ctx context.Context, env *Env) error {
	if err := env.Host.CheckResult(ctx, s.Recipe, s.Content); err != nil {
		return err
	}
	if err := s.stillRuns(env); err != nil {
		return err
	}
	for _, r := range s.Recipe.Reservations() {
		if err := env.Host.MakeReservationDir(r.Dir); err != nil {
			return err
		}
		if err := env.Host.Reserve(ctx, r); err != nil {
			return err
		}
	}
	if err := env.Host.SwapResult(s.Recipe.Path, s.earlier(), s.Content); err != nil {
		return err
	}
	// An agent that has begun to take the network down may have passed the file, which would outlive the allocation.
	if err := s.stillRuns(env); err != nil {
		return errors.Join(err, s.Revert(ctx, env))
	}
	return nil
}

func (s WriteResult) stillRuns(env *Env) error {
	if env.Running == nil {
		return nil
	}
	running, err := env.Running()
	if err == nil && !running[s.Recipe.Owner] {
		return errEnded
	}
	return err
}

// Revert leaves the reservations, since their addresses are in use, and a result that the agent has removed or replaced since.
func (s WriteResult) Revert(_ context.Context, env *Env) error {
	err := env.Host.SwapResult(s.Recipe.Path, s.Content, s.earlier())
	if errors.Is(err, fsutil.ErrChanged) {
		return errResultReplaced
	}
	return err
}

const errResultReplaced = Kept("its network has been taken down or set up again since")

func (s WriteResult) Reversal(env *Env) Reversal {
	owner := env.name(s.Recipe.Owner)
	r := Reversal{Verb: verbRemove, Object: "the cached CNI result that the run wrote for " + owner}
	if s.Replaces {
		r.Verb, r.Object = verbRestore, "the garbled CNI result of "+owner
	}
	switch now, err := fsutil.ReadSmall(s.Recipe.Path); {
	case err == nil && bytes.Equal(now.Content, s.Content):
		r.Cost, r.CostTo = "The agent's next start fails a running allocation: %s.", []string{owner}
		if len(s.Recipe.Unreserved) > 0 {
			r.Remains = fmt.Sprintf("reserve %s: the address is in use", s.Recipe.Unreserved[0])
		}
	case (err == nil) != s.Replaces || !bytes.Equal(now.Content, s.Saved.Content):
		r.Refusal = errResultReplaced
	}
	return r
}
