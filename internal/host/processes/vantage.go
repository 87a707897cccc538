package processes

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
)

// The kernel numbers the namespaces that it boots with the same on every machine.
const (
	initialPIDNamespace = "pid:[4026531836]"
	initialUTSNamespace = "uts:[4026531838]"
)

// Vantage is where this process stands. From inside a container or an isolated
// task, live allocations show no process and no namespace, just as dead ones do.
//
// A PID namespace alone proves nothing, since a whole machine can be a system
// container. Each field is false unless it is known to hold.
type Vantage struct {
	// foreignProc says that /proc numbers processes as another PID namespace does.
	foreignProc bool
	// otherRoot, otherMounts and OtherNetwork compare it with process 1.
	otherRoot, otherMounts, OtherNetwork bool

	// nestedPIDs says that there are processes outside its PID namespace.
	nestedPIDs bool
	isInit     bool
	// sharesHostname says that it has the UTS namespace of the kernel's own init.
	sharesHostname bool
	// initIsTask says that Nomad started process 1.
	initIsTask bool
	// engineMounts says that /etc/hosts is a mount, as Docker, Podman and containerd make it.
	engineMounts bool
	// borrowedState says that the client's state is mounted in from elsewhere.
	borrowedState bool
}

// Blindness is why nothing that is seen from here describes the client's host, or nil.
func (v Vantage) Blindness() error {
	switch {
	case v.foreignProc:
		return Confined("with the /proc of another PID namespace")
	case v.otherRoot:
		return Confined("under another root directory than process 1")
	case v.otherMounts:
		return Confined("in a mount namespace that does not follow that of process 1")
	case !v.nestedPIDs:
		return nil
	case v.isInit || v.sharesHostname:
		return Confined("in a PID namespace of its own")
	case v.initIsTask && v.borrowedState:
		return Confined("in an isolated Nomad task")
	case v.engineMounts && v.borrowedState:
		return Confined("in a container")
	}
	return nil
}

// Confined is the error of a source that cannot be read from where this process runs.
func Confined(where string) error {
	return machine.WithHelp(
		fmt.Errorf("statedoctor is running %s, so it cannot see the host", where),
		"run on the host itself, in its PID, mount and network namespaces",
	)
}

// hiddenProcesses is why /proc may not list the host's processes, or nil. Other mounts hide none.
func (v Vantage) hiddenProcesses() error {
	v.otherRoot, v.otherMounts = false, false
	return v.Blindness()
}

// ReadVantage finds where this process stands. What cannot be read in /proc fails the sources that need it, by itself.
func ReadVantage(h *machine.Host) Vantage {
	if !h.Live() {
		return Vantage{}
	}
	table, _ := mounts.ReadTable(h)
	// Another thread of this process may be visiting an allocation's namespace.
	me, first := proc{dir: "/proc/thread-self"}, proc{dir: "/proc/1"}
	differs := func(link string) bool {
		mine, theirs := me.link(link), first.link(link)
		return mine != "" && theirs != "" && mine != theirs
	}
	follows := func() bool {
		theirs, err := mounts.Parse(bytes.NewReader(first.read("mountinfo")))
		return err == nil && table.Follows(theirs)
	}
	pids := me.link("ns/pid")
	v := Vantage{
		OtherNetwork:   differs("ns/net"),
		otherMounts:    differs("ns/mnt") && !follows(),
		nestedPIDs:     pids != "" && pids != initialPIDNamespace,
		isInit:         os.Getpid() == 1,
		sharesHostname: me.link("ns/uts") == initialUTSNamespace,
		initIsTask: slices.ContainsFunc(bytes.Split(first.read("environ"), []byte{0}), func(variable []byte) bool {
			return bytes.HasPrefix(variable, []byte("NOMAD_ALLOC_ID="))
		}),
	}
	if self, err := os.Readlink("/proc/self"); err == nil {
		v.foreignProc = self != strconv.Itoa(os.Getpid())
	}
	if theirs, err := os.Stat("/proc/1/root"); err == nil {
		mine, err := os.Stat("/")
		v.otherRoot = err == nil && !os.SameFile(mine, theirs)
	}
	v.engineMounts = table.IsMountPoint("/etc/hosts")
	if v.nestedPIDs && (v.initIsTask || v.engineMounts) {
		state, err := h.Resolve(h.StateDir)
		v.borrowedState = err == nil && table.IsBorrowed(state)
	}
	return v
}
