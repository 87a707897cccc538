package checks

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var dbDamaged = Check{
	ID:    "db.damaged",
	Title: "state.db is damaged",
	Finds: "The file has a bad meta page, freelist or tree, is truncated or empty, or has silently lost its last transaction. " +
		"The agent then panics, refuses to start or loses records. The other checks of state.db run once the file has been " +
		"rebuilt. A file with none of Nomad's records is refused as another program's. A lost write that leaves a well-formed " +
		"page is not found here, but by db.bad-record, alloc.corrupt or alloc.missing.",
	Fixes: "Every readable record is copied into a new file, and the damaged file is kept. This is safe if no record is lost. " +
		"Otherwise it needs confirming: every allocation that is not proved to be over is salvaged, and lost records are " +
		"fetched from the servers. What a lost last transaction changed is not salvaged. A page that bbolt has leaked looks " +
		"like a loss, and so needs confirming too. A state.db that is a mount point, or has a second hard link, is not " +
		"replaced.",
	Symptom: "panic: invalid freelist page, or failed to create state database",
	start:   atStart{from: Notice, stopsAgent: ofWholeNode, harm: onError(MayFail, "state.db is damaged, so the agent may crash or lose track of it")},
	run: func(n *node.Node, found func(Finding)) {
		damage := n.State.Damage
		if len(damage) == 0 {
			return
		}
		f := Finding{Severity: Error, Subject: n.Layout.StateDB}
		for _, d := range damage[:min(len(damage), maxDamageLines)] {
			f.Evidence = append(f.Evidence, d.Text)
		}
		if more := len(damage) - maxDamageLines; more > 0 {
			f.Evidence = append(f.Evidence, "and "+text.Count(more, "more fault"))
		}
		switch {
		case damage[0].Kind == boltstate.DamageEmpty:
			// Whatever it held is gone already, and a new file destroys nothing.
			f.Message = "state.db is empty, so the agent would lose track of every task."
			f.Fix = gate.Propose("make a valid state.db, to be filled from the server", step.List{step.Rebuild{Damaged: true}})
		case !n.State.Lossy():
			f.Message = "state.db is damaged, which can crash the agent, but every record is intact."
			f.Fix = gate.Propose("copy every record into a new file", step.List{step.Rebuild{Damaged: true}})
		default:
			salvage(n, &f)
		}
		found(f)
	},
}

const maxDamageLines = 10

// salvage proposes a rebuild of a file that has lost records. Freed pages also hold the allocations that the agent
// has deleted, so one that is proved to be over is left out. Any other is kept.
func salvage(n *node.Node, f *Finding) {
	rebuild := step.Rebuild{Damaged: true, Lossy: true}
	var unproved []string
	intact := 0
	for _, local := range n.State.Allocs {
		switch a := n.Alloc(local.ID); {
		case len(local.Salvaged) == 0:
			intact++
		case gate.MayLeaveOut(n, a.ID):
			rebuild.LeaveOut = append(rebuild.LeaveOut, a.ID)
		default:
			rebuild.Keep = append(rebuild.Keep, a.ID)
			f.Evidence = append(f.Evidence, fmt.Sprintf("recovered: %s of %s (%s)", text.Count(len(local.Salvaged), "record"), a.ID, local.Origin))
			if a.Alive() != node.Yes && a.Server == nil && !a.Gone {
				unproved = append(unproved, a.ID)
			}
			if a.Spec().RunsOnce() && a.Alive() != node.Yes && a.WillRestore() {
				f.Evidence = append(f.Evidence, "may run again, if its result was in what is lost: "+a.ID)
			}
		}
	}
	for _, loss := range n.State.Lost {
		f.Evidence = append(f.Evidence, describeLoss(loss))
	}
	for _, a := range n.Allocs() {
		if a.Server != nil && a.Server.Wanted() && a.NeedsServerCopy() {
			f.Evidence = append(f.Evidence, "lost, and to be restored from the server: "+a.ID)
		}
	}
	if len(unproved) > 0 {
		f.Evidence = append(f.Evidence, "kept since no server could say whether they are over; with a server, those that are would be left out: "+strings.Join(unproved, ", "))
	}
	if len(rebuild.LeaveOut) > 0 {
		f.Evidence = append(f.Evidence, "found, but left out as neither the server nor the host needs them: "+strings.Join(rebuild.LeaveOut, ", "))
	}
	f.Message = fmt.Sprintf("state.db is damaged and records are lost. %s can still be reached, and %d more salvaged.",
		text.Count(intact, "allocation"), len(rebuild.Keep))
	f.Fix = gate.Propose("copy what can be saved into a new file, then restore the rest from the server", step.List{rebuild})
}

func describeLoss(loss boltstate.Loss) string {
	where := cmp.Or(loss.Bucket.String(), "the top level")
	if loss.From == "" && loss.To == "" {
		return "lost, unless recovered: all of " + where
	}
	return fmt.Sprintf("lost, unless recovered: keys of %s from %s up to %s", where, cmp.Or(loss.From, "the first"), cmp.Or(loss.To, "the last"))
}

var dbBadRecord = Check{
	ID:    "db.bad-record",
	Title: "one of the agent's own records in state.db is bad",
	Finds: "The schema version is missing, which makes the agent delete every task's records. A record of the node makes the " +
		"agent exit or panic, or cannot be read. A bucket or key has a name that no agent writes there, as after a lost write; " +
		"other unknown names are left, since a later release may add some. Or a stored result of a Nomad check belongs to no " +
		"check that the job has now, or will have once the agent has started with another release or other node settings. " +
		"Before Nomad " + node.DropsStaleResults.Since() + " the job's next in-place update then panics the agent.",
	Fixes: "The record is rewritten or removed. This is safe if the right value is certain, or nothing uses the record. " +
		"Removing node metadata or a host volume's record needs confirming. If a check's ID depends on something that only the " +
		"starting agent knows, such as most attributes, its result is deleted at each start, unless check_restart or an open " +
		"deployment would act on its absence. If the ID of such a kept result does change, a scan beside the agent warns of the " +
		"panic.",
	Symptom: "error reading dynamic node metadata, or a panic in checksHook or while restoring host volumes",
	needs:   node.State,
	settled: jobSettled,
	start:   atStart{from: Warning, stopsAgent: ofWholeNode, harm: onError(Lost, "a bad record in state.db keeps the agent from starting, or from keeping its tasks")},
	run: func(n *node.Node, found func(Finding)) {
		for _, bad := range n.State.BadRecords {
			if bad.AllocID() == "" {
				found(badRecordFinding(n, bad))
			}
		}
		ownerlessResults(n, found)
		eachAlloc(staleResults)(n, found)
	},
}

var consequences = map[boltstate.Effect]string{
	boltstate.EffectPanic:   "makes the agent panic at every start",
	boltstate.EffectExit:    "keeps the agent from starting",
	boltstate.EffectWipe:    "makes the agent delete every task's records",
	boltstate.EffectSkip:    "makes the agent log an error at every start",
	boltstate.EffectIgnored: "is ignored by the agent",
}

func badRecordFinding(n *node.Node, bad boltstate.BadRecord) Finding {
	f := Finding{
		Severity: Error, Subject: bad.Path.String(), Evidence: []string{describeRecord(bad)},
		Message: "The bad record " + bad.Path.String() + " " + consequences[bad.Effect] + ".",
	}
	if bad.Effect == boltstate.EffectIgnored || bad.Effect == boltstate.EffectSkip {
		f.Severity = Warning
	}
	switch bad.Problem {
	case boltstate.ProblemNoVersion, boltstate.ProblemBadVersion:
		// Every release that knows schema 3 upgrades 2 by itself, so 2 is the guess that cannot lock one out.
		schema := cmp.Or(n.State.InferredSchema, 2)
		f.Message = "The schema version is lost, which " + consequences[bad.Effect] + "."
		var risks step.Act
		if n.State.InferredSchema == 0 {
			risks = step.GuessesValue
		}
		f.Fix = gate.Propose(fmt.Sprintf("write schema version %d", schema), step.RiskyEdits(risks, boltstate.PutVersion(schema)))
	default:
		f.Fix = gate.Propose("delete the record", step.Edits(boltstate.Delete(bad.Path)))
	}
	return f
}

// bloatBytes is the size below which compaction is not worth a rewrite.
const bloatBytes = 64 << 20

var dbBloated = Check{
	ID:    "db.bloated",
	Title: "state.db is mostly free space",
	Finds: "The file is 64 MiB or more, and most of it is free pages. bbolt never shrinks a file, and the free pages still hold " +
		"the secrets of deleted allocations.",
	Fixes: "Every record is copied into a new, smaller file. This needs confirming.",
	needs: node.State,
	run: func(n *node.Node, found func(Finding)) {
		if s := n.State; s.FileBytes >= bloatBytes && s.FreeBytes > s.UsedBytes {
			found(Finding{
				Severity: Notice, Subject: n.Layout.StateDB, Evidence: []string{text.Bytes(s.FreeBytes) + " is free"},
				Message: fmt.Sprintf("state.db takes %s for %s of records.", text.Bytes(s.FileBytes), text.Bytes(s.UsedBytes)),
				Fix:     gate.Propose("compact it", step.List{step.Rebuild{}}),
			})
		}
	},
}
