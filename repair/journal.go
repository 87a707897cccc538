package repair

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
)

const (
	journalVersion = 1
	journalName    = "journal.json"
	backupName     = "state.db"
	// maxJournalBytes is about twenty times what pruning 10,000 allocations writes.
	maxJournalBytes = 256 << 20
)

// journal is a run's record on disk. It is written and synced before the
// changes that it lists are made, so some of them may not have been; reverting
// one that was not made does nothing.
type journal struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	// StateDB is the file that the run was made on.
	StateDB string   `json:"state_db"`
	Fixes   []string `json:"fixes"`
	Changes []change `json:"changes"`

	// Before and After identify state.db around the run; nil means that there was none.
	Before *boltstate.Fingerprint `json:"before"`
	After  *boltstate.Fingerprint `json:"after"`
	// Next is set during a write, to as much as is known of its result.
	Next   *boltstate.Fingerprint `json:"next,omitempty"`
	Backup *backup                `json:"backup,omitempty"`

	Finished bool `json:"finished"`
	Undone   bool `json:"undone,omitempty"`

	dir string
}

// backup describes the run's copy of state.db from before its first change.
type backup struct {
	SHA256 string `json:"sha256"`
	// Sound is false for the copy of a damaged file.
	Sound bool `json:"sound"`
}

// change is one step, with what it takes to revert it.
type change struct {
	Kind changeKind `json:"kind"`
	What string     `json:"what"`

	File        *host.SavedFile   `json:"file,omitempty"`
	Reservation *host.Reservation `json:"reservation,omitempty"`
	Rules       *host.RuleGroup   `json:"rules,omitempty"`
	Dir         *host.Directory   `json:"dir,omitempty"`
	Path        string            `json:"path,omitempty"`
	Content     []byte            `json:"content,omitempty"`
	Records     []boltstate.Path  `json:"records,omitempty"`
}

type changeKind string

const (
	kindFinal     changeKind = "final"     // cannot be reverted
	kindFile      changeKind = "file"      // File was removed
	kindReleased  changeKind = "released"  // File, a reservation, was removed
	kindReserved  changeKind = "reserved"  // Reservation was made
	kindRules     changeKind = "rules"     // Rules were removed
	kindDir       changeKind = "dir"       // Dir was moved to Path
	kindWritten   changeKind = "written"   // Path was given Content; File is what it held
	kindRecords   changeKind = "records"   // Records were edited
	kindRebuilt   changeKind = "rebuilt"   // a damaged state.db was replaced
	kindCompacted changeKind = "compacted" // state.db was replaced with the same records
)

// whole reports whether the change has what its kind needs.
func (c change) whole() bool {
	switch c.Kind {
	case kindFile, kindReleased:
		return c.File != nil
	case kindReserved:
		return c.Reservation != nil
	case kindRules:
		return c.Rules != nil
	case kindDir:
		return c.Dir != nil && c.Path != ""
	case kindFinal, kindWritten, kindRecords, kindRebuilt, kindCompacted:
		return true
	}
	return false
}

// mayBeMade reports whether a change that failed can have happened all the same,
// as when a directory was moved and the sync after it found the disk full. Left
// out of the journal, such a directory would be deleted with its run.
func (c change) mayBeMade() bool {
	switch c.Kind {
	case kindDir:
		return exists(c.Path)
	case kindFile, kindReleased:
		return !exists(c.File.Path)
	case kindReserved:
		return exists(c.Reservation.Path())
	case kindWritten:
		now, err := host.SaveFile(c.Path)
		return err == nil && bytes.Equal(now.Content, c.Content)
	case kindFinal:
		return false
	}
	return true
}

func (j *journal) has(kinds ...changeKind) bool {
	return slices.ContainsFunc(j.Changes, func(c change) bool { return slices.Contains(kinds, c.Kind) })
}

func (j *journal) save() error {
	return fsutil.WriteAtomic(filepath.Join(j.dir, journalName), 0o600, func(w io.Writer) error {
		return json.NewEncoder(w).Encode(j)
	})
}

func readJournal(dir string) (*journal, error) {
	path := filepath.Join(dir, journalName)
	data, err := fsutil.ReadFile(path, maxJournalBytes)
	if err != nil {
		return nil, err
	}
	j := &journal{dir: dir}
	err = json.Unmarshal(data, j)
	switch {
	case j.Version > journalVersion:
		return nil, fmt.Errorf("%s has version %d, which needs a newer statedoctor", path, j.Version)
	case err != nil || j.Version < 1 || j.ID != filepath.Base(dir) ||
		slices.ContainsFunc(j.Changes, func(c change) bool { return !c.whole() }):
		return nil, fmt.Errorf("%s is damaged", path)
	}
	return j, nil
}

// runsDir holds a directory for each run that changed something.
func (t *Target) runsDir() string { return filepath.Join(t.Layout.DataDir, "statedoctor") }

// runName is a sequence number, which orders runs whatever the clock does, and the time.
var runName = regexp.MustCompile(`^([0-9]{4,9})-[0-9]{8}T[0-9]{6}Z$`)

func sequenceOf(id string) int {
	n, _ := strconv.Atoi(runName.FindStringSubmatch(id)[1])
	return n
}

// runIDs lists the runs, oldest first.
func (t *Target) runIDs() ([]string, error) {
	entries, err := os.ReadDir(t.runsDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if entry.IsDir() && runName.MatchString(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(sequenceOf(a), sequenceOf(b)) })
	return ids, err
}

// checksum is the SHA-256 of what passes through it.
type checksum struct{ hash.Hash }

func newChecksum() checksum { return checksum{sha256.New()} }

func (c checksum) String() string { return hex.EncodeToString(c.Sum(nil)) }

func (c checksum) tee(write func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) error { return write(io.MultiWriter(w, c)) }
}

// checkBackup returns the path of the run's backup, having made sure that it is as it was written.
func (j *journal) checkBackup() (string, error) {
	path := filepath.Join(j.dir, backupName)
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := newChecksum()
	if _, err := io.Copy(sum, f); err != nil {
		return "", err
	}
	if j.Backup == nil || sum.String() != j.Backup.SHA256 {
		return "", fmt.Errorf("the backup %s has changed since it was made", path)
	}
	return path, nil
}
