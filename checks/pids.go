package checks

import (
	"fmt"
	"iter"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var allocStalePID = Check{
	ID:    "alloc.stale-pid",
	Title: "a stored PID may lead Nomad to kill another process",
	Finds: "state.db has the PID of an executor, a log shipper, or a driver or device plugin, and another process now has that " +
		"PID. Nomad before " + node.SparesReusedPID.String() + " kills that process when it fails to reattach. With a later release this is only " +
		"a notice. Stored PIDs that are free after a reboot are a notice too, because a new container can be given one during " +
		"the start, before Nomad looks for it.",
	Fixes:   "The stored PID is replaced with one that no process can have, and the rest of the task's handle is kept. This is safe.",
	Symptom: "an unrelated process is killed as the agent starts",
	needs:   node.State | node.Processes | node.Stopped,
	start:   atStart{from: Notice, harm: pidHarm},
	run: func(n *node.Node, found func(Finding)) {
		harmless := node.SparesReusedPID.In(n.ClientVersion()) == node.Yes
		reused := pluginPIDs(n, node.PIDOther)
		for _, a := range n.Allocs() {
			reused = slices.AppendSeq(reused, storedPIDs(a, node.PIDOther))
		}
		for _, p := range reused {
			f := Finding{
				Severity: Warning, AllocID: p.AllocID, Subject: fmt.Sprint(p.PID),
				Message:  fmt.Sprintf("PID %d is now %s, which Nomad before %s may kill.", p.PID, p.Comm, node.SparesReusedPID.Since()),
				Evidence: []string{fmt.Sprintf("it is stored as the %s of task %s", p.Reattached(), p.Task), "that process does not belong to the allocation"},
				Fix:      gate.Propose("forget the PID", forget(p)),
			}
			if p.AllocID == "" {
				f.Evidence = []string{fmt.Sprintf("it is stored as the %s %s", p.Reattached(), p.Task), "that process does not have the plugin's socket"}
			}
			if harmless {
				f.Severity = Notice
			}
			found(f)
		}
		if harmless {
			return
		}
		if freed := freedPIDs(n); len(freed) > 0 {
			found(Finding{
				Severity: Notice, Subject: "free PIDs", Evidence: []string{"no process has them now"},
				Message: text.Count(len(freed), "stored PID") + " could be reused during the start, and Nomad before " + node.SparesReusedPID.Since() + " would kill the processes that get them.",
				Fix:     gate.Propose("clear the stored PIDs", forget(freed...)),
			})
		}
	},
}

// storedPIDs returns those in one state that an agent would try to reattach to.
func storedPIDs(a *node.Alloc, state node.PIDState) iter.Seq[node.StoredPID] {
	return func(yield func(node.StoredPID) bool) {
		for _, p := range a.StoredPIDs {
			if p.State == state && p.Reattached() != "" && !yield(p) {
				return
			}
		}
	}
}

// pluginPIDs is storedPIDs for the agent's own plugins.
func pluginPIDs(n *node.Node, state node.PIDState) (pids []node.StoredPID) {
	for _, p := range n.Host.StoredPIDs {
		if p.AllocID == "" && p.State == state {
			pids = append(pids, p)
		}
	}
	return pids
}

// freedPIDs returns the stored PIDs that no process has now, of tasks that should be running. If every process has gone,
// as at a reboot, it returns those of finished tasks and of the agent's plugins too, since the kernel will hand out the
// same numbers again. Short of a reboot, it leaves out a task that could be running unseen.
func freedPIDs(n *node.Node) []node.StoredPID {
	allocs := n.Allocs()
	var running []node.StoredPID
	all := make([]node.StoredPID, 0, 2*len(allocs))
	survivor := false
	for _, a := range allocs {
		survivor = survivor || slices.ContainsFunc(a.Processes, func(p node.Process) bool { return p.Strong && p.Role != node.RolePause })
		for p := range storedPIDs(a, node.PIDGone) {
			if all = append(all, p); !a.WillRestore() {
				continue
			}
			if t := a.Local.Task(p.Task); t != nil && t.State == boltstate.TaskRunning {
				running = append(running, p)
			}
		}
	}
	if len(running) > 0 && !survivor {
		return append(all, pluginPIDs(n, node.PIDGone)...)
	}
	return slices.DeleteFunc(running, func(p node.StoredPID) bool { return n.Alloc(p.AllocID).BlindSpot() != "" })
}

func forget(pids ...node.StoredPID) step.List {
	edits := make([]boltstate.Edit, len(pids))
	for i, p := range pids {
		edits[i] = boltstate.NeutralizeIfStill(p.AllocID, p.Task, p.Reattached(), p.PID)
	}
	return step.Edits(edits...)
}

// crowdedPIDs is how many early PIDs make it likely that one is in use again after a boot.
const crowdedPIDs = 20

// pidHarm is for an agent that kills whatever has a stored PID. After a reboot that can
// be any task's new executor, or the agent itself, if the tasks started early in the last boot.
func pidHarm(st Start, f Finding, _ *node.Alloc) Effect {
	if !st.Reboot || f.AllocID != "" || st.EarlyPIDs == 0 {
		return Effect{}
	}
	v := Effect{Why: "the agent may kill a new process that has a PID from before the reboot"}
	if st.EarlyPIDs >= crowdedPIDs {
		v.Harm, v.Why = MayFail, "the agent is likely to kill some new process, or itself, since many PIDs from before the reboot will be in use again"
	}
	return v
}
