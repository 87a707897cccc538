package processes

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// findListeners notes which of a task's processes listen for TCP. The kernel's table is slow to read, so that is done
// only for an allocation that may have a second copy of a task: one with two executors, or with a process that has lost
// its parent or the leader of its session.
func (t Table) findListeners() {
	type task struct{ allocID, name string }
	executors, suspect := map[task]int{}, map[string]bool{}
	for _, p := range t.procs {
		for _, tie := range p.ties {
			key := task{tie.allocID, tie.task}
			if p.role == node.RoleExecutor {
				executors[key]++
			}
			orphaned := p.role == node.RoleTask && (p.parent == 1 || p.session != 0 && t.byPID[p.session] == nil)
			if tie.strong && (executors[key] > 1 || orphaned) {
				suspect[tie.allocID] = true
			}
		}
	}
	tables := map[string]*tcpTable{}
	for _, p := range t.procs {
		if p.role != node.RoleTask || !slices.ContainsFunc(p.ties, func(t tie) bool { return suspect[t.allocID] }) {
			continue
		}
		if tables[p.netns] == nil {
			tables[p.netns] = p.readTCPTable()
		}
		if table := tables[p.netns]; table != nil {
			p.listens = slices.ContainsFunc(p.descriptors(), func(link string) bool { return table.listeners[link] })
			p.mayListen = !p.listens && (table.incomplete || p.err != nil)
		}
	}
}

// tcpTable has the listening sockets of a network namespace, each by the target of a descriptor's link to it.
type tcpTable struct {
	listeners map[string]bool
	// incomplete says that the kernel's table was too long or too slow to read, so there may be more.
	incomplete bool
}

// readTCPTable reads that of the process's namespace, or returns nil if the process has exited.
// ports.Listening is quicker, but can answer only for statedoctor's own namespace.
func (p *proc) readTCPTable() *tcpTable {
	const state, inode, listening = 3, 9, "0A"
	table := &tcpTable{listeners: map[string]bool{}}
	for _, name := range []string{"tcp", "tcp6"} {
		text, err := readWithin(p.dir+"/net/"+name, maxProcFile, readTimeout)
		// A kernel without IPv6 has no tcp6.
		if gone(err) && name == "tcp" {
			return nil
		}
		table.incomplete = table.incomplete || err != nil && !gone(err) || len(text) == maxProcFile
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening {
				table.listeners["socket:["+fields[inode]+"]"] = true
			}
		}
	}
	return table
}
