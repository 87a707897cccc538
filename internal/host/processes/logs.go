package processes

import (
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// logFaults judges a helper by its open files alone, so nothing in a task's directory is touched.
// named has the links of the Unix sockets that have a name, as those of a plugin's own server do.
func (p *proc) logFaults(named map[string]bool) (faults node.LogFaults) {
	files := p.descriptors()
	if p.err != nil || len(files) == 0 {
		return faults
	}
	pipes, logs, connected := 0, 0, false
	for _, file := range files {
		name, deleted := strings.CutSuffix(file, deletedMark)
		switch {
		case strings.HasPrefix(name, "socket:"):
			connected = connected || !named[name]
		case !logFile.MatchString(name):
		case strings.HasSuffix(name, ".fifo"):
			pipes, faults.PipeGone = pipes+1, faults.PipeGone || deleted
		case !deleted:
			logs++
		}
	}
	const streams = 2
	switch p.role {
	case node.RoleLogShipper:
		faults.Unread, faults.FileGone = pipes < streams, logs < streams
	case node.RoleDockerLogger:
		faults.Detached = !connected
	}
	return faults
}
