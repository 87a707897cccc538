package repair

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/host"
)

// How much of past runs is kept.
const (
	keepAge   = 30 * 24 * time.Hour
	keepBytes = 1 << 30
	keepRuns  = 50
	// sizeEntries bounds the work of measuring one directory.
	sizeEntries = 20_000
)

// Expire deletes the runs that are too old, too many or too large, the repeats
// of a crash loop, and what a run killed before its journal left. It keeps the
// newest sound copy of state.db whatever its age, and the newest run whatever its size.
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
		} else if errors.Is(err, fs.ErrNotExist) && !exists(filepath.Join(dir, "dirs")) {
			errs = append(errs, t.discard(&journal{dir: dir}))
		}
	}
	lastGood := slices.IndexFunc(runs, func(j *journal) bool { return j.Backup != nil && j.Backup.Sound })
	var total int64
	for i, j := range runs {
		size := int64(0)
		if len(runs) > 1 {
			size = j.size()
		}
		repeat := i > 0 && i+1 < len(runs) && j.repeats(runs[i-1]) && j.repeats(runs[i+1])
		full := i > 0 && (total+size > keepBytes || i >= keepRuns)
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

// repeats reports whether two runs did the same, as in a crash loop. Of such a
// series the first and the latest are enough.
func (j *journal) repeats(other *journal) bool {
	return j.Command == "prestart" && other.Command == j.Command &&
		slices.EqualFunc(j.Changes, other.Changes, func(a, b change) bool { return a.What == b.What })
}

// besideDirs lists the places outside the run's own directory where it set things aside.
func (j *journal) besideDirs() []string {
	var dirs []string
	for _, c := range j.Changes {
		dir := filepath.Dir(c.Path)
		ours := filepath.Base(dir) == j.ID && filepath.Base(filepath.Dir(dir)) == besideDir
		if c.Kind == kindDir && ours && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (j *journal) size() int64 {
	var total int64
	for _, dir := range append(j.besideDirs(), j.dir) {
		size, _, _ := host.TreeSize(dir, sizeEntries)
		total += size
	}
	return total
}

// discardDirs deletes the directories that the run set aside.
func (j *journal) discardDirs() error {
	for _, dir := range j.besideDirs() {
		if err := host.RemoveTree(dir); err != nil {
			return err
		}
		_ = os.Remove(filepath.Dir(dir)) // Goes with the last run that used it.
	}
	return host.RemoveTree(filepath.Join(j.dir, "dirs"))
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
	if err := host.RemoveTree(j.dir); err != nil {
		return err
	}
	_ = os.Remove(t.runsDir()) // Goes with the last run.
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
