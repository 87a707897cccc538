package processes

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// The kernel reads a process's command line and environment from its memory, under a lock that a process
// may hold while it waits for a dead mount. Such a read cannot be interrupted, so it is left behind.

// How long a file of /proc has to answer: that of a process in an uninterruptible wait, and any other.
const (
	blockedReadTimeout = 150 * time.Millisecond
	readTimeout        = 600 * time.Millisecond
)

var errStuck = errors.New("it does not answer")

// stuckReads has the path of each read that was left behind and has not ended. Such a file is not
// read again, so a watcher neither waits for it at each look nor piles up threads.
var stuckReads sync.Map

// readWithin is readPrefix, or errStuck after a time.
func readWithin(path string, limit int, wait time.Duration) ([]byte, error) {
	if _, stuck := stuckReads.Load(path); stuck {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errStuck}
	}
	var content []byte
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		content, err = readPrefix(path, limit)
	}()
	// If this whole program is held up, as on a crowded machine, that uses up one part of the time and no more.
	const parts = 3
	timer := time.NewTimer(wait / parts)
	defer timer.Stop()
	for range parts {
		select {
		case <-done:
			return content, err
		case <-timer.C:
			timer.Reset(wait / parts)
		}
	}
	stuckReads.Store(path, true)
	go func() {
		<-done
		stuckReads.Delete(path)
	}()
	return nil, &fs.PathError{Op: "read", Path: path, Err: errStuck}
}

// doubtStuck is an error if a process that did not answer may be Nomad's or a task's, and nothing shows whose.
// Call it once the ties are complete.
func (t Table) doubtStuck() error {
	var doubts machine.Problems
	for _, p := range t.procs {
		if p.stuck != nil && !t.isAccountedFor(p) {
			doubts.Add(p.stuckError())
		}
	}
	return doubts.Err()
}

func (p *proc) stuckError() error {
	return machine.WithHelp(fmt.Errorf("process %d (%q) may be Nomad's or a task's: %w", p.pid, p.comm, p.stuck), "look for a hung mount that it waits for")
}

// isAccountedFor reports whether the clues that could be read leave nothing for the others to add.
func (t Table) isAccountedFor(p *proc) bool {
	switch {
	case p.startTicks == 0 && len(p.ties) > 0:
		// Without its start time, a step could not tell it from a later holder of its PID.
		return false
	case strings.Contains(p.comm, "nomad") && p.role == node.RoleTask:
		// Only its command line would tell an executor from a task.
		return p.agent != nil && p.agent.StateDB != ""
	case slices.ContainsFunc(p.ties, tie.isStrong):
		return true
	case p.cgroupsRead && !t.mayHoldTasks(p.cgroups):
		return true
	}
	// An executor starts a session, which no process can leave but for one of its own. So a task's
	// process is never in that of init, nor of a leader that is known to be no task's.
	leader := t.byPID[p.session]
	return p.session == 1 || leader != nil && leader.stuck == nil && leader.err == nil && len(leader.ties) == 0
}

// mayHoldTasks reports whether a task may be in these cgroups. Nomad makes a task one under a parent that
// is named after Nomad unless that is configured, or else leaves it in the agent's.
func (t Table) mayHoldTasks(cgroups string) bool {
	names := strings.FieldsFunc(cgroups, func(r rune) bool { return r == '/' || r == '\n' })
	return strings.Contains(cgroups, "nomad") || slices.ContainsFunc(names, uuid.Is) || cgroups != "" && slices.ContainsFunc(t.procs, func(p *proc) bool {
		return p.cgroups == cgroups && p.role == node.RoleTask && slices.ContainsFunc(p.ties, tie.isStrong)
	})
}

func (t tie) isStrong() bool { return t.strong }
