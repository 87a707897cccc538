package repair

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/step"
)

// runsDir holds a directory for each run that changed something.
func (t *Target) runsDir() string { return filepath.Join(t.Layout.DataDir, step.RunsDir) }

// spareRunsDir takes the journals for which the disk has no room. Each data directory has
// its own, since a host can have two clients.
func (t *Target) spareRunsDir() string {
	dir, _ := filepath.Abs(t.Layout.DataDir)
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	sum := sha256.Sum256([]byte(dir))
	return filepath.Join(t.host().Root, fsutil.RunDir, "runs-"+hex.EncodeToString(sum[:8]))
}

// place is where one run is kept. Either of its directories may be absent.
type place struct {
	// dir is in the data directory. Copies of state.db go nowhere else.
	dir string
	// spare is under /run, and holds nothing but a journal. One that is there is newer than the one in dir.
	spare string
}

func (t *Target) placeOf(id string) place {
	return place{filepath.Join(t.runsDir(), id), filepath.Join(t.spareRunsDir(), id)}
}

// hasSpare is false too for a user who may not look.
func (p place) hasSpare() bool {
	present, _ := fsutil.Exists(filepath.Join(p.spare, journalName))
	return present
}

// lock keeps other statedoctors away from the run. It gives fsutil.ErrLocked if one has it, and
// fs.ErrNotExist if the run is gone. A spare directory may hold the only lock, so it is removed only here.
func (p place) lock() (unlock func(), err error) {
	var held []func()
	release := func() {
		for _, unlock := range slices.Backward(held) {
			unlock()
		}
	}
	for _, dir := range []string{p.dir, p.spare} {
		switch unlock, err := fsutil.LockDir(dir); {
		case err == nil:
			held = append(held, unlock)
		case errors.Is(err, fsutil.ErrLocked), dir == p.dir && !errors.Is(err, fs.ErrNotExist):
			release()
			return nil, err
		}
	}
	if len(held) == 0 {
		return nil, &fs.PathError{Op: "lock", Path: p.dir, Err: fs.ErrNotExist}
	}
	return func() {
		if present, _ := fsutil.Exists(p.spare); present && !p.hasSpare() {
			_ = fsutil.RemoveTree(p.spare)
			_ = os.Remove(filepath.Dir(p.spare))
		}
		release()
	}, nil
}

// save writes the journal to the disk or, if that has no room, under /run.
func (j *journal) save() error {
	err := j.saveOnDisk()
	if !fsutil.NoRoom(err) {
		return err
	}
	failed := os.MkdirAll(j.spare, 0o700)
	if failed == nil {
		failed = j.writeTo(j.spare)
	}
	if failed != nil {
		return fmt.Errorf("%w, and %w", err, failed)
	}
	return nil
}

func (j *journal) saveOnDisk() error {
	if err := j.makeDir(); err != nil {
		return err
	}
	if err := j.writeTo(j.dir); err != nil || !j.hasSpare() {
		return err
	}
	return os.Remove(filepath.Join(j.spare, journalName))
}

// makeDir is for a run that began when the disk had no room for its directory.
func (p place) makeDir() error {
	if isAbsent(p.dir) {
		return mkdirNew(p.dir)
	}
	return nil
}

func (j *journal) writeTo(dir string) error {
	return fsutil.WriteAtomic(filepath.Join(dir, journalName), 0o600, func(w io.Writer) error {
		return json.NewEncoder(w).Encode(j)
	})
}

// newRunDir makes and locks the directory of the next run.
func (t *Target) newRunDir(now time.Time) (id string, unlock func(), err error) {
	ids, err := t.runIDs()
	if err != nil {
		return "", nil, err
	}
	sequence := 1
	if len(ids) > 0 {
		sequence += sequenceOf(ids[len(ids)-1])
	}
	id = fmt.Sprintf("%04d-%s", sequence, now.Format(runTime))
	p := t.placeOf(id)
	made, other := p.dir, p.spare
	if err = mkdirNew(made); fsutil.NoRoom(err) {
		made, other = other, made
		if failed := cmp.Or(os.MkdirAll(filepath.Dir(made), 0o700), os.Mkdir(made, 0o700)); failed != nil {
			return "", nil, fmt.Errorf("%w, and %w", err, failed)
		}
	} else if err != nil {
		return "", nil, err
	}
	// Another run has taken the same name in the other place.
	if taken, _ := fsutil.Exists(other); taken {
		removeIfEmpty(made)
		return "", nil, &fs.PathError{Op: "mkdir", Path: other, Err: fs.ErrExist}
	}
	unlock, err = p.lock()
	return id, unlock, err
}

// mkdirNew durably makes a run's directory, which must not exist, and the folder of runs if need be.
func mkdirNew(dir string) error {
	runs := filepath.Dir(dir)
	if err := os.Mkdir(runs, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		_ = os.Remove(runs)
		return err
	}
	err := cmp.Or(fsutil.SyncDir(runs), fsutil.SyncDir(filepath.Dir(runs)))
	if err != nil {
		removeIfEmpty(dir)
	}
	return err
}

// runName is a sequence number, which orders runs whatever the clock does, and the time.
var runName = regexp.MustCompile(`^([0-9]{4,9})-([0-9]{8}T[0-9]{6}Z)$`)

const runTime = "20060102T150405Z"

// timeOf is the zero time for a name that has no real date.
func timeOf(id string) time.Time {
	at, _ := time.Parse(runTime, runName.FindStringSubmatch(id)[2])
	return at
}

func sequenceOf(id string) int {
	n, _ := strconv.Atoi(runName.FindStringSubmatch(id)[1])
	return n
}

// runIDs lists the runs, oldest first.
func (t *Target) runIDs() ([]string, error) {
	ids, err := runsIn(t.runsDir())
	// Only root may look there, and only root has runs there.
	spares, _ := runsIn(t.spareRunsDir())
	ids = append(ids, spares...)
	slices.SortFunc(ids, func(a, b string) int { return cmp.Or(cmp.Compare(sequenceOf(a), sequenceOf(b)), cmp.Compare(a, b)) })
	return slices.Compact(ids), err
}

func runsIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if entry.IsDir() && runName.MatchString(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}
