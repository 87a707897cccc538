package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Edits changes records of state.db.
func Edits(edits ...boltstate.Edit) List { return RiskyEdits(0, edits...) }

// RiskyEdits is Edits with acts that the caller knows of and the edits do not show, such as that a task may run twice.
func RiskyEdits(risks Act, edits ...boltstate.Edit) List {
	steps := make(List, len(edits))
	for i, e := range edits {
		steps[i] = Edit{Edit: e, Risks: risks}
	}
	return steps
}

// ChangesStateDB reports whether the step does. Undo puts the file, or such a
// step's records, back from the run's backup before it reverts any step.
func ChangesStateDB(s Step) bool {
	switch s.(type) {
	case Edit, Rebuild:
		return true
	}
	return false
}

// NeedsBackup reports whether the step changes state.db, and is not meant to go without a backup.
func NeedsBackup(s Step) bool {
	edit, _ := s.(Edit)
	return ChangesStateDB(s) && !edit.Unsaved
}

// Edit changes records of state.db. All edits of a round are one transaction.
type Edit struct {
	Edit  boltstate.Edit `json:"edit,omitzero"`
	Risks Act            `json:"risks,omitempty"`
	// Unsaved says that there is no room or no time for a backup, so the edit cannot be undone.
	Unsaved bool `json:"unsaved,omitempty"`
	// Records are those that undo puts back.
	Records []boltstate.Path `json:"records,omitempty"`
}

var _ = declare[Edit]("edit", agentStopped)

func (s Edit) String() string {
	e := s.Edit
	words := []string{"state.db:", string(e.Op), e.State, string(e.Role)}
	words = append(words, e.Keys...)
	if e.ButBlocks {
		words = append(words, "but for secret blocks")
	}
	if e.Op == boltstate.OpKeepTaskFiles && !e.Filled {
		words = append(words, "unfilled")
	}
	if paths := e.Paths(); len(paths) > 0 {
		words = append(words, paths[0].String())
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}

func (Edit) Phase() Phase { return phaseRecords }

// actsOf has every kind of edit but a deletion. One that is not here has no act.
var actsOf = map[boltstate.Op]Act{
	boltstate.OpPrune:              DropsRecords,
	boltstate.OpMarkStopped:        MarksStopped,
	boltstate.OpRemoveServices:     DropsServices,
	boltstate.OpDeferServices:      DefersServices,
	boltstate.OpWriteAlloc:         Restores,
	boltstate.OpSetTaskState:       Restores,
	boltstate.OpWriteHandle:        Restores | Attaches,
	boltstate.OpWriteLogShipper:    Attaches,
	boltstate.OpWriteNetworkStatus: RecordsNetwork,
	boltstate.OpNeutralizePID:      ForgetsPID,
	boltstate.OpKeepTaskFiles:      KeepsFiles,
	boltstate.OpRerunSecretHooks:   Remounts,
	boltstate.OpRefetchSecrets:     Remounts | Refetches,
	boltstate.OpResetTaskDir:       EmptiesDir,
	boltstate.OpWriteHostVolume:    OffersVolume,
	boltstate.OpWriteNodeMeta:      StoresMeta,
	boltstate.OpPutNodeToken:       StoresToken,
	boltstate.OpMendTimes:          GuessesValue,
	boltstate.OpPutVersion:         MendsFile,
}

var actsOfState = map[string]Act{boltstate.TaskDead: StoresDead, boltstate.TaskPending: StoresPending | MayBuildDir}

func (s Edit) Effects() []Effect {
	e := s.Edit
	switch act, known := actsOf[e.Op]; {
	case e.Op == boltstate.OpDelete && boltstate.Misplaced(e.Path):
		return effect(DropsSpare|s.Risks, "")
	case e.Op == boltstate.OpDelete:
		return effect(deletionAct(e.Path)|s.Risks, e.Path.AllocID())
	case known:
		return effect(act|actsOfState[e.State]|s.Risks, e.AllocID)
	}
	return nil
}

func deletionAct(path boltstate.Path) Act {
	switch {
	case path.IsAllocRecord():
		return DropsBadAlloc
	case path.IsAcknowledged():
		return DropsReceipt | DropsSpare
	case path.IsSideRecord():
		return DropsSpare
	case path.AllocID() != "":
		return DropsRecords
	case len(path) == 2 && (path[0] == "allocations" || path[0] == "check_results"):
		// A plain key where the agent reads only buckets, or a stored check result.
		return DropsSpare
	}
	return DropsNodeRecord
}

func (s Edit) Prepare(env *Env) (Step, error) {
	if s.Unsaved {
		return s, nil
	}
	s.Records = s.Edit.Paths()
	return s, env.Run.BackUp(true)
}

func (s Edit) Revert(_ context.Context, env *Env) error { return s.Reversal(env).Refusal }

func (s Edit) Reversal(env *Env) Reversal {
	if s.Unsaved {
		return Reversal{Refusal: Kept("there was no backup, for lack of disk space or of time before the start")}
	}
	if len(s.Records) == 0 {
		return Reversal{}
	}
	path := s.Records[0]
	r := Reversal{Verb: verbRestore, Object: path.String() + " in state.db as it was before the run"}
	if len(path) >= 2 && slices.Equal(path[:2], boltstate.AllocPath(path[1])) {
		id := path[1]
		r.Object = "the records of " + env.name(id) + " in state.db as they were before the run"
		if actsOf[s.Edit.Op]&(Restores|Attaches) != 0 {
			r.Cost, r.CostTo = "The agent may kill or abandon tasks at its next start, as the run mended their records: %s.", []string{env.name(id)}
		}
	}
	return r
}

func (s Edit) Apply(ctx context.Context, env *Env) error { return applyAlone(ctx, env, s) }

// ApplyAll makes the edits in one transaction. If a record refuses its edit, it
// tries each half of the fixes again, so that one bad record does not block the rest.
func (s Edit) ApplyAll(ctx context.Context, env *Env, fixes []List) []error {
	var edits []boltstate.Edit
	for _, step := range slices.Concat(fixes...) {
		edits = append(edits, step.(Edit).Edit)
	}
	err := env.Run.Commit(edits)
	_, systemFailure := errors.AsType[syscall.Errno](err)
	if err == nil || systemFailure || errors.Is(err, boltstate.ErrDamaged) || len(fixes) == 1 {
		return slices.Repeat([]error{err}, len(fixes))
	}
	half := len(fixes) / 2
	return append(s.ApplyAll(ctx, env, fixes[:half]), s.ApplyAll(ctx, env, fixes[half:])...)
}

// Rebuild replaces state.db with a new file of all that can be reached in it.
type Rebuild struct {
	// Damaged is false for the compaction of a sound file.
	Damaged bool `json:"damaged,omitempty"`
	// Lossy says that records may be lost.
	Lossy bool `json:"lossy,omitempty"`
	// Keep and LeaveOut divide the allocations that have salvaged records.
	Keep     []string `json:"keep,omitempty"`
	LeaveOut []string `json:"leave_out,omitempty"`
}

var _ = declare[Rebuild]("rebuild", agentStopped)

func (s Rebuild) String() string {
	if len(s.Keep) == 0 {
		return "state.db: copy into a new file"
	}
	return fmt.Sprintf("state.db: copy into a new file, with what was salvaged of %s", strings.Join(s.Keep, ", "))
}

func (Rebuild) Phase() Phase { return phaseRebuild }

func (s Rebuild) Effects() []Effect {
	effects := effect(MendsFile, "")
	if !s.Damaged {
		effects = effect(Compacts, "")
	} else if s.Lossy {
		effects = effect(Salvages, "")
	}
	for _, id := range s.LeaveOut {
		effects = append(effects, Effect{LeavesOut, id})
	}
	return effects
}

func (s Rebuild) Reversal(*Env) Reversal {
	if !s.Damaged {
		return Reversal{Verb: verbRestore, Object: "state.db as it was before it was compacted"}
	}
	return Reversal{
		Verb: verbReplace, Object: "state.db with the damaged file from before the run",
		Cost: "The whole of state.db is replaced by the damaged file, which can keep the agent from starting.",
	}
}

func (s Rebuild) Prepare(env *Env) (Step, error)          { return s, env.Run.BackUp(!s.Damaged) }
func (s Rebuild) Apply(_ context.Context, env *Env) error { return env.Run.Rebuild(s.Keep) }
func (Rebuild) Revert(context.Context, *Env) error        { return nil }
