package checks

import (
	"fmt"
	"iter"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

// reattached are the processes that an agent kills if their socket does not answer.
var reattached = map[host.Role]boltstate.PIDRole{
	host.RoleExecutor:     boltstate.PIDExecutor,
	host.RoleLogShipper:   boltstate.PIDLogmon,
	host.RoleDockerLogger: boltstate.PIDDockerLogger,
}

var allocStalePID = Check{
	ID:    "alloc.stale-pid",
	Title: "a stored PID may lead Nomad to kill another process",
	Finds: "The stored PID of an executor or log shipper that another process now has. Nomad before 1.9.4 kills that process " +
		"when it fails to reattach; with a later release it is a notice. Also, as a notice, the PIDs that a reboot has freed: " +
		"the start itself can give one to a new container before Nomad looks for it.",
	Fixes:   "Safe: replace the PID with one that no process can have. The task's handle stays.",
	Symptom: "an unrelated process is killed as the agent starts",
	needs:   evidence.State | evidence.Processes | evidence.Stopped,
	run: func(n *evidence.Node, found func(Finding)) {
		harmless := n.ClientVersion() != "" && !cluster.Before(n.ClientVersion(), "1.9.4")
		for _, a := range n.Allocs() {
			for p := range storedPIDs(a, host.PIDOther) {
				f := Finding{
					Severity: Warning, AllocID: a.ID, Subject: fmt.Sprint(p.PID),
					Message:  fmt.Sprintf("PID %d is now %s, which Nomad before 1.9.4 may kill.", p.PID, p.Comm),
					Evidence: []string{fmt.Sprintf("it is stored as the %s of task %s", reattached[p.Role], p.Task), "that process has no tie to the allocation"},
					Fix:      repair.New("forget the PID", forget(p)).SafeIf(true),
				}
				if harmless {
					f.Severity = Notice
				}
				found(f)
			}
		}
		if harmless {
			return
		}
		if freed := freedPIDs(n); len(freed) > 0 {
			found(Finding{
				Severity: Notice, Subject: "free PIDs", Evidence: []string{"no process has them now"},
				Message: text.Count(len(freed), "stored PID") + " could be reused during the start, and Nomad before 1.9.4 would kill the new holder.",
				Fix:     repair.New("forget the PIDs", forget(freed...)).SafeIf(true),
			})
		}
	},
}

// storedPIDs returns those in one state that an agent would try to reattach to.
func storedPIDs(a *evidence.Alloc, state host.PIDState) iter.Seq[host.StoredPID] {
	return func(yield func(host.StoredPID) bool) {
		for _, p := range a.StoredPIDs {
			if p.State == state && reattached[p.Role] != "" && !yield(p) {
				return
			}
		}
	}
}

// freedPIDs returns the vanished PIDs of tasks that should be running. Those of
// finished tasks are normal, and count only if every process has gone, as at a
// reboot, after which the kernel hands out the same numbers again. Short of a
// reboot, a task that cannot be seen keeps its handle as it is.
func freedPIDs(n *evidence.Node) []host.StoredPID {
	allocs := n.Allocs()
	var running []host.StoredPID
	all := make([]host.StoredPID, 0, 2*len(allocs))
	survivor := false
	for _, a := range allocs {
		survivor = survivor || slices.ContainsFunc(a.Processes, func(p host.Process) bool { return p.Strong && p.Role != host.RolePause && p.By != host.ByContainer })
		for p := range storedPIDs(a, host.PIDGone) {
			if all = append(all, p); !a.WillRestore() {
				continue
			}
			if t := a.Local.Task(p.Task); t != nil && t.State == boltstate.TaskRunning {
				running = append(running, p)
			}
		}
	}
	if len(running) > 0 && !survivor {
		return all
	}
	return slices.DeleteFunc(running, func(p host.StoredPID) bool { return n.Alloc(p.AllocID).BlindSpot() != "" })
}

func forget(pids ...host.StoredPID) repair.Steps {
	edits := make([]boltstate.Edit, len(pids))
	for i, p := range pids {
		edits[i] = boltstate.NeutralizePID(p.AllocID, p.Task, reattached[p.Role])
	}
	return repair.Edit(edits...)
}
