package host

import (
	"time"

	"github.com/prometheus/procfs"
)

// StartedAt is when a process started, to within a second. It dates events, and
// must not be used to identify a process: the wall clock can jump.
func (h *Host) StartedAt(pid int) (time.Time, error) {
	proc, err := procfs.NewFS(h.path("/proc"))
	if err != nil {
		return time.Time{}, err
	}
	p, err := proc.Proc(pid)
	if err != nil {
		return time.Time{}, err
	}
	stat, err := p.Stat()
	if err != nil {
		return time.Time{}, err
	}
	seconds, err := stat.StartTime()
	return time.UnixMilli(int64(seconds * 1000)), err
}
