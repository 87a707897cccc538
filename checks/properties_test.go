package checks

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

const seeds = 2000

// planned is one step of one fix.
type planned struct {
	step.Step
	check string
	// needs is 0 for a safe fix, 1 for one to confirm, and 2 for one that must be named too.
	needs int
}

func plan(n *node.Node) (steps []planned) {
	n.Link()
	findings, _ := Run(n)
	for _, f := range findings {
		if f.Fix == nil {
			continue
		}
		needs := map[bool]int{false: 1, true: 2}[f.Fix.StopsTask]
		if f.Fix.Safety == gate.Safe {
			needs = 0
		}
		for _, s := range f.Fix.Steps() {
			if h, _ := harmOf(s); h == unlisted {
				panic(f.Check + " would " + s.String() + ", and harmOf does not list that")
			}
			steps = append(steps, planned{s, f.Check, needs})
		}
	}
	return steps
}

// A harm is something that a step takes from an allocation.
type harm int

const (
	// unlisted is a step of which harmOf says nothing. It fails every test.
	unlisted harm = iota
	harmless
	prunes
	stopsRecord
	movesDir
	cutsNetwork
	signals
	remounts
	dropsCgroup
	unregisters
	// unmanages has the agent lose track of a task, and starts has it start one.
	unmanages
	starts
)

func (h harm) takesAway() bool { return prunes <= h && h <= unregisters }

// harmsOfEdits leaves out the two kinds whose harm depends on more than their kind.
var harmsOfEdits = map[boltstate.Op]harm{
	boltstate.OpPrune: prunes, boltstate.OpMarkStopped: stopsRecord, boltstate.OpRemoveServices: unregisters,
	boltstate.OpRerunSecretHooks: remounts, boltstate.OpRefetchSecrets: remounts, boltstate.OpResetTaskDir: remounts,

	// These write what the servers or the host show, or forget a PID that no helper has.
	boltstate.OpWriteAlloc: harmless, boltstate.OpWriteHandle: harmless, boltstate.OpWriteLogShipper: harmless, boltstate.OpKeepTaskFiles: harmless,
	boltstate.OpWriteNetworkStatus: harmless, boltstate.OpNeutralizePID: harmless, boltstate.OpDeferServices: harmless,
	boltstate.OpMendTimes: harmless,
}

func harmOfEdit(e boltstate.Edit) (harm, string) {
	switch {
	case e.Op == boltstate.OpDelete && e.Path.IsSideRecord():
		return harmless, ""
	case e.Op == boltstate.OpDelete && e.Path.IsAllocRecord():
		return unmanages, e.Path.AllocID()
	case e.Op == boltstate.OpSetTaskState && e.Task != "t":
		return harmless, "" // Only task t is ever alive.
	case e.Op == boltstate.OpSetTaskState:
		return map[string]harm{boltstate.TaskDead: unmanages, boltstate.TaskPending: starts, boltstate.TaskRunning: harmless}[e.State], e.AllocID
	}
	return harmsOfEdits[e.Op], e.AllocID
}

// harmOf goes by what a step is, and not by the effects that it declares.
func harmOf(s step.Step) (harm, string) {
	switch s := s.(type) {
	case step.Edit:
		return harmOfEdit(s.Edit)
	case step.Reserve, step.WriteResult, step.MakeAllocDir, step.Rebuild:
		// losses has what a rebuild leaves out.
		return harmless, ""
	case step.MountSecrets:
		return remounts, s.Mount.Dir.AllocID
	case step.RemoveCgroups:
		return dropsCgroup, s.Groups[0].AllocID
	case step.SetAside:
		return movesDir, s.Dir.AllocID
	case step.RemoveEmpty:
		return movesDir, s.Dir.AllocID
	case step.RemoveNamespace:
		return cutsNetwork, s.Namespace.AllocID
	case step.RemoveRules:
		return cutsNetwork, s.Rules.Owner
	case step.RemoveResult:
		return cutsNetwork, s.Result.Owner
	case step.Release:
		return cutsNetwork, s.Reservation.Owner
	case step.RemoveContainer:
		return signals, s.Container.AllocID
	case step.ResumeProcess:
		return harmless, s.Process.AllocID
	case step.EndStrays:
		return signals, s.AllocID
	case step.StopProcess:
		return signals, s.Process.AllocID
	case step.DeleteService:
		return unregisters, s.Registration.AllocID
	case step.Deregister:
		return unregisters, s.AllocID
	}
	return unlisted, ""
}

func (t *truth) forbids(h harm) bool {
	if h == starts || h == unmanages {
		return t.alive && (h == starts && !t.adopted || h == unmanages && !t.daemon)
	}
	forgets := h == prunes || h == stopsRecord
	return t.alive || t.fragile && h == remounts ||
		t.disconnected && (forgets || h == movesDir || h == unregisters) ||
		t.unfinished && (h == prunes || h == movesDir || h == unregisters) ||
		(t.unsentResult || t.poststop || t.csi) && (forgets || h == movesDir) ||
		t.loggedIn && forgets ||
		t.volume && h == movesDir ||
		t.awaited && (h == prunes || h == movesDir)
}

func TestNoSafeStepCrossesAProtection(t *testing.T) {
	seen := map[harm]int{}
	sources := append(slices.Sorted(maps.Keys(blindfolds)), "")
	for seed := range uint64(seeds) {
		// The truth stands whether or not a source shows it. A successor is known only to the servers.
		for _, unknown := range []string{"", sources[int(seed)%len(sources)]} {
			w := generate(seed)
			if unknown != "" {
				blindfolds[unknown](w.Node)
			}
			for _, p := range plan(w.Node) {
				h, id := harmOf(p.Step)
				if h == harmless || p.needs > 0 {
					continue
				}
				if seen[h]++; w.truths[id].forbids(h) {
					t.Fatalf("seed %d, unknown %q: %s would %q unattended, on %+v", seed, unknown, p.check, p, *w.truths[id])
				}
			}
		}
	}
	for h := prunes; h <= unregisters; h++ {
		if seen[h] < 20 {
			t.Errorf("only %d safe steps of harm %d were generated, which proves little", seen[h], h)
		}
	}
}

func TestACloneStartsNothingAndWritesNothingToTheCluster(t *testing.T) {
	for seed := range uint64(seeds / 4) {
		w := generate(seed)
		w.Cluster.OtherAgent = pick(w, node.OtherAgentAnswers, node.OtherAgentUnknown)
		for _, p := range plan(w.Node) {
			edit, _ := p.Step.(step.Edit)
			restores := edit.Edit.Op == boltstate.OpWriteAlloc || edit.Edit.Op == boltstate.OpSetTaskState
			if h, _ := harmOf(p.Step); restores || h == unregisters && edit.Edit.Op == "" || h.takesAway() && w.Cloned() {
				t.Fatalf("seed %d: %s would %q", seed, p.check, p)
			}
		}
	}
}

// losses gives each destructive thing that is planned, with the least that it takes to apply it.
func losses(n *node.Node) map[string]int {
	least := map[string]int{}
	for _, p := range plan(n) {
		var what []string
		if rebuild, ok := p.Step.(step.Rebuild); ok {
			for _, id := range rebuild.LeaveOut {
				what = append(what, "leave out "+id)
			}
		} else if h, _ := harmOf(p.Step); h.takesAway() && h != remounts {
			// A remount readies a task to run, which it may do unless a server says otherwise.
			what = []string{p.String()}
		}
		for _, loss := range what {
			if known, ok := least[loss]; !ok || p.needs < known {
				least[loss] = p.needs
			}
		}
	}
	return least
}

func TestAnUnknownSourceNeverAddsHarm(t *testing.T) {
	for name, blindfold := range blindfolds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(seeds) {
				known, blind := losses(generate(seed).Node), generate(seed)
				blindfold(blind.Node)
				for loss, needs := range losses(blind.Node) {
					if was, planned := known[loss]; !planned || needs < was {
						t.Fatalf("seed %d: %q takes %d; with the source known, planned is %t and it takes %d", seed, loss, needs, planned, was)
					}
				}
			}
		})
	}
}

func TestEveryPlannedStepSurvivesTheJournal(t *testing.T) {
	for seed := range uint64(seeds / 4) {
		for _, p := range plan(generate(seed).Node) {
			stored, err := json.Marshal(step.Entry{What: p.String(), Step: p.Step})
			var read step.Entry
			if err == nil {
				err = json.Unmarshal(stored, &read)
			}
			if err != nil || step.Key(read.Step) != step.Key(p.Step) || read.Step.String() != p.String() || !slices.Equal(read.Step.Effects(), p.Effects()) {
				t.Fatalf("seed %d: %s came back as %+v (%v)", seed, stored, read, err)
			}
		}
	}
}
