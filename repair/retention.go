package repair

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// How much of past runs is kept.
const (
	keepAge  = 30 * 24 * time.Hour
	keepRuns = 50
)

// Expire deletes every run that is over 30 days old. It deletes a younger one if there are too many,
// if their backups take too much room, or if it is a repeat in a crash loop, but never a directory that
// Nomad itself would have kept. A run that is being made or undone is left alone.
//
// agentStarted is a time at which the agent was seen to have started, or zero. From the runs before
// that, it also deletes the directories that the agent would have deleted.
func (t *Target) Expire(now, agentStarted time.Time) error {
	runs, err := t.lockRuns()
	errs := []error{err}
	t.judge(runs, now, agentStarted)
	// Deleting can take long, and must not hold up an undo of another run.
	for _, r := range runs {
		if r.expire == nil {
			r.unlock()
		}
	}
	for _, r := range runs {
		if r.expire != nil {
			errs = append(errs, r.expire())
			r.unlock()
		}
	}
	return errors.Join(append(errs, t.expireStrays(now))...)
}

// storedRun is a past run whose lock expiry holds.
type storedRun struct {
	*journal
	unlock func()
	// unread is why the journal could not be read. The run then has only what its name tells.
	unread error
	// expire deletes what is due, and is nil if nothing is.
	expire func() error
}

// lockRuns returns the runs that nobody else is using, newest first.
func (t *Target) lockRuns() (runs []*storedRun, err error) {
	ids, err := t.runIDs()
	for _, id := range slices.Backward(ids) {
		p := t.placeOf(id)
		unlock, failed := p.lock()
		if failed != nil {
			if !errors.Is(failed, fsutil.ErrLocked) && !errors.Is(failed, fs.ErrNotExist) {
				err = errors.Join(err, failed)
			}
			continue
		}
		r := &storedRun{unlock: unlock}
		if r.journal, r.unread = readJournal(p); r.unread != nil {
			r.journal = &journal{ID: id, Started: timeOf(id), place: p}
		}
		runs = append(runs, r)
	}
	return runs, err
}

// judge decides what is to be deleted of each run.
func (t *Target) judge(runs []*storedRun, now, agentStarted time.Time) {
	room := int64(step.KeepBytes)
	if s, err := fsutil.SpaceOf(t.Layout.DataDir); err == nil && (node.Disk{Free: s.Free, Total: s.Total}).Spare() < 0 {
		room = 0
	}
	lastBackup := slices.IndexFunc(runs, func(r *storedRun) bool { return r.Backup != nil })
	lastSound := slices.IndexFunc(runs, func(r *storedRun) bool { return r.Backup != nil && r.Backup.Sound })
	for i, r := range runs {
		untilStart, lasting := t.setAside(r.journal)
		if !r.Started.Before(agentStarted) {
			untilStart = nil
		}
		copies, size := r.copies()
		alwaysKept := i == 0 || i == lastBackup || i == lastSound
		tooLarge := !alwaysKept && size > 0 && size > room
		repeat := r.repeats(nearest(slices.Backward(runs[:i]), r.Command)) && r.repeats(nearest(slices.All(runs[i+1:]), r.Command))
		switch surplus := tooLarge || !alwaysKept && (repeat || i >= keepRuns); {
		case now.Sub(r.Started) > keepAge,
			// It was killed before it wrote its journal, or while it was being deleted.
			errors.Is(r.unread, fs.ErrNotExist) && len(lasting) == 0,
			surplus && r.unread == nil && len(lasting) == 0:
			r.expire = func() error { return t.discard(r.journal) }
		case tooLarge && r.unread == nil:
			r.expire = func() error { return removeAll(slices.Concat(copies, untilStart)) }
		default:
			if room -= size; len(untilStart) > 0 {
				r.expire = func() error { return removeAll(untilStart) }
			}
		}
	}
}

// nearest returns the first of the runs that is by the same command, or nil if a person's run comes before it.
func nearest(runs iter.Seq2[int, *storedRun], command string) *journal {
	for _, r := range runs {
		if r.Command == command {
			return r.journal
		}
		if r.Command == "repair" {
			break
		}
	}
	return nil
}

// repeats reports whether two runs did the same, as in a crash loop. Of such a
// series the first and the latest are enough.
func (j *journal) repeats(other *journal) bool {
	return other != nil && (j.Command == "prestart" || j.Command == "poststart") &&
		slices.EqualFunc(j.Steps, other.Steps, func(a, b step.Entry) bool { return a.What == b.What })
}

// copies lists the run's files other than its journal, which are copies of state.db, with their size in all.
func (j *journal) copies() (paths []string, size int64) {
	entries, _ := os.ReadDir(j.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !entry.IsDir() && entry.Name() != journalName {
			paths, size = append(paths, filepath.Join(j.dir, entry.Name())), size+info.Size()
		}
	}
	return paths, size
}

// besideRoots are the folders in which runs keep what is on another filesystem.
func (t *Target) besideRoots() (roots []string) {
	for _, dir := range []string{t.Layout.AllocDir, t.Layout.AllocMountsDir} {
		if dir != "" {
			roots = append(roots, filepath.Join(dir, step.BesideDir))
		}
	}
	return roots
}

// besideDirs lists the places outside the run's own directory where it may have set things aside.
func (t *Target) besideDirs(j *journal) (dirs []string) {
	roots := t.besideRoots()
	// A copy of a data directory has journals that name the original's files.
	if t.madeHere(j) {
		for _, c := range j.Steps {
			moved, _ := c.Step.(step.SetAside)
			if root := filepath.Dir(filepath.Dir(moved.Dest)); filepath.Base(root) == step.BesideDir && !slices.Contains(roots, root) {
				roots = append(roots, root)
			}
		}
	}
	for _, root := range roots {
		if dir := filepath.Join(root, j.ID); !isAbsent(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (t *Target) madeHere(j *journal) bool {
	return j.StateDB != "" && fsutil.Same(filepath.Dir(j.StateDB), t.Layout.StateDir())
}

// setAside lists the directories that the run still holds. One is lasting unless its journal says
// that Nomad would have deleted it, which those of earlier releases never do.
func (t *Target) setAside(j *journal) (untilStart, lasting []string) {
	collected := map[string]bool{}
	for _, e := range j.Steps {
		if moved, _ := e.Step.(step.SetAside); moved.UntilStart {
			collected[filepath.Base(moved.Dest)] = true
		}
	}
	for _, place := range append(t.besideDirs(j), filepath.Join(j.dir, asideName)) {
		entries, err := os.ReadDir(place)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			lasting = append(lasting, place)
		}
		for _, entry := range entries {
			if path := filepath.Join(place, entry.Name()); collected[strings.TrimSuffix(entry.Name(), expiredSuffix)] {
				untilStart = append(untilStart, path)
			} else {
				lasting = append(lasting, path)
			}
		}
	}
	return untilStart, lasting
}

// expiredSuffix marks what is being deleted, so that undo never puts back half a directory.
const expiredSuffix = ".expired"

func removeAll(paths []string) error {
	var errs []error
	for _, path := range paths {
		// On a full disk the rename may fail, and deleting matters all the more.
		if marked := strings.TrimSuffix(path, expiredSuffix) + expiredSuffix; marked != path && fsutil.Move(path, marked) == nil {
			path = marked
		}
		errs = append(errs, fsutil.RemoveTree(path))
		if place := filepath.Dir(path); filepath.Base(filepath.Dir(place)) == step.BesideDir {
			removeIfEmpty(place)
		}
	}
	return errors.Join(errs...)
}

// removeIfEmpty removes a run's folder, and the folder of such folders with the last of them.
func removeIfEmpty(dir string) { _, _ = os.Remove(dir), os.Remove(filepath.Dir(dir)) }

// discard deletes a run. The journal goes before the backup, so that what a crash leaves is never taken
// for a whole run. A directory that cannot be deleted, as with a mount in it, does not keep the backup.
func (t *Target) discard(j *journal) error {
	untilStart, lasting := t.setAside(j)
	copies, _ := j.copies()
	if err := removeAll(slices.Concat(untilStart, lasting)); err != nil {
		return errors.Join(err, removeAll(copies))
	}
	for _, dir := range t.besideDirs(j) {
		removeIfEmpty(dir)
	}
	// The journal on the disk is the older of the two, so it must not be the one that a crash leaves.
	for _, dir := range []string{j.dir, j.spare} {
		if present, _ := fsutil.Exists(filepath.Join(dir, journalName)); present {
			if err := os.Remove(filepath.Join(dir, journalName)); err != nil {
				return err
			}
		}
	}
	if isAbsent(j.dir) {
		return nil
	}
	if err := fsutil.RemoveTree(j.dir); err != nil {
		return err
	}
	removeIfEmpty(j.dir)
	return nil
}

// expireStrays deletes, when its 30 days are over, what was set aside by a run that somebody has deleted.
func (t *Target) expireStrays(now time.Time) error {
	var errs []error
	for _, root := range t.besideRoots() {
		ids, _ := runsIn(root)
		for _, id := range ids {
			if dir := filepath.Join(root, id); now.Sub(timeOf(id)) > keepAge && isAbsent(filepath.Join(t.runsDir(), id)) {
				errs = append(errs, fsutil.RemoveTree(dir))
				removeIfEmpty(dir)
			}
		}
	}
	return errors.Join(errs...)
}

// isAbsent is false too if it cannot be told.
func isAbsent(path string) bool {
	present, err := fsutil.Exists(path)
	return !present && err == nil
}
