package host

import (
	"context"
	"errors"
	"path/filepath"
)

var errPending = errors.New("not implemented yet")

// Observe reads every source, and returns by the time ctx ends.
func (h *Host) Observe(ctx context.Context, hints []Hint) *Facts { return &Facts{} }

// Agents lists the running Nomad agents, and nothing else. With an error the list may be incomplete.
func (h *Host) Agents() ([]Agent, error) { return nil, errPending }

// Path is the reservation's file.
func (r Reservation) Path() string { return filepath.Join(r.Dir, r.IP.String()) }

// SaveFile reads a regular file of at most 1 MiB. A missing one gives fs.ErrNotExist.
func SaveFile(path string) (SavedFile, error) { return SavedFile{}, errPending }

// RestoreFile puts a saved file back. It never replaces a different file (ErrChanged)
// and never creates a directory.
func RestoreFile(f SavedFile) error { return errPending }

// Release removes a reservation under host-local's lock, if it still has r's owner.
func (h *Host) Release(ctx context.Context, r Reservation) error { return errPending }

// Reserve writes a reservation under host-local's lock, unless another owner holds it.
func (h *Host) Reserve(ctx context.Context, r Reservation) error { return errPending }

// RestoreReservation is RestoreFile under host-local's lock.
func (h *Host) RestoreReservation(ctx context.Context, f SavedFile) error { return errPending }

// RemoveResult removes a cached result, if it is still its owner's.
func (h *Host) RemoveResult(r CachedResult) error { return errPending }

// RemoveRules removes a group's rules and own chains.
func (h *Host) RemoveRules(ctx context.Context, g RuleGroup) error { return errPending }

// RestoreRules puts back whatever is missing of a group.
func (h *Host) RestoreRules(ctx context.Context, g RuleGroup) error { return errPending }

// RemoveNamespace unmounts and removes a namespace file, unless it is occupied (ErrChanged).
// A pause container's sandbox is refused: it goes with RemoveContainer.
func (h *Host) RemoveNamespace(ns Namespace) error { return errPending }

// RemoveContainer removes a container, and never its volumes. A running one is refused
// (ErrChanged) unless it is a pause container or stop is set.
func (h *Host) RemoveContainer(ctx context.Context, c Container, stop bool) error { return errPending }

// StopProcess ends a strongly identified process: TERM, a bounded wait, KILL.
func (h *Host) StopProcess(ctx context.Context, p Process) error { return errPending }

// SetAside unmounts what is under d and renames it to dest, whose parent must exist on the
// same filesystem. A foreign mount refuses it (ErrMounted) unless unmountForeign is set.
// Set an allocation's DirAllocMounts entries aside before its DirAlloc.
func (h *Host) SetAside(d Directory, dest string, unmountForeign bool) error { return errPending }

// MoveBack undoes SetAside's rename. The mounts are not made again.
func (h *Host) MoveBack(d Directory, dest string) error { return errPending }

// RemoveEmptyTree removes a tree of empty directories, by rmdir alone.
func (h *Host) RemoveEmptyTree(path string) error { return errPending }

// RemoveTree deletes path and all beneath it. It never follows a symlink and never crosses a mount (ErrMounted).
func RemoveTree(path string) error { return errPending }

// TreeSize adds up the bytes under path, looking at no more than maxEntries entries.
func TreeSize(path string, maxEntries int) (size int64, complete bool, err error) {
	return 0, false, errPending
}
