package gate

import (
	"iter"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// permit allows its acts, with some approval, where the facts show what it asks for.
type permit struct {
	acts step.Act
	// given is nil if it asks for nothing.
	given *proof
	needs level
	// why is the reason why it needs more than no approval.
	why string
}

// onHost are the acts on what an allocation has on the host or in a catalog.
const onHost = step.MovesDir | step.RemovesNetwork | step.RemovesContainer | step.RemovesCgroup | step.EndsHelper | unlists

// permits are all that may be done. The first one that holds for an act decides, and an act for which none does is refused.
var permits = []permit{
	{acts: step.DropsRecords | step.LeavesOut | step.MarksStopped | step.DropsReceipt | step.EmptiesDir, given: recorded},
	{acts: onHost, given: ours},
	{acts: step.Restores | step.Evaluates, given: knownToServers},
	{acts: step.Reserves | step.Reconnects | step.Remounts, given: toBeRestored},
	{acts: step.MakesDir, given: dirGone},
	{acts: step.Releases, given: addressFree},

	{acts: step.StoresDead, given: taskOver},
	{acts: step.StoresDead, given: knownToServers, needs: confirmed, why: "a task that may be alive is stored as dead, and the agent will not manage it"},
	{acts: step.StoresPending, given: taskStartsOnce},
	{acts: step.StoresPending, given: knownToServers, needs: confirmed, why: mayDuplicate},
	{acts: step.MayBuildDir, given: nothingToRebuild},
	{acts: step.KeepsFiles, given: taskDirThere},
	{acts: step.Attaches, given: seenOnHost},
	{acts: step.ForgetsPID, given: pidIsStale},
	{acts: step.RecordsNetwork, given: hasAddress},
	{acts: step.DropsServices, given: servicesGone},
	{acts: step.DefersServices, given: servicesReturn},
	{acts: step.DropsSpare, given: recordIsSpare},

	{acts: step.MendsFile, given: nothingLost},
	{acts: step.OffersVolume, given: nodeKnown},
	{acts: step.StoresMeta, given: metaLost},
	{acts: step.DropsNodeRecord, given: tokenIsSpent},
	{acts: step.RemovesServersFile, given: hasDiscovery},
	// These store only what the servers have just said.
	{acts: step.StoresToken | step.NamesServers},

	{acts: step.StopsTask, given: ours, needs: named, why: "it stops a running task"},
	{acts: step.StopsStrayTask, given: nothingOwns, needs: named, why: "it stops a task that is running, though Nomad does not manage it"},
	{acts: step.EndsStrayHelper, given: nothingOwns, needs: confirmed, why: "a helper that is ended cannot be put back"},
	{acts: step.RemovesStray, given: ours, needs: confirmed, why: "it cannot be put back, and Nomad itself would leave it"},
	{acts: step.DropsBadAlloc, given: recordIsBad, needs: confirmed, why: "the agent does not manage the allocation until its record is restored"},
	{acts: step.ReleasesShared, given: addressFree, needs: confirmed, why: "another runtime may share this network, and be using the address"},
	{acts: step.Resumes, given: isSuspended, needs: confirmed, why: "someone may have suspended it on purpose"},
	{acts: step.WritesResult, given: toBeRestored, needs: confirmed, why: "the result is put together from the network as it is now, and may lack what a plugin had added"},
	{acts: step.InterruptsNetwork, needs: confirmed, why: "its traffic pauses while the interface is replaced"},
	{acts: step.LogsOut, given: recorded, needs: confirmed, why: "its Consul tokens are revoked"},
	{acts: step.FailsLogin, needs: confirmed, why: "the agent fails the allocation if it cannot log in to Consul"},
	{acts: step.Reruns, needs: confirmed, why: "a task could repeat work that must be done only once"},
	{acts: step.Duplicates, needs: confirmed, why: mayDuplicate},
	{acts: step.Endangers, needs: confirmed, why: "the agent may kill a live task, or leave it unmanaged"},
	{acts: step.AdoptsUntested, needs: confirmed, why: "its job uses a feature whose needs at a restore are not known"},
	{acts: step.GuessesVolume, needs: confirmed, why: "the plugin that made the volume is unknown, so the agent will not run it after a reboot"},
	{acts: step.Refetches, needs: confirmed, why: "the task fails if the artifact's source is gone"},
	{acts: step.DeletesOwnSecrets, needs: confirmed, why: "it deletes files of the secrets folder that Nomad would not write again"},
	{acts: step.DropsNodeRecord, needs: confirmed, why: "the agent cannot make the record again as it was"},
	{acts: step.GuessesValue, needs: confirmed, why: "the file does not show the right value for certain"},
	{acts: step.Salvages, needs: confirmed, why: "the new file may lack records, or have out-of-date ones"},
	{acts: step.Compacts, needs: confirmed, why: "it rewrites a file that is not damaged"},
	{acts: step.AddsConfig, needs: confirmed, why: "it adds a file to the agent's config"},
	{acts: step.MakesEligible, given: drainedItself, needs: confirmed, why: "the servers keep no record if somebody has since asked for the node to stay ineligible"},
	{acts: step.Retires, needs: confirmed, why: "it changes what runs on other nodes"},
}

const (
	mayDuplicate = "a task could be started beside a copy of itself"
	noPermit     = "no rule allows one of its steps, which is a fault in statedoctor"
)

// seekPermits notes the approval that each act of each step needs.
func (v *verdict) seekPermits(n *node.Node, f *Fix) {
	if len(f.steps) == 0 {
		v.note(never, "the fix has no steps, which is a fault in statedoctor", "")
	}
	for _, s := range f.steps {
		effects := s.Effects()
		if len(effects) == 0 {
			v.note(never, noPermit, "")
		}
		edit, _ := s.(step.Edit)
		for _, e := range effects {
			if e.Act == 0 {
				v.note(never, noPermit, "")
			}
			for act := range bits(e.Act) {
				v.note(permitFor(act, claim{n: n, a: n.Alloc(e.AllocID), step: s, edit: edit.Edit, fix: f}))
			}
		}
	}
}

func permitFor(act step.Act, c claim) (needs level, why, advice string) {
	why = noPermit
	for _, p := range permits {
		switch {
		case p.acts&act == 0:
		case p.given == nil || p.given.holds(c):
			return p.needs, p.why, ""
		default:
			why, advice = "nothing shows that "+p.given.that, lookAgain
		}
	}
	return never, why, advice
}

// permitRestart is the permit of a fix that has no steps. Whether the unit can be stopped safely is judged as it is about to be.
func permitRestart(n *node.Node) (needs level, why, advice string) {
	if !n.AgentRuns() {
		return never, "nothing shows that the agent is running", lookAgain
	}
	if why := n.StopWouldHang(); why != "" {
		return never, "a restart would hang: " + why, ""
	}
	return confirmed, "the agent is away for a few seconds, while its tasks keep running", ""
}

// bits yields each member of a set by itself.
func bits[S ~uint | ~uint64](set S) iter.Seq[S] {
	return func(yield func(S) bool) {
		for rest := set; rest != 0; rest &= rest - 1 {
			if !yield(rest & -rest) {
				return
			}
		}
	}
}
