//go:build e2e

package processes

import (
	"slices"
	"strconv"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// sleepers waits until n of the identified processes have become sleep.
func sleepers(t *testing.T, h *machine.Host, n int) (found []node.Process) {
	t.Helper()
	Eventually(t, func() bool {
		facts := observe(t, h)
		Equal(t, facts.Sources.Processes, node.Reading{Status: node.ReadOK})
		found = slices.DeleteFunc(facts.Processes, func(p node.Process) bool { return p.Comm != "sleep" })
		return len(found) == n
	})
	return found
}

func TestRealProcesses(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	Sh(t, `D=/var/lib/nomad/alloc; mkdir -p $D/$A $D/$B; exec >/dev/null 2>&1
		NOMAD_ALLOC_ID=$A NOMAD_ALLOC_DIR=$D/$A/alloc sh -c 'trap "" TERM; env -i setsid sleep 999 & exec sleep 999' &
		cd $D/$B; sleep 999 &`)
	t.Chdir(h.AllocDir + "/" + IDB)
	byClue := map[node.Clue]node.Process{}
	for _, p := range sleepers(t, h, 3) {
		byClue[p.By] = p
	}
	task, child, shell := byClue[node.ByEnvironment], byClue[node.ByDescent], byClue[node.ByCwd]
	Equal(t, []string{task.AllocID, child.AllocID, shell.AllocID}, []string{IDA, IDA, IDB})
	Equal(t, len(observe(t, h).Processes), 3)

	threads, err := machine.ReadNames("/proc/self/task")
	Must(t, err)
	thread, err := strconv.Atoi(threads[1])
	Must(t, err)
	stored := observe(t, h, machine.Hint{AllocID: IDA, Processes: []machine.ProcessHint{{PID: task.PID}, {PID: thread}, {PID: 30000}}}).StoredPIDs
	Equal(t, []node.PIDState{stored[0].State, stored[1].State, stored[2].State}, []node.PIDState{node.PIDExpected, node.PIDGone, node.PIDGone})
	// The observer's thread ends with it. To any other observer it is a PID that kill would accept.
	onlooker, hint := Table{threads: map[int]*proc{}, listed: true}, machine.Hint{AllocID: IDA, Processes: []machine.ProcessHint{{PID: thread}}}
	onlooker.follow(h, IDA, hint.Processes[0])
	Equal(t, onlooker.storedPIDs([]machine.Hint{hint}, nil)[0].State, node.PIDOther)

	if Stop(t.Context(), h, shell) == nil {
		t.Error("a weakly identified process was accepted")
	}
	earlier := shell
	earlier.Strong, earlier.StartTicks = true, shell.StartTicks-1
	Must(t, Stop(t.Context(), h, earlier))

	Must(t, Stop(t.Context(), h, task)) // ignores TERM
	Must(t, Stop(t.Context(), h, task))
	Equal(t, observe(t, h).Processes, []node.Process{shell})
}

func TestRealIsolatedTaskIsFoundByItsRoot(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	Sh(t, `T=/var/lib/nomad/alloc/$A/web; mkdir -p $T/old; cp $(command -v busybox) $T/sleep; exec >/dev/null 2>&1
		unshare --mount sh -ec "mount --bind $T $T; cd $T; pivot_root . old; exec /sleep 999" &`)
	p := sleepers(t, h, 1)[0]
	Equal(t, []string{p.AllocID, p.Task, string(p.By)}, []string{IDA, "web", string(node.ByRoot)})
}
