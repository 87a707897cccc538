package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var dbDamaged = Check{
	ID:    "db.damaged",
	Title: "state.db is damaged",
	Finds: "A bad meta page, freelist or tree, a truncated or empty file, or a silent fall back by one transaction. " +
		"The agent panics, refuses to start or loses records. Checks that read state.db wait until it is rebuilt.",
	Fixes: "Safe if nothing is lost: copy every record into a new file. Otherwise needs confirming: salvage what the server " +
		"or the host confirms, and restore the rest from the server. The run keeps the original.",
	Symptom: "panic: invalid freelist page, or failed to create state database",
	run: func(n *evidence.Node, found func(Finding)) {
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
			f.Fix = repair.New("make a valid state.db, to be filled from the server", repair.Rebuild(nil)).SafeIf(true)
		case !n.State.Lossy():
			f.Message = "state.db is damaged, which can crash the agent, but every record is intact."
			f.Fix = repair.New("copy every record into a new file", repair.Rebuild(nil)).SafeIf(true)
		default:
			salvage(n, &f)
		}
		found(f)
	},
}

const maxDamageLines = 10

// salvage keeps a salvaged record only if its allocation is known to matter:
// freed pages also hold the allocations that the agent deleted.
func salvage(n *evidence.Node, f *Finding) {
	var keep, dropped []string
	intact := 0
	for _, local := range n.State.Allocs {
		a := n.Alloc(local.ID)
		switch {
		case len(local.Salvaged) == 0:
			intact++
		case a.Ours() && (a.Alive() == evidence.Yes || a.Server != nil && !a.Finished()):
			keep = append(keep, a.ID)
			f.Evidence = append(f.Evidence, fmt.Sprintf("recovered: %s of %s (%s)", text.Count(len(local.Salvaged), "record"), a.ID, local.Origin))
		default:
			dropped = append(dropped, a.ID)
		}
	}
	for _, loss := range n.State.Lost {
		f.Evidence = append(f.Evidence, describeLoss(loss))
	}
	for _, a := range n.Allocs() {
		if a.Server == nil || !a.Server.Wanted() {
			continue
		}
		if needsServerCopy(a) {
			f.Evidence = append(f.Evidence, "lost, and to be restored from the server: "+a.ID)
		}
		if a.Spec().RunsOnce() && a.Alive() != evidence.Yes && slices.Contains(keep, a.ID) {
			f.Evidence = append(f.Evidence, "may run again, if its result was in what is lost: "+a.ID)
		}
	}
	if len(dropped) > 0 {
		f.Evidence = append(f.Evidence, "found, but left out as neither the server nor the host needs them: "+strings.Join(dropped, ", "))
	}
	f.Message = fmt.Sprintf("state.db is damaged and records are lost. %s can still be reached, and %d more salvaged.",
		text.Count(intact, "allocation"), len(keep))
	f.Fix = repair.New("copy what can be saved into a new file, then restore the rest from the server", repair.Rebuild(keep))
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
	Title: "a record outside the allocations is bad",
	Finds: "A missing schema version, for which the agent deletes every task's records; a record that makes it exit or panic; " +
		"one that it cannot read; or check results that belong to no allocation.",
	Fixes:   "Safe where the right value is certain, or the record has no use. Removing node metadata or a host volume's record needs confirming.",
	Symptom: "error reading dynamic node metadata, or a panic while restoring checks or host volumes",
	needs:   evidence.State,
	run: func(n *evidence.Node, found func(Finding)) {
		for _, bad := range n.State.BadRecords {
			if bad.AllocID() == "" {
				found(badRecordFinding(n, bad))
			}
		}
		var owners []string
		strays := map[string][]boltstate.Edit{}
		for _, result := range n.State.CheckResults {
			if id := result.AllocID; n.State.Alloc(id) == nil {
				if strays[id] == nil {
					owners = append(owners, id)
				}
				strays[id] = append(strays[id], boltstate.Delete(result.Path()))
			}
		}
		for _, id := range owners {
			found(Finding{
				Severity: Notice, AllocID: id, Subject: "check_results", Evidence: []string{"state.db has no such allocation"},
				Message: "Nothing will ever remove " + text.Count(len(strays[id]), "stored check result") + " of this allocation.",
				Fix:     repair.New("delete the check results", repair.Edit(strays[id]...)).SafeIf(true),
			})
		}
	},
}

var consequences = map[boltstate.Effect]string{
	boltstate.EffectPanic:   "makes the agent panic at every start",
	boltstate.EffectExit:    "keeps the agent from starting",
	boltstate.EffectWipe:    "makes the agent delete every task's records",
	boltstate.EffectSkip:    "makes the agent log an error at every start",
	boltstate.EffectIgnored: "is ignored by the agent",
}

func badRecordFinding(n *evidence.Node, bad boltstate.BadRecord) Finding {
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
		f.Fix = repair.New(fmt.Sprintf("write schema version %d", schema), repair.Edit(boltstate.PutVersion(schema))).SafeIf(n.State.InferredSchema != 0)
	default:
		useless := bad.Path[0] == "check_results" || bad.Path[0] == "allocations"
		f.Fix = repair.New("delete the record", repair.Edit(boltstate.Delete(bad.Path))).SafeIf(useless)
	}
	return f
}

func describeRecord(bad boltstate.BadRecord) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", bad.Path, bad.Problem, bad.Detail), ": ")
}

// bloatBytes is the size below which compaction is not worth a rewrite.
const bloatBytes = 64 << 20

var dbBloated = Check{
	ID:    "db.bloated",
	Title: "state.db is mostly free space",
	Finds: "A file of 64 MiB or more that is mostly free pages. bbolt never gives them back, and they keep the secrets of deleted allocations.",
	Fixes: "Needs confirming: copy every record into a new file.",
	needs: evidence.State,
	run: func(n *evidence.Node, found func(Finding)) {
		if s := n.State; s.FileBytes >= bloatBytes && s.FreeBytes > s.UsedBytes {
			found(Finding{
				Severity: Notice, Subject: n.Layout.StateDB, Evidence: []string{text.Bytes(s.FreeBytes) + " is free"},
				Message: fmt.Sprintf("state.db takes %s for %s of records.", text.Bytes(s.FileBytes), text.Bytes(s.UsedBytes)),
				Fix:     repair.New("compact it", repair.Compact()),
			})
		}
	},
}
