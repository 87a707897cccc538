package processes

import (
	"errors"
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
	tables := map[string]socketTable{}
	for _, p := range t.procs {
		if !isHelper(p.role) {
			continue
		}
		if tables[p.netns].listeners == nil {
			// A process that has just exited has no table, which says nothing of its neighbours.
			tables[p.netns] = pluginSockets(p.read("net/unix"))
		}
		p.plugin.Socket, p.plugin.SocketGone = pluginSocket(h, p, tables[p.netns].listeners)
		p.logs = p.logFaults(tables[p.netns].named)
		if child := eldest[p.pid]; child != nil && p.role == node.RoleExecutor {
			p.plugin.Child = child.pid
		}
	}
}

// socketTable has the plugin sockets of a network namespace, each by the target of a descriptor's link to it.
type socketTable struct {
	// listeners has the paths of those that listen. It is nil if there is none.
	listeners map[string]string
	// named has those, and the connections that they have accepted.
	named map[string]bool
}

func pluginSockets(text []byte) socketTable {
	const flags, inode, name, listening = 3, 6, 7, "00010000"
	table := socketTable{named: map[string]bool{}}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) != name+1 || !path.IsAbs(fields[name]) || !strings.HasPrefix(path.Base(fields[name]), "plugin") {
			continue
		}
		link := "socket:[" + fields[inode] + "]"
		if table.named[link] = true; fields[flags] != listening {
			continue
		}
		if table.listeners == nil {
			table.listeners = map[string]string{}
		}
		table.listeners[link] = fields[name]
	}
	return table
}

func pluginSocket(h *machine.Host, p *proc, listeners map[string]string) (socket string, gone bool) {
	for _, file := range p.descriptors() {
		if name := listeners[file]; name != "" {
			if socket != "" && socket != name {
				return "", false
			}
			socket = name
		}
	}
	if socket == "" {
		return "", false
	}
	if info, err := os.Lstat(h.Path(socket)); err == nil && info.Mode().Type() == fs.ModeSocket {
		return socket, false
	}
	// The agent's unit may have a /tmp of its own.
	_, err := os.Lstat(p.dir + "/root" + socket)
	return "", errors.Is(err, fs.ErrNotExist) && p.link("root") != ""
}

var taskAPISocket = regexp.MustCompile(`(?m)/([0-9a-f-]{36})/[^/\n]+/secrets/api\.sock$`)

// TaskAPIs returns the allocations that have a Task API socket open in an agent's network namespace, or nil if that cannot be read.
func TaskAPIs(h *machine.Host, agent int) map[string]bool {
	table, err := readWithin(newProc(h, agent).dir+"/net/unix", maxProcFile, readTimeout)
	if err != nil {
		return nil
	}
	allocs := map[string]bool{}
	for _, match := range taskAPISocket.FindAllSubmatch(table, -1) {
		allocs[string(match[1])] = true
	}
	return allocs
}
