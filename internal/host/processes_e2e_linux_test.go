//go:build e2e

package host

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

// sleepers waits until n of the identified processes have become sleep.
func sleepers(t *testing.T, h *Host, n int) (found []Process) {
	t.Helper()
	eventually(t, func() bool {
		found = slices.DeleteFunc(observe(t, h).Processes, func(p Process) bool { return p.Comm != "sleep" })
		return len(found) == n
	})
	return found
}

func TestRealProcesses(t *testing.T) {
	h := sealed(t)
	if h == nil {
		return
	}
	sh(t, `D=/var/lib/nomad/alloc; mkdir -p $D/$A $D/$B; exec >/dev/null 2>&1
		NOMAD_ALLOC_ID=$A NOMAD_ALLOC_DIR=$D/$A/alloc sh -c 'trap "" TERM; env -i setsid sleep 999 & exec sleep 999' &
		cd $D/$B; sleep 999 &`)
	t.Chdir(h.AllocDir + "/" + idB)
	byClue := map[Clue]Process{}
	for _, p := range sleepers(t, h, 3) {
		byClue[p.By] = p
	}
	task, child, shell := byClue[ByEnvironment], byClue[ByDescent], byClue[ByCwd]
	equal(t, []string{task.AllocID, child.AllocID, shell.AllocID}, []string{idA, idA, idB})
	equal(t, len(observe(t, h).Processes), 3)

	threads, err := readNames("/proc/self/task")
	must(t, err)
	thread, err := strconv.Atoi(threads[1])
	must(t, err)
	stored := observe(t, h, Hint{AllocID: idA, Processes: []ProcessHint{{PID: task.PID}, {PID: thread}, {PID: 30000}}}).StoredPIDs
	equal(t, []PIDState{stored[0].State, stored[1].State, stored[2].State}, []PIDState{PIDExpected, PIDGone, PIDGone})
	// The observer's thread ends with it. To any other observer it is a PID that kill would accept.
	onlooker, hint := processTable{strays: map[int]*proc{}, listed: true}, Hint{AllocID: idA, Processes: []ProcessHint{{PID: thread}}}
	onlooker.follow(h, idA, hint.Processes[0])
	equal(t, onlooker.storedPIDs([]Hint{hint}, nil)[0].State, PIDOther)

	if h.StopProcess(t.Context(), shell) == nil {
		t.Error("a weakly identified process was accepted")
	}
	earlier := shell
	earlier.Strong, earlier.StartTicks = true, shell.StartTicks-1
	must(t, h.StopProcess(t.Context(), earlier))

	must(t, h.StopProcess(t.Context(), task)) // ignores TERM
	must(t, h.StopProcess(t.Context(), task))
	equal(t, observe(t, h).Processes, []Process{shell})
}

func TestRealIsolatedTaskIsFoundByItsRoot(t *testing.T) {
	h := sealed(t)
	if h == nil {
		return
	}
	sh(t, `T=/var/lib/nomad/alloc/$A/web; mkdir -p $T/old; cp $(command -v busybox) $T/sleep; exec >/dev/null 2>&1
		unshare --mount sh -ec "mount --bind $T $T; cd $T; pivot_root . old; exec /sleep 999" &`)
	p := sleepers(t, h, 1)[0]
	equal(t, []string{p.AllocID, p.Task, string(p.By)}, []string{idA, "web", string(ByRoot)})
}

func TestRealNamespaces(t *testing.T) {
	h := sealed(t)
	if h == nil {
		return
	}
	sh(t, `ip netns add $A; touch /run/netns/$B; exec >/dev/null 2>&1; nsenter --net=/run/netns/$A sleep 999 &`)
	occupant := sleepers(t, h, 1)[0]
	equal(t, occupant.By, ByNamespace)
	spaces := observe(t, h).Namespaces
	equal(t, spaces, []Namespace{
		{AllocID: idA, Path: "/var/run/netns/" + idA, Mounted: true, Occupants: 1},
		{AllocID: idB, Path: "/var/run/netns/" + idB},
	})
	wantError(t, h.RemoveNamespace(spaces[0]), ErrChanged)

	must(t, syscall.Kill(occupant.PID, syscall.SIGKILL))
	sleepers(t, h, 0)
	for _, ns := range slices.Concat(spaces, spaces) {
		must(t, h.RemoveNamespace(ns))
	}
	equal(t, observe(t, h).Namespaces, nil)
}

// Nomad's executors hold namespaces open, which keeps them in being after an unmount.
func TestRealNamespaceThatIsHeldOpen(t *testing.T) {
	h := sealed(t)
	if h == nil {
		return
	}
	sh(t, `ip netns add $A; ip link add outer type veth peer name eth0 netns $A; ip -n $A address add 192.0.2.2/24 dev eth0
		ip -n $A link add other type bridge; ip -n $A address add 192.0.2.3/24 dev other`)
	held, err := os.Open("/run/netns/" + idA)
	must(t, err)
	defer held.Close()

	must(t, h.RemoveNamespace(observe(t, h).Namespaces[0]))
	equal(t, observe(t, h).Namespaces, nil)
	left, err := readInterfaces(int(held.Fd()))
	must(t, err)
	equal(t, left, []Interface{{Name: "other"}})
}

func TestRealHostWithoutRoot(t *testing.T) {
	for _, options := range []string{"hidepid=0", "hidepid=2"} {
		t.Run(options, func(t *testing.T) {
			h := sealed(t)
			if h == nil {
				return
			}
			sh(t, "ip netns add $A; mount -o remount,"+options+" /proc")
			const nobody = 65534
			must(t, syscall.Setgroups(nil))
			must(t, syscall.Setgid(nobody))
			must(t, syscall.Setuid(nobody))
			s := h.Observe(t.Context(), nil).Sources
			for _, source := range []Source{s.Processes, s.Namespaces, s.Firewall} {
				if source.Status != Failed || source.Help != "run as root" {
					t.Errorf("as user %d: %+v", os.Getuid(), source)
				}
			}
			equal(t, []Status{s.CNI.Status, s.Directories.Status, s.Mounts.Status}, []Status{OK, OK, OK})
		})
	}
}
