package repair

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/step"
)

// fileAction is what an undo does to state.db.
type fileAction int

const (
	leaveFile fileAction = iota
	removeFile
	replaceFile
	restoreRecords
)

// chooseFileAction decides what becomes of state.db, whose fingerprint is now, or refuses the undo.
func (u *undo) chooseFileAction(now *boltstate.Fingerprint, force bool) error {
	j := u.journal
	if !u.untouched && !force {
		cost := ""
		if j.replacedDamage() || j.Before == nil && has[step.Edit](j, nil) {
			cost = ", replacing the whole file, after which the agent no longer manages its running tasks"
		}
		return fmt.Errorf("state.db has changed since run %s: the agent or a later repair has run; --force reverts it all the same%s", j.ID, cost)
	}
	lostBackup := j.Backup != nil && isAbsent(j.backupPath())
	if lostBackup && !force {
		return fmt.Errorf("the backup of state.db has been deleted from run %s, so its records cannot be put back; --force reverts the rest", j.ID)
	}
	switch {
	case j.Backup == nil && j.Before != nil || !has(j, step.ChangesStateDB) || u.asBefore:
		return nil
	case lostBackup:
		for i, c := range j.Steps {
			if step.ChangesStateDB(c.Step) {
				u.whyKept[i] = "the run's backup of state.db has been deleted"
			}
		}
		return nil
	case j.Before == nil:
		u.action = removeFile
		return nil
	}
	switch err := j.checkBackup(); {
	case err != nil:
		return err
	case now == nil:
		return fmt.Errorf("there is no state.db to revert; the run's backup is %s", j.backupPath())
	case u.untouched || j.replacedDamage():
		u.action = replaceFile
		return nil
	}
	u.action = restoreRecords
	return u.chooseRecords()
}

// freshTxID is the highest transaction of a state.db that was only just created.
const freshTxID = 3

// isAsBefore reports whether state.db is the file that the run found. A rebuilt file counts
// its transactions from the start, so in use it can come to have the old one's fingerprint.
func (j *journal) isAsBefore(now *boltstate.Fingerprint) (bool, error) {
	if same := sameFingerprint(now, j.Before); !same || j.Backup == nil || sameFingerprint(now, j.After) {
		return same, nil
	}
	return j.matchesBackup(j.StateDB)
}

// leftAs reports whether state.db is as the run left it.
func (j *journal) leftAs(now *boltstate.Fingerprint) bool {
	switch {
	case sameFingerprint(now, j.After):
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

// chooseRecords finds what can be put back in a file that an agent has used since the run.
func (u *undo) chooseRecords() error {
	before, err := u.stateBefore()
	if err != nil {
		return err
	}
	now, err := u.stateNow()
	if err != nil {
		return err
	}
	for i, c := range u.journal.Steps {
		if _, compacted := c.Step.(step.Rebuild); compacted {
			u.whyKept[i] = "the compacted file has been used since"
		}
		edit, _ := c.Step.(step.Edit)
		if len(edit.Records) == 0 {
			continue
		}
		if reason := cmp.Or(outgrown(edit.Records[0], before, now), takenBack(edit.Edit, now)); reason != "" {
			u.whyKept[i] = reason
		} else {
			u.records = append(u.records, edit.Records...)
		}
	}
	return nil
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

// revertStateDB needs the lock, unless the file is left as it is.
func (u *undo) revertStateDB() error {
	if u.action == leaveFile {
		return nil
	}
	if u.DB == nil {
		return boltstate.ErrLocked
	}
	// What is about to be overwritten is in no other backup.
	if replaced := filepath.Join(u.journal.dir, "before-undo.db"); !u.untouched && isAbsent(replaced) {
		if _, err := saveCopy(u.DB, replaced); err != nil {
			return err
		}
	}
	switch u.action {
	case removeFile:
		return u.DB.Remove()
	case replaceFile:
		return u.DB.Replace(u.journal.backupPath())
	}
	return u.DB.RestorePaths(u.journal.backupPath(), u.records)
}
