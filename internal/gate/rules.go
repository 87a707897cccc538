package gate

import (
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// rule gives the approval that its acts need while one of its protections applies.
type rule struct {
	acts        step.Act
	protections node.Protection
	needs       level
	// why is the reason for a rule with no protections, which always holds.
	why string
	// advice is what to do instead of an act that is never allowed.
	advice string
	// reliesOnAgent says that the act is refused so that the agent can deal with the allocation. If the agent cannot
	// restore it either, the operator decides.
	reliesOnAgent bool
}

const (
	// forgets are the acts after which the agent does not set an allocation up.
	forgets = step.DropsRecords | step.MarksStopped
	// unlists are the acts that take a service out of a catalog.
	unlists = step.Deregisters | step.DeregistersFromConsul
	// ends are the acts that signal a process.
	ends = step.EndsHelper | step.StopsTask
	// clears are the acts that are right only for an allocation with nothing alive.
	clears = forgets | unlists | step.LeavesOut | step.MovesDir | step.RemovesNetwork | step.RemovesContainer

	lookAgain = "Scan again once that has changed."
)

// rules is the whole policy. An act that no rule holds back is safe.
var rules = []rule{
	{acts: unlists | step.Restores | step.OffersVolume | step.Evaluates | step.Retires, protections: node.MayBeClone, needs: never, advice: "See node.identity."},
	{acts: clears, protections: node.Alive | node.MayBeAlive, needs: never, advice: lookAgain},
	{acts: step.Remounts | step.RemovesCgroup, protections: node.Alive | node.MayBeAlive, needs: never, advice: lookAgain},
	{acts: step.Restores, protections: node.LinkedTaskDir, needs: never, advice: "Correct that and scan again, or have the allocation replaced."},
	{acts: ends, protections: node.Unread, needs: never, advice: lookAgain},
	{
		acts: forgets | unlists | ends | step.LeavesOut | step.MovesDir, protections: node.Disconnected, needs: never,
		advice: "Start the agent, then scan again.",
	},
	{acts: step.DropsRecords | step.LeavesOut | step.MovesDir | unlists, protections: node.Unfinished, needs: never, advice: "Scan again when a server can be reached."},
	{acts: step.MarksStopped | step.RemovesStray, protections: node.MayBeWanted, needs: never, advice: "Scan again when a server can be reached."},

	{
		acts: forgets | step.DropsReceipt, protections: node.UnsentResult, needs: never, reliesOnAgent: true,
		advice: "It is kept for that reason. If the servers have forgotten it, read its logs before the agent starts and deletes it.",
	},
	{acts: forgets, protections: node.UncollectedResult, needs: never, reliesOnAgent: true, advice: "Start the agent and let it report."},
	{acts: forgets, protections: node.CSIMount, needs: never, reliesOnAgent: true, advice: "Start the agent and let it stop the allocation."},
	{acts: forgets, protections: node.PoststopOwed, needs: never, reliesOnAgent: true, advice: "Start the agent and let it finish."},
	{
		acts: step.DropsRecords | step.MovesDir, protections: node.AwaitedDisk, needs: never, reliesOnAgent: true,
		advice: "Start the agent and let it hand the disk over.",
	},
	{acts: step.LeavesOut, protections: node.UnsentResult | node.CSIMount | node.AwaitedDisk, needs: never, advice: "Keep what was salvaged of it."},
	{acts: step.Evaluates, protections: node.MidUpdate, needs: never, advice: "Correct or revert the job."},
	{acts: step.NamesServers, protections: node.OtherCluster, needs: never, advice: "Its servers are not written to the agent's config."},

	{acts: step.StopsTask, needs: named, why: "it stops a running task"},
	// An executor takes its task with it, even one that cannot be seen.
	{acts: step.EndsHelper, protections: node.MayBeAlive, needs: named},

	{acts: step.EndsHelper, protections: node.Alive, needs: confirmed},
	{acts: step.MovesDir, protections: node.ForeignMount, needs: confirmed},
	{acts: step.MovesDir, protections: node.Unrecorded, needs: confirmed},
	{acts: step.RemovesNetwork, protections: node.OtherRuntime, needs: confirmed},
	{acts: step.DeregistersFromConsul, protections: node.Untied, needs: confirmed},
	{acts: step.ReleasesUnowned, protections: node.HiddenNamespaces, needs: confirmed},
	{acts: step.ReleasesShared, needs: confirmed, why: "another runtime may share this network, and be using the address"},
	{acts: step.RemovesStray, needs: confirmed, why: "it cannot be put back, and Nomad itself would leave it"},
	{acts: step.InterruptsNetwork, needs: confirmed, why: "its traffic pauses while the interface is replaced"},
	{acts: step.Reruns, needs: confirmed, why: "a task could repeat work that must be done only once"},
	{acts: step.Duplicates, needs: confirmed, why: "a task could be started beside a copy of itself"},
	{acts: step.Endangers, needs: confirmed, why: "the agent may kill a live task, or leave it unmanaged"},
	{acts: step.AdoptsUntested, needs: confirmed, why: "its job uses a feature with which a rescue of a live task has not been tested"},
	{acts: step.GuessesVolume, needs: confirmed, why: "the plugin that made the volume is unknown, so the agent will not run it after a reboot"},
	{acts: step.EmptiesDir, protections: node.DataMayReturn, needs: confirmed},
	{acts: step.EmptiesDir, protections: node.Alive | node.MayBeAlive | node.FinishedTask, needs: confirmed},
	{acts: step.ResetsOwners, needs: confirmed, why: "the agent resets an owner or a mode that was changed"},
	{acts: step.DeletesOwnSecrets, needs: confirmed, why: "it deletes files of the secrets folder that Nomad would not write again"},
	{acts: step.DropsBadAlloc, needs: confirmed, why: "the agent does not manage the allocation until its record is restored"},
	{acts: step.DropsNodeRecord, needs: confirmed, why: "the agent cannot make the record again as it was"},
	{acts: step.GuessesSchema, needs: confirmed, why: "the file does not show which schema it has"},
	{acts: step.Salvages, needs: confirmed, why: "the new file may lack records, or have out-of-date ones"},
	{acts: step.Compacts, needs: confirmed, why: "it rewrites a file that is not damaged"},
	{acts: step.AddsConfig, needs: confirmed, why: "it adds a file to the agent's config"},
	{acts: step.Retires, needs: confirmed, why: "it changes what runs on other nodes"},
}
