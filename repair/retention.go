package repair

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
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

// Expire deletes the runs that are too old, too many or too large, the repeats
// of a crash loop, and what a run killed before its journal left. It keeps the
// newest sound copy of state.db whatever its age, and the newest run whatever its size.
//
// On a Target that does not hold state.db, the agent has started since the last run.
// The directories of forgotten allocations, which it would have deleted by now, then
// go as soon as they are over the limit or the disk is nearly full.
func (t *Target) Expire(now time.Time) error {
	ids, err := t.runIDs()
	if err != nil {
		return err
	}
	var runs []*journal
	var errs []error
	for _, id := range slices.Backward(ids) {
		dir := filepath.Join(t.runsDir(), id)
		// A journal that cannot be read is left for a person, or a newer release.
		if j, err := readJournal(dir); err == nil {
			runs = append(runs, j)
		} else if errors.Is(err, fs.ErrNotExist) && isAbsent(filepath.Join(dir, "dirs")) {
			errs = append(errs, t.discard(&journal{dir: dir}))
		}
	}
	lastGood := slices.IndexFunc(runs, func(j *journal) bool { return j.Backup != nil && j.Backup.Sound })
	started := t.DB == nil && !isAbsent(t.Layout.StateDB)
	var total int64
	for i, j := range runs {
		var size int64
		if len(runs) > 1 || started {
			size = j.size()
		}
		if started && (total+size > step.KeepBytes || t.diskNearlyFull()) {
			errs = append(errs, j.discardForgotten())
			size = j.size()
		}
		repeat := j.repeats(nearest(slices.Backward(runs[:i]), j.Command)) && j.repeats(nearest(slices.All(runs[i+1:]), j.Command))
		full := i > 0 && (total+size > step.KeepBytes || i >= keepRuns)
		switch {
		case !repeat && !full && now.Sub(j.Started) <= keepAge:
			total += size
		case i != lastGood:
			errs = append(errs, t.discard(j))
		default:
			errs = append(errs, j.discardDirs())
		}
	}
	return errors.Join(errs...)
}

func (t *Target) diskNearlyFull() bool {
	return slices.ContainsFunc([]string{t.Layout.DataDir, t.Layout.AllocDir}, func(dir string) bool {
		free, total, err := fsutil.FreeSpace(dir)
		return err == nil && node.Disk{Free: free, Total: total}.Spare() < 0
	})
}

// nearest returns the first of the runs that is by the same command, or nil if a person's run comes before it.
func nearest(runs iter.Seq2[int, *journal], command string) *journal {
	for _, j := range runs {
		if j.Command == command {
			return j
		}
		if j.Command == "repair" {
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

// besideDirs lists the places outside the run's own directory where it set things aside.
func (j *journal) besideDirs() []string {
	var dirs []string
	for _, c := range j.Steps {
		moved, _ := c.Step.(step.SetAside)
		dir := filepath.Dir(moved.Dest)
		ours := filepath.Base(dir) == j.ID && filepath.Base(filepath.Dir(dir)) == step.BesideDir
		if ours && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (j *journal) size() int64 {
	var total int64
	for _, dir := range append(j.besideDirs(), j.dir) {
		size, _, _ := fsutil.TreeSize(dir, step.SizeEntries)
		total += size
	}
	return total
}

// discardForgotten deletes the directories that the run set aside as it pruned their allocations.
func (j *journal) discardForgotten() error {
	pruned := map[string]bool{}
	for _, e := range j.Steps {
		if edit, _ := e.Step.(step.Edit); len(edit.Records) > 0 && len(edit.Records[0]) == 2 {
			pruned[edit.Records[0][1]] = true
		}
	}
	places := append(j.besideDirs(), filepath.Join(j.dir, "dirs"))
	var errs []error
	for _, e := range j.Steps {
		if moved, _ := e.Step.(step.SetAside); pruned[moved.Dir.AllocID] && slices.Contains(places, filepath.Dir(moved.Dest)) {
			errs = append(errs, fsutil.RemoveTree(moved.Dest))
		}
	}
	return errors.Join(errs...)
}

// discardDirs deletes the directories that the run set aside.
func (j *journal) discardDirs() error {
	for _, dir := range j.besideDirs() {
		if err := fsutil.RemoveTree(dir); err != nil {
			return err
		}
		_ = os.Remove(filepath.Dir(dir)) // Goes with the last run that used it.
	}
	return fsutil.RemoveTree(filepath.Join(j.dir, "dirs"))
}

// discard deletes a run. The journal goes before the backup, so that what a
// crash leaves is never taken for a whole run.
func (t *Target) discard(j *journal) error {
	if err := j.discardDirs(); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(j.dir, journalName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := fsutil.RemoveTree(j.dir); err != nil {
		return err
	}
	_ = os.Remove(t.runsDir()) // Goes with the last run.
	return nil
}

// isAbsent is false too if it cannot be told.
func isAbsent(path string) bool {
	present, err := fsutil.Exists(path)
	return !present && err == nil
}
