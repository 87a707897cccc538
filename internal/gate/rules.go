package gate

import (
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// rule raises the approval that its acts need while one of its protections applies.
type rule struct {
	acts        step.Act
	protections node.Protection
	needs       level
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
	clears = forgets | unlists | step.LeavesOut | step.MovesDir | step.RemovesNetwork | step.RemovesContainer |
		step.RemovesCgroup | step.DropsServices | step.LogsOut

	lookAgain = "Scan again once that has changed."
)

// rules hold back what the permits allow.
var rules = []rule{
	{acts: unlists | step.Restores | step.OffersVolume | step.Evaluates | step.Retires, protections: node.MayBeClone, needs: never, advice: "See node.identity."},
	{acts: clears, protections: node.Alive | node.MayBeAlive, needs: never, advice: lookAgain},
	{acts: step.Remounts, protections: node.Alive | node.MayUseMounts, needs: never, advice: lookAgain},
	{acts: step.Restores, protections: node.LinkedTaskDir | node.UnseenDir, needs: never, advice: "Correct that and scan again, or have the allocation replaced."},
	{acts: ends, protections: node.Unread, needs: never, advice: lookAgain},
	{
		acts: forgets | unlists | ends | step.LeavesOut | step.MovesDir, protections: node.Disconnected, needs: never,
		advice: "Start the agent, then scan again.",
	},
	{acts: step.StopsStrayTask | step.EndsStrayHelper, protections: node.Disconnected, needs: never, advice: "Scan again once it has."},
	{acts: step.DropsRecords | step.LeavesOut | step.MovesDir | unlists, protections: node.Unfinished, needs: never, advice: "Scan again when a server can be reached."},
	{acts: step.MarksStopped | step.RemovesStray, protections: node.MayBeWanted, needs: never, advice: "Scan again when a server can be reached."},

	{
		acts: forgets | step.DropsReceipt, protections: node.UnsentResult, needs: never, reliesOnAgent: true,
		advice: "It is kept for that reason. If the servers have forgotten it, read its logs before the agent starts and deletes it.",
	},
	{acts: forgets, protections: node.UncollectedResult, needs: never, reliesOnAgent: true, advice: "Start the agent and let it report."},
	{acts: step.MarksStopped, protections: node.UndoneWork, needs: never, reliesOnAgent: true, advice: "Start the agent and let it stop the allocation."},
	{acts: forgets, protections: node.CSIMount, needs: never, reliesOnAgent: true, advice: "Start the agent and let it stop the allocation."},
	{acts: forgets, protections: node.PoststopOwed, needs: never, reliesOnAgent: true, advice: "Start the agent and let it finish."},
	{
		acts: step.DropsRecords | step.MovesDir, protections: node.AwaitedDisk, needs: never, reliesOnAgent: true,
		advice: "Start the agent and let it hand the disk over.",
	},
	{acts: step.LeavesOut, protections: node.UnsentResult | node.CSIMount | node.AwaitedDisk, needs: never, advice: "Keep what was salvaged of it."},
	{acts: step.RemovesNetwork, protections: node.NetworkInUse, needs: never, advice: lookAgain},
	{acts: step.RemovesNetwork, protections: node.PoststopNetwork, needs: never, reliesOnAgent: true, advice: "Scan again once it has finished."},
	{acts: step.Reconnects | step.WritesResult, protections: node.TaskOutside, needs: never, advice: "Have the allocation replaced."},
	{acts: forgets | step.LeavesOut, protections: node.ConsulToken, needs: never, reliesOnAgent: true, advice: "Start the agent and let it log the allocation out."},
	{acts: step.Evaluates, protections: node.MidUpdate, needs: never, advice: "Correct or revert the job."},
	{acts: step.NamesServers, protections: node.OtherCluster, needs: never, advice: "Its servers are not written to the agent's config."},

	// An executor takes its task with it, even one that cannot be seen.
	{acts: step.EndsHelper, protections: node.MayBeAlive, needs: named},

	{acts: step.EndsHelper, protections: node.Alive, needs: confirmed},
	{acts: step.Restores, protections: node.DirMayBeElsewhere, needs: confirmed},
	{acts: step.MovesDir, protections: node.ForeignMount, needs: confirmed},
	{acts: step.MovesDir, protections: node.Unrecorded, needs: confirmed},
	{acts: step.RemovesNetwork, protections: node.OtherRuntime | node.OtherClient, needs: confirmed},
	{acts: step.DeregistersFromConsul, protections: node.Untied, needs: confirmed},
	{acts: step.EmptiesDir, protections: node.DataMayReturn, needs: confirmed},
	{acts: step.EmptiesDir, protections: node.Alive | node.MayBeAlive | node.FinishedTask, needs: confirmed},
}

func (r rule) judge(n *node.Node, e step.Effect) (level, string) {
	if r.acts&e.Act == 0 {
		return unattended, ""
	}
	why := n.Protects(e.AllocID, r.protections)
	if why == "" {
		return unattended, ""
	}
	if a := n.Alloc(e.AllocID); r.reliesOnAgent && a != nil && a.Unrestorable() {
		return confirmed, why + ", but the agent cannot restore it as it is"
	}
	return r.needs, why
}
