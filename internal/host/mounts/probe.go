package mounts

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// probeTimeout is how long a remote filesystem may take to answer before it counts as hung.
const probeTimeout = 2 * time.Second

// probe is a question to a remote filesystem. It runs apart, since it may never return.
type probe struct {
	began time.Time
	stale *machine.Future[bool]
}

// unanswered has the probes in flight, by what they ask, so that repeated looks leave only one thread in a hung mount.
var unanswered sync.Map

// startProbe asks the filesystem of one of a task's mounts whether it still works. It returns nil for one that is not asked.
func startProbe(v *view, m *Entry) *probe {
	if !m.isRemote() || m.fsType == "autofs" || m.isFUSE() && fuseIsBusy(m) {
		return nil
	}
	registered := make(chan struct{})
	defer close(registered)
	p := &probe{began: time.Now()}
	p.stale = machine.Start(func() (bool, error) {
		<-registered
		if mine, _ := unanswered.Load(m.from); mine != p {
			return false, nil
		}
		defer unanswered.Delete(m.from)
		return isStale(v.root + m.point), nil
	})
	first, _ := unanswered.LoadOrStore(m.from, p)
	return first.(*probe)
}

// fuseIsBusy reports whether a daemon has requests to answer, which a dead one has not. A request that
// a hung daemon has read cannot be ended even by SIGKILL, so it would keep this process from exiting.
func fuseIsBusy(m *Entry) bool {
	waiting, err := fsutil.ReadFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/waiting", m.from.major<<20|m.from.minor), 64)
	return err == nil && strings.TrimSpace(string(waiting)) != "0"
}

// verdict is empty if the filesystem works, or if ctx ends first.
func (p *probe) verdict(ctx context.Context) node.Lapse {
	patience, cancel := context.WithDeadline(ctx, p.began.Add(probeTimeout))
	defer cancel()
	switch stale, err := p.stale.Wait(patience); {
	case stale:
		return node.Stale
	case err != nil && time.Since(p.began) >= probeTimeout:
		return node.Hung
	}
	return ""
}
