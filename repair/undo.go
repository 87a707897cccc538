package repair

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
)

// PastRun describes a run that is still on disk.
type PastRun struct {
	ID      string    `json:"id"`
	Command string    `json:"command,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Status is "applied", "interrupted", "undone" or "unreadable".
	Status string   `json:"status"`
	Fixes  []string `json:"fixes"`
}

// Runs lists the past runs, oldest first. It needs no lock.
func (t *Target) Runs() ([]PastRun, error) {
	ids, err := t.runIDs()
	runs := []PastRun{}
	for _, id := range ids {
		j, err := readJournal(filepath.Join(t.runsDir(), id))
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			runs = append(runs, PastRun{ID: id, Status: "unreadable", Fixes: []string{}})
		default:
			runs = append(runs, PastRun{id, j.Command, j.Started, j.status(), j.Fixes})
		}
	}
	return runs, err
}

func (j *journal) status() string {
	switch {
	case j.Undone:
		return "undone"
	case j.Finished:
		return "applied"
	}
	return "interrupted"
}

// Undone is the outcome of Undo.
type Undone struct {
	Run      string   `json:"run"`
	Reverted []string `json:"reverted"`
	// NotReverted lists what cannot be put back, each with the reason.
	NotReverted []string `json:"not_reverted"`
}

// Undo reverts the run with this ID, or else the latest that is not yet undone.
// If state.db has changed since, it refuses unless forced; it then puts back
// only the records that the run edited.
func (t *Target) Undo(ctx context.Context, id string, force bool) (*Undone, error) {
	j, err := t.findRun(id)
	if err != nil {
		return nil, err
	}
	now, err := t.fingerprint()
	if err != nil {
		return nil, err
	}
	untouched := j.leftAs(now)
	if !untouched && !force {
		cost := ""
		if j.has(kindRebuilt) || j.Before == nil && j.has(kindRecords) {
			cost = ", giving up the whole file and with it the agent's hold on its running tasks"
		}
		return nil, fmt.Errorf("state.db has changed since run %s: the agent or a later repair has run; --force reverts it all the same%s", j.ID, cost)
	}
	var ports map[int]string
	if !untouched && j.has(kindRules) {
		if ports, err = t.portsInUse(); err != nil {
			return nil, err
		}
	}
	// Records go back first: a directory without its record would be a leak again.
	var spared map[string]string
	if j.has(kindRecords, kindRebuilt, kindCompacted) && !sameFingerprint(now, j.Before) {
		if spared, err = t.revertStateDB(j, untouched); err != nil {
			return nil, err
		}
	}
	result := &Undone{Run: j.ID, Reverted: []string{}, NotReverted: []string{}}
	for _, c := range slices.Backward(j.Changes) {
		switch reason, err := t.revert(ctx, c, ports); {
		case err != nil:
			return nil, fmt.Errorf("reverting %q: %w", c.What, err)
		case reason != "" || spared[c.What] != "":
			result.NotReverted = append(result.NotReverted, c.What+": "+cmp.Or(reason, spared[c.What]))
		default:
			result.Reverted = append(result.Reverted, c.What)
			if c.Kind == kindDir && len(c.Dir.Mounts) > 0 {
				result.NotReverted = append(result.NotReverted, "unmount beneath "+c.Dir.Path+": mounts are not made again")
			}
		}
	}
	for _, dir := range j.besideDirs() {
		_, _ = os.Remove(dir), os.Remove(filepath.Dir(dir)) // Only if they are empty.
	}
	j.Undone = true
	return result, j.save()
}

func (t *Target) findRun(id string) (*journal, error) {
	runs, err := t.Runs()
	if err != nil {
		return nil, err
	}
	for _, run := range slices.Backward(runs) {
		if run.ID == id && run.Status == "undone" {
			return nil, fmt.Errorf("run %s is already undone", id)
		}
		if run.ID != id && (id != "" || run.Status == "undone") {
			continue
		}
		j, err := readJournal(filepath.Join(t.runsDir(), run.ID))
		// A copy of a data directory has journals that name the original's files.
		if err == nil && !fsutil.Same(filepath.Dir(j.StateDB), t.Layout.StateDir()) {
			return nil, fmt.Errorf("run %s was made on %s, not on this directory", j.ID, j.StateDB)
		}
		return j, err
	}
	if id != "" {
		return nil, fmt.Errorf("there is no run %s in %s; --list shows them", id, t.runsDir())
	}
	return nil, fmt.Errorf("there is no run to undo in %s", t.runsDir())
}

// freshTxID is the highest transaction of a state.db that was only just created.
const freshTxID = 3

// leftAs reports whether state.db is as the run, or an interrupted undo of it, left it.
func (j *journal) leftAs(now *boltstate.Fingerprint) bool {
	switch {
	case sameFingerprint(now, j.After) || sameFingerprint(now, j.Before):
		return true
	case now == nil || j.Next == nil:
		return false
	case j.Next.Sum != "":
		return *now == *j.Next
	case j.After == nil:
		return now.TxID <= freshTxID
	}
	return now.TxID == j.Next.TxID
}

// revertStateDB returns the edits that it left in place, by description, each with the reason.
func (t *Target) revertStateDB(j *journal, untouched bool) (spared map[string]string, err error) {
	backup := ""
	if j.Before != nil {
		if backup, err = j.checkBackup(); err != nil {
			return nil, err
		}
	}
	if t.DB == nil {
		return nil, fmt.Errorf("there is no state.db to revert; the run's backup is %s", backup)
	}
	if !untouched {
		// What is about to be overwritten is in no other backup.
		if replaced := filepath.Join(j.dir, "before-undo.db"); !exists(replaced) {
			if _, err := saveCopy(t.DB, replaced); err != nil {
				return nil, err
			}
		}
	}
	switch {
	case j.Before == nil:
		return nil, t.DB.Remove()
	case untouched || j.has(kindRebuilt):
		return nil, t.DB.Replace(backup)
	}
	return t.revertRecords(j, backup)
}

// revertRecords puts back what the run edited in a file that an agent has used since.
func (t *Target) revertRecords(j *journal, backup string) (spared map[string]string, err error) {
	file, err := boltstate.Open(backup, boltstate.Shared)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	before, err := file.Read(boltstate.ReadOptions{})
	if err != nil {
		return nil, err
	}
	now, err := t.DB.Read(boltstate.ReadOptions{})
	if err != nil {
		return nil, err
	}
	spared = map[string]string{}
	var paths []boltstate.Path
	for _, c := range j.Changes {
		if len(c.Records) == 0 {
			continue
		}
		if reason := outgrown(c.Records[0], before, now); reason != "" {
			spared[c.What] = reason
		} else {
			paths = append(paths, c.Records...)
		}
	}
	return spared, t.DB.RestorePaths(backup, paths)
}

// outgrown says why the old record at path no longer fits its allocation, or is empty if it does.
func outgrown(path boltstate.Path, before, now *boltstate.State) string {
	if len(path) < 2 || !slices.Equal(path[:2], boltstate.AllocPath(path[1])) {
		return ""
	}
	was, is := before.Alloc(path[1]), now.Alloc(path[1])
	if is == nil {
		if was != nil && len(path) > 2 {
			return "the allocation has been deleted since"
		}
		return ""
	}
	if path[len(path)-1] == "network_status" && is.Network != nil && !is.TerminalAtRestore() {
		return "without it, the next start would fail the allocation"
	}
	for _, task := range is.Tasks {
		if task.Handle == nil || task.State == boltstate.TaskDead {
			continue
		}
		var old *boltstate.Task
		if was != nil {
			old = was.Task(task.Name)
		}
		if old == nil || old.Handle == nil || old.Handle.ID != task.Handle.ID {
			return "the old records have no handle for the task that runs now"
		}
	}
	return ""
}

// portsInUse maps each host port of an unfinished allocation to its ID. A task
// that is starting or between restarts has its port without listening on it.
func (t *Target) portsInUse() (map[int]string, error) {
	if t.DB == nil {
		return nil, nil
	}
	state, err := t.DB.Read(boltstate.ReadOptions{})
	if err != nil {
		return nil, err
	}
	ports := map[int]string{}
	for _, a := range state.Allocs {
		if !a.TerminalAtRestore() {
			for _, port := range a.Ports {
				ports[port.Value] = a.ID
			}
		}
	}
	return ports, nil
}

// revert takes back one change outside state.db, or says why it cannot be.
func (t *Target) revert(ctx context.Context, c change, portsInUse map[int]string) (reason string, err error) {
	switch c.Kind {
	case kindFinal:
		return "cannot be put back", nil
	case kindFile:
		err = host.RestoreFile(*c.File)
	case kindReleased:
		err = t.Host.RestoreReservation(ctx, *c.File)
	case kindReserved:
		err = t.Host.Release(ctx, *c.Reservation)
	case kindDir:
		err = t.Host.MoveBack(*c.Dir, c.Path)
	case kindWritten:
		err = unwrite(c)
	case kindRules:
		// The user may be their own allocation, whose network has been set up again.
		for _, port := range c.Rules.Ports {
			if user := portsInUse[int(port.HostPort)]; user != "" {
				return fmt.Sprintf("allocation %s uses port %d now", text.ShortID(user), port.HostPort), nil
			}
		}
		// After a reboot the chains that they hung from are gone too.
		if err := t.Host.RestoreRules(ctx, *c.Rules); err != nil {
			return err.Error(), ctx.Err()
		}
	}
	if errors.Is(err, host.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		return err.Error(), nil
	}
	return "", err
}

// unwrite removes a file that the run wrote, and puts back the one it replaced.
func unwrite(c change) error {
	switch now, err := host.SaveFile(c.Path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case bytes.Equal(now.Content, c.Content):
		if err := os.Remove(c.Path); err != nil {
			return err
		}
	case c.File == nil:
		return host.ErrChanged
	}
	if c.File == nil {
		return nil
	}
	return host.RestoreFile(*c.File)
}
