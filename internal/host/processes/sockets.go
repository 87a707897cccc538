package processes

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// isHelper reports whether the role is that of a plugin that the agent attaches to.
func isHelper(role node.Role) bool {
	return role == node.RoleExecutor || role == node.RoleLogShipper || role == node.RoleDockerLogger
}

// findPlugins notes how an agent could attach to each executor and log helper.
func (t Table) findPlugins(h *machine.Host) {
	// An executor adopts its task's orphans, which are all younger than the task.
	eldest := map[int]*proc{}
	for _, p := range t.procs {
		if other := eldest[p.parent]; other == nil || p.startTicks < other.startTicks {
			eldest[p.parent] = p
		}
	}
	// The table of sockets is long, and the same for a whole network namespace.
	listeners := map[string]map[string]string{}
	for _, p := range t.procs {
		if !isHelper(p.role) {
			continue
		}
		if listeners[p.netns] == nil {
			// A process that has just exited has no table, which says nothing of its neighbours.
			listeners[p.netns] = pluginListeners(p.read("net/unix"))
		}
		p.plugin.Socket = pluginSocket(h, p, listeners[p.netns])
		if child := eldest[p.pid]; child != nil && p.role == node.RoleExecutor {
			p.plugin.Child = child.pid
		}
	}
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

func pluginSocket(h *machine.Host, p *proc, listeners map[string]string) string {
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
	if info, err := os.Lstat(h.Path(socket)); err != nil || info.Mode().Type() != fs.ModeSocket {
		return ""
	}
	return socket
}

var taskAPISocket = regexp.MustCompile(`(?m)/([0-9a-f-]{36})/[^/\n]+/secrets/api\.sock$`)

// TaskAPIs returns the allocations that have a Task API socket open in an agent's network namespace, or nil if that cannot be read.
func TaskAPIs(h *machine.Host, agent int) map[string]bool {
	table, err := os.ReadFile(newProc(h, agent).dir + "/net/unix")
	if err != nil {
		return nil
	}
	allocs := map[string]bool{}
	for _, match := range taskAPISocket.FindAllSubmatch(table, -1) {
		allocs[string(match[1])] = true
	}
	return allocs
}
