package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/step"
)

// Undone is the outcome of Undo.
type Undone struct {
	Run      string   `json:"run"`
	Reverted []string `json:"reverted"`
	// NotReverted lists what cannot be put back, each with the reason.
	NotReverted []string `json:"not_reverted"`
}

// Undo reverts the run with this ID, or else the latest that is not yet undone, leaving out those of poststart.
// If state.db has changed since, it refuses unless forced; it then puts back only the records
// that the run edited. Without the lock on state.db it reverts only a run that was made without it too.
func (t *Target) Undo(ctx context.Context, id string, force bool) (*Undone, error) {
	j, unlock, err := t.lockRun(id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if !j.Live && t.besideAgent() {
		return nil, fmt.Errorf("run %s was made on a stopped agent, and can be undone only while the agent is stopped: %w", j.ID, boltstate.ErrLocked)
	}
	now, err := t.fingerprint()
	if err != nil {
		return nil, err
	}
	untouched := j.Live || j.leftAs(now)
	if !untouched && !force {
		cost := ""
		if j.replacedDamage() || j.Before == nil && has[step.Edit](j, nil) {
			cost = ", replacing the whole file, after which the agent no longer manages its running tasks"
		}
		return nil, fmt.Errorf("state.db has changed since run %s: the agent or a later repair has run; --force reverts it all the same%s", j.ID, cost)
	}
	lostBackup := j.Backup != nil && isAbsent(filepath.Join(j.dir, backupName))
	if lostBackup && !force {
		return nil, fmt.Errorf("the backup of state.db has been deleted from run %s, so its records cannot be put back; --force reverts the rest", j.ID)
	}
	env := t.env()
	env.Running, env.Untouched = t.running, untouched && !j.Live
	if (!untouched || j.Live) && has[step.RemoveRules](j, nil) {
		if env.PortsInUse, err = t.portsInUse(); err != nil {
			return nil, err
		}
	}
	// Records go back first: a directory without its record would be a leak again.
	var spared map[int]string
	switch {
	case j.Backup == nil && j.Before != nil || !has(j, step.ChangesStateDB) || sameFingerprint(now, j.Before):
	case lostBackup:
		spared = j.editsOfStateDB("the run's backup of state.db has been deleted")
	default:
		if spared, err = t.revertStateDB(j, untouched); err != nil {
			return nil, err
		}
	}
	result := &Undone{Run: j.ID, Reverted: []string{}, NotReverted: []string{}}
	for i, c := range slices.Backward(j.Steps) {
		switch reason, err := revert(ctx, env, c.Step); {
		case err != nil:
			return nil, fmt.Errorf("reverting %q: %w", c.What, err)
		case reason != "" || spared[i] != "":
			result.NotReverted = append(result.NotReverted, c.What+": "+cmp.Or(reason, spared[i]))
		default:
			result.Reverted = append(result.Reverted, c.What)
			if moved, ok := c.Step.(step.SetAside); ok && len(moved.Dir.Mounts) > 0 {
				result.NotReverted = append(result.NotReverted, "unmount beneath "+moved.Dir.Path+": mounts are not made again")
			}
		}
	}
	for _, dir := range t.besideDirs(j) {
		removeIfEmpty(dir)
	}
	j.Undone = true
	return result, j.save()
}

// editsOfStateDB gives one reason to each step that changed state.db, by its place in the journal.
func (j *journal) editsOfStateDB(reason string) map[int]string {
	reasons := map[int]string{}
	for i, c := range j.Steps {
		if step.ChangesStateDB(c.Step) {
			reasons[i] = reason
		}
	}
	return reasons
}

// lockRun finds the run to undo, and keeps expiry and other undos away from it.
func (t *Target) lockRun(id string) (j *journal, unlock func(), err error) {
	if j, err = t.findRun(id); err != nil {
		return nil, nil, err
	}
	if unlock, err = fsutil.LockDir(j.dir); errors.Is(err, fsutil.ErrLocked) {
		return nil, nil, fmt.Errorf("another statedoctor is using run %s; try again when it has finished", j.ID)
	} else if err != nil {
		return nil, nil, err
	}
	// The last holder of the lock may have changed it.
	if j, err = t.findRun(j.ID); err != nil {
		unlock()
	}
	return j, unlock, err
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
		// What a hook did beside the agent must not hide the repair that came before it.
		if err == nil && j.Live && j.Command == "poststart" && id == "" {
			continue
		}
		// A copy of a data directory has journals that name the original's files.
		if err == nil && !t.madeHere(j) {
			return nil, fmt.Errorf("run %s was made on %s, not on this directory", j.ID, j.StateDB)
		}
		return j, err
	}
	if id != "" {
		return nil, fmt.Errorf("there is no run %s in %s; --list shows those that have not expired", id, t.runsDir())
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

// revertStateDB returns the edits that it left in place, by their place in the journal, each with the reason.
func (t *Target) revertStateDB(j *journal, untouched bool) (spared map[int]string, err error) {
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
		if replaced := filepath.Join(j.dir, "before-undo.db"); isAbsent(replaced) {
			if _, err := saveCopy(t.DB, replaced); err != nil {
				return nil, err
			}
		}
	}
	switch {
	case j.Before == nil:
		return nil, t.DB.Remove()
	case untouched || j.replacedDamage():
		return nil, t.DB.Replace(backup)
	}
	return t.revertRecords(j, backup)
}

// revertRecords puts back what the run edited in a file that an agent has used since.
func (t *Target) revertRecords(j *journal, backup string) (spared map[int]string, err error) {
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
	spared = map[int]string{}
	var paths []boltstate.Path
	for i, c := range j.Steps {
		edit, _ := c.Step.(step.Edit)
		if len(edit.Records) == 0 {
			continue
		}
		if reason := cmp.Or(outgrown(edit.Records[0], before, now), takenBack(edit.Edit, now)); reason != "" {
			spared[i] = reason
		} else {
			paths = append(paths, edit.Records...)
		}
	}
	return spared, t.DB.RestorePaths(backup, paths)
}

// takenBack says that the agent has ended a deferral itself. Its record is then newer than the backup's.
func takenBack(edit boltstate.Edit, now *boltstate.State) string {
	if a := now.Alloc(edit.AllocID); edit.Op == boltstate.OpDeferServices && a != nil && a.Usable && len(a.DeferredServices) == 0 {
		return "the agent has fetched the job again since, with its services"
	}
	return ""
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
	state, err := t.readState()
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

// revert takes back one step, or says why it cannot be.
func revert(ctx context.Context, env *step.Env, s step.Step) (reason string, err error) {
	err = s.Revert(ctx, env)
	if _, kept := errors.AsType[step.Kept](err); kept || errors.Is(err, fsutil.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		return err.Error(), nil
	}
	return "", err
}
