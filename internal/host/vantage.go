package host

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
)

// The kernel numbers the namespaces that it boots with the same on every machine.
const (
	initialPIDNamespace = "pid:[4026531836]"
	initialUTSNamespace = "uts:[4026531838]"
)

// vantage is where this process stands. From inside a container or an isolated
// task, live allocations show no process and no namespace, just as dead ones do.
//
// A PID namespace alone proves nothing, since a whole machine can be a system
// container. Each field is false unless it is known to hold.
type vantage struct {
	// foreignProc says that /proc numbers processes as another PID namespace does.
	foreignProc bool
	// otherRoot, otherMounts and otherNetwork compare it with process 1.
	otherRoot, otherMounts, otherNetwork bool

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

// blindness is why nothing that is seen from here describes the client's host, or nil.
func (v vantage) blindness() error {
	switch {
	case v.foreignProc:
		return confined("with the /proc of another PID namespace")
	case v.otherRoot:
		return confined("under another root directory than process 1")
	case v.otherMounts:
		return confined("in a mount namespace that does not follow that of process 1")
	case !v.nestedPIDs:
		return nil
	case v.isInit || v.sharesHostname:
		return confined("in a PID namespace of its own")
	case v.initIsTask && v.borrowedState:
		return confined("in an isolated Nomad task")
	case v.engineMounts && v.borrowedState:
		return confined("in a container")
	}
	return nil
}

func confined(where string) error {
	return helpError{
		fmt.Errorf("statedoctor is running %s, so it cannot see the host", where),
		"run on the host itself, in its PID, mount and network namespaces",
	}
}

// vantage reads only /proc. What cannot be read there fails the sources that need it, by itself.
func (l *layout) vantage() vantage {
	if !l.host.live() {
		return vantage{}
	}
	// Another thread of this process may be visiting an allocation's namespace.
	me, first := proc{dir: "/proc/thread-self"}, proc{dir: "/proc/1"}
	differs := func(link string) bool {
		mine, theirs := me.link(link), first.link(link)
		return mine != "" && theirs != "" && mine != theirs
	}
	pids := me.link("ns/pid")
	v := vantage{
		otherNetwork:   differs("ns/net"),
		otherMounts:    differs("ns/mnt") && !l.follows(&first),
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
	hosts := l.table.containing("/etc/hosts")
	v.engineMounts = hosts != nil && hosts.point == "/etc/hosts"
	if state, err := l.host.resolve(l.host.StateDir); err == nil {
		// A whole tmpfs was most likely made where it is mounted.
		m := l.table.containing(state)
		v.borrowedState = m != nil && m.point != "/" && (m.fsType != "tmpfs" || m.from.path != "/")
	}
	return v
}

// follows reports whether what p mounts appears here too, as it does in a
// systemd unit with PrivateTmp or ProtectHome.
func (l *layout) follows(p *proc) bool {
	table, err := parseMounts(bytes.NewReader(p.read("mountinfo")))
	mine, theirs := l.table.containing("/"), table.containing("/")
	return err == nil && mine != nil && theirs != nil &&
		theirs.peers != "" && (mine.master == theirs.peers || mine.peers == theirs.peers)
}
