package processes

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// findListeners notes which of a task's processes listen for TCP. The kernel's table is slow to read, so that is done
// only for an allocation that may have a second copy of a task: with a session whose leader has gone, or two executors.
func (t Table) findListeners() {
	type task struct{ allocID, name string }
	executors, suspect := map[task]int{}, map[string]bool{}
	for _, p := range t.procs {
		for _, tie := range p.ties {
			key := task{tie.allocID, tie.task}
			if p.role == node.RoleExecutor {
				executors[key]++
			}
			if tie.strong && (executors[key] > 1 || p.role == node.RoleTask && p.session != 0 && t.byPID[p.session] == nil) {
				suspect[tie.allocID] = true
			}
		}
	}
	tables := map[string]map[string]bool{}
	for _, p := range t.procs {
		if p.role != node.RoleTask || !slices.ContainsFunc(p.ties, func(t tie) bool { return suspect[t.allocID] }) {
			continue
		}
		if len(tables[p.netns]) == 0 {
			tables[p.netns] = p.tcpListeners()
		}
		p.listens = slices.ContainsFunc(p.descriptors(), func(link string) bool { return tables[p.netns][link] })
	}
}

// tcpListeners returns the listening sockets of its network namespace, each as the target of a descriptor's link to it.
func (p *proc) tcpListeners() map[string]bool {
	const state, inode, listening = 3, 9, "0A"
	found := map[string]bool{}
	for _, name := range []string{"tcp", "tcp6"} {
		// A table that is too long or too slow says nothing of the process.
		table, _ := readWithin(p.dir+"/net/"+name, maxProcFile, patience)
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening {
				found["socket:["+fields[inode]+"]"] = true
			}
		}
	}
	return found
}
