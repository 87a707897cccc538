package processes

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Runtime is what the processes show of Docker.
type Runtime struct {
	// Engine says that there is a dockerd process.
	Engine bool
	// Idle says that it is certain that there is none, nor a shim that keeps a container alive without it.
	Idle bool
}

// FindRuntime is much cheaper than Read, and needs nothing of the client's directories.
func FindRuntime(h *machine.Host) Runtime {
	procs, listed, _ := scan(h, func(p *proc) {
		var args []string
		if p.isContainerdShim() {
			args = p.args()
		}
		p.runtime = p.isRuntime(args)
	})
	return Runtime{
		Engine: slices.ContainsFunc(procs, func(p *proc) bool { return strings.HasPrefix(p.comm, "dockerd") }),
		Idle:   listed && !slices.ContainsFunc(procs, func(p *proc) bool { return p.runtime }),
	}
}

// NetNamespaces is Table.NetNamespaces, and much cheaper than Read. With an error there may be more.
func NetNamespaces(h *machine.Host) (map[string][]string, error) {
	procs, _, err := scan(h, noteNetNS)
	return Table{procs: procs, self: os.Getpid()}.NetNamespaces(), err
}

func noteNetNS(p *proc) { p.netns = p.link("ns/net") }

// Occupants returns one process of each network namespace that has any, by the namespace's identity.
// With an error there may be more.
func Occupants(h *machine.Host) (map[string]node.Process, error) {
	procs, _, err := scan(h, noteNetNS)
	found := map[string]node.Process{}
	for _, p := range slices.Backward(procs) {
		// A thread of this process may be visiting a namespace.
		if p.pid != os.Getpid() {
			found[p.netns] = node.Process{PID: p.pid, Comm: p.comm}
		}
	}
	return found, err
}

// started is when a process started, to within a second. It dates events, and
// must not be used to identify a process: the wall clock can jump.
func (p *proc) started(h *machine.Host) (time.Time, error) {
	proc, err := procfs.NewFS(h.Path("/proc"))
	if err != nil {
		return time.Time{}, err
	}
	system, err := proc.Stat()
	if err != nil {
		return time.Time{}, err
	}
	// The kernel reports in this unit on every architecture, whatever its own clock.
	const tick = 10 * time.Millisecond
	return time.Unix(int64(system.BootTime), 0).Add(time.Duration(p.startTicks) * tick), nil
}

// ProgramReplaced reports whether the file that a process runs has been deleted or replaced, as by an upgrade.
func ProgramReplaced(h *machine.Host, pid int) bool {
	program, _ := os.Readlink(h.Path("/proc/" + strconv.Itoa(pid) + "/exe"))
	return strings.HasSuffix(program, deletedMark)
}
