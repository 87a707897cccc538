package host

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Plugin is how an agent could attach to one of its helpers again.
type Plugin struct {
	// Socket is the one plugin socket on which the helper listens. It is empty if the file
	// is gone, as after a cleaning of /tmp: an agent may kill a helper that it cannot reach.
	Socket string `json:"socket,omitempty"`
	// Child is the PID of an executor's task, or 0 if that has exited.
	Child int `json:"child,omitempty"`
}

// withPlugins fills in Process.Plugin for executors and log helpers.
func (h *Host) withPlugins(t processTable, found []Process) []Process {
	// An executor adopts its task's orphans, which are all younger than the task.
	eldest := map[int]*proc{}
	for _, p := range t.procs {
		if other := eldest[p.parent]; other == nil || p.startTicks < other.startTicks {
			eldest[p.parent] = p
		}
	}
	// The table of sockets is long, and the same for a whole network namespace.
	listeners := map[string]map[string]string{}
	for i, helper := range found {
		if helper.Role == RoleTask || helper.Role == RolePause {
			continue
		}
		p := t.byPID[helper.PID]
		if listeners[p.netns] == nil {
			// A process that has just exited has no table, which says nothing of its neighbours.
			listeners[p.netns] = pluginListeners(p.read("net/unix"))
		}
		found[i].Plugin.Socket = h.pluginSocket(p, listeners[p.netns])
		if child := eldest[p.pid]; child != nil && helper.Role == RoleExecutor {
			found[i].Plugin.Child = child.pid
		}
	}
	return found
}

// pluginListeners maps the target of a descriptor's link to the path of the listening
// plugin socket that it is. It returns nil if there is none.
func pluginListeners(table []byte) (paths map[string]string) {
	const flags, inode, name, listening = 3, 6, 7, "00010000"
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) != name+1 || fields[flags] != listening ||
			!path.IsAbs(fields[name]) || !strings.HasPrefix(path.Base(fields[name]), "plugin") {
			continue
		}
		if paths == nil {
			paths = map[string]string{}
		}
		paths["socket:["+fields[inode]+"]"] = fields[name]
	}
	return paths
}

func (h *Host) pluginSocket(p *proc, listeners map[string]string) string {
	socket := ""
	for _, file := range p.openFiles() {
		if name := listeners[file]; name != "" {
			if socket != "" && socket != name {
				return ""
			}
			socket = name
		}
	}
	if socket == "" {
		return ""
	}
	if info, err := os.Lstat(h.path(socket)); err != nil || info.Mode().Type() != fs.ModeSocket {
		return ""
	}
	return socket
}

// listensOn reports whether a socket of the host's own network waits on a forwarded port.
func (h *Host) listensOn(port PortForward) bool {
	const local, remote = 1, 2
	// Another thread of this process may be visiting an allocation's namespace.
	me := proc{dir: h.path("/proc/thread-self")}
	for _, table := range []string{port.Protocol, port.Protocol + "6"} {
		for line := range strings.Lines(string(me.read("net/" + table))) {
			fields := strings.Fields(line)
			if len(fields) > remote && strings.HasSuffix(fields[remote], ":0000") &&
				strings.HasSuffix(fields[local], fmt.Sprintf(":%04X", port.HostPort)) {
				return true
			}
		}
	}
	return false
}
