package step

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// ChangeV1 is an entry of a journal of version 1, which kept only what undo needs.
type ChangeV1 struct {
	Kind        string            `json:"kind"`
	What        string            `json:"what"`
	File        *fsutil.SavedFile `json:"file"`
	Reservation *node.Reservation `json:"reservation"`
	Rules       *node.RuleGroup   `json:"rules"`
	Dir         *node.Directory   `json:"dir"`
	Path        string            `json:"path"`
	Content     []byte            `json:"content"`
	Records     []boltstate.Path  `json:"records"`
}

// Entry returns the step that reverts as the change did. It is false if a part is missing.
func (c ChangeV1) Entry() (Entry, bool) {
	e := Entry{What: c.What}
	switch {
	case c.Kind == "final":
		e.Step = finalV1{}
	case c.Kind == "file" && c.File != nil:
		e.Step = RemoveResult{Saved: *c.File}
	case c.Kind == "released" && c.File != nil:
		e.Step = Release{Saved: *c.File}
	case c.Kind == "reserved" && c.Reservation != nil:
		e.Step = Reserve{Reservation: *c.Reservation}
	case c.Kind == "rules" && c.Rules != nil:
		e.Step = RemoveRules{Rules: *c.Rules}
	case c.Kind == "dir" && c.Dir != nil && c.Path != "":
		e.Step = SetAside{Dir: *c.Dir, Dest: c.Path}
	case c.Kind == "written":
		e.Step = WriteConfig{Path: c.Path, Content: c.Content, Replaced: c.File}
	case c.Kind == "records":
		e.Step = Edit{Records: c.Records}
	case c.Kind == "rebuilt" || c.Kind == "compacted":
		e.Step = Rebuild{Damaged: c.Kind == "rebuilt"}
	}
	return e, e.Step != nil
}

// past is embedded in the steps that only an earlier release's journal has.
type past struct{}

func (past) String() string    { return "a change by an earlier release" }
func (past) Phase() Phase      { return phaseCluster }
func (past) Effects() []Effect { return nil }

func (past) Apply(context.Context, *Env) error { return errors.New("it is only a record") }

// finalV1 is a change that cannot be taken back, of which version 1 kept only the description.
type finalV1 struct {
	past
	final
}

// pastSearch looked through a task's directory for symlinks, and changed nothing.
type pastSearch struct {
	past
	Dir json.RawMessage `json:"dir"`
}

func (pastSearch) Revert(context.Context, *Env) error { return nil }
func (pastSearch) Reversal(*Env) Reversal             { return Reversal{} }

// pastErasure also deleted the secrets that were on the disk there.
type pastErasure struct{ pastSearch }

func (s pastErasure) Revert(_ context.Context, env *Env) error { return s.Reversal(env).Refusal }

func (s pastErasure) Reversal(*Env) Reversal {
	var dir node.TaskDir
	if err := json.Unmarshal(s.Dir, &dir); err != nil || dir.Secrets.Files > 0 {
		return Reversal{Refusal: errSecretsGone}
	}
	return Reversal{}
}

var (
	_ = declare[finalV1]("final", agentStopped)
	_ = declare[pastSearch]("search-chroot", agentStopped)
	_ = declare[pastErasure]("ready-task-dir", agentStopped)
)
