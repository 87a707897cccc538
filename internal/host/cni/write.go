package cni

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// Files changes the plugins' files. Its arguments carry their own paths, so it needs no setting up.
type Files struct{}

// ReleaseAll removes reservations under host-local's lock, each if it still has its owner, or is
// still empty. Another owner's gives ErrChanged. The errors are in the order of list.
func (Files) ReleaseAll(ctx context.Context, list []node.Reservation) []error {
	errs := make([]error, len(list))
	byDir := map[string][]int{}
	for i, r := range list {
		byDir[r.Dir] = append(byDir[r.Dir], i)
	}
	var removed machine.Removals
	for dir, items := range byDir {
		unlock, err := lockReservations(ctx, dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		for _, i := range items {
			held := false
			if errs[i] = err; err == nil {
				held, errs[i] = isHeld(list[i])
			}
			if held {
				errs[i] = removed.Remove(i, list[i].Path())
			}
		}
		if err == nil {
			unlock()
		}
	}
	removed.Sync(errs)
	return errs
}

// RemoveResults removes cached results, each if it is still its owner's. The errors are in the order of list.
func (Files) RemoveResults(list []node.CachedResult) []error {
	errs := make([]error, len(list))
	var removed machine.Removals
	for i, r := range list {
		switch now, err := readResult(r.Path, r.Network); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			errs[i] = err
		case now.Owner != r.Owner:
			errs[i] = fmt.Errorf("%s belongs to %s: %w", r.Path, now.Owner, fsutil.ErrChanged)
		default:
			errs[i] = removed.Remove(i, r.Path)
		}
	}
	removed.Sync(errs)
	return errs
}

// Reserve writes a reservation under host-local's lock, unless the address has another's file,
// or an empty one (ErrChanged). It never creates r.Dir. With no r.Interface it writes the
// old format, which every release of host-local accepts.
func (Files) Reserve(ctx context.Context, r node.Reservation) error {
	if !r.IP.IsValid() || !uuid.Is(r.Owner) {
		return fmt.Errorf("cannot reserve %s for %q: an address and an allocation ID are needed", r.IP, r.Owner)
	}
	unlock, err := lockReservations(ctx, r.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	if held, err := isHeld(r); held || err != nil {
		return err
	}
	return fsutil.RestoreFile(fsutil.SavedFile{Path: r.Path(), Content: contentOf(r), Mode: 0o600, UID: -1, GID: -1})
}

// HandOver is Reserve for an address whose file may still name the former owner, or be empty if that is "".
// The file is swapped, so that the address is at no moment free.
func (f Files) HandOver(ctx context.Context, r node.Reservation, former string) error {
	unlock, err := lockReservations(ctx, r.Dir)
	if err != nil {
		return err
	}
	old := r
	old.Owner = former
	// Reserve reports whatever else the file holds.
	if held, _ := isHeld(old); held {
		defer unlock()
		return fsutil.ReplaceSmall(r.Path(), 0o600, contentOf(r))
	}
	unlock()
	return f.Reserve(ctx, r)
}

func contentOf(r node.Reservation) []byte {
	if r.Interface == "" {
		return []byte(r.Owner)
	}
	return []byte(r.Owner + "\r\n" + r.Interface)
}

// RestoreReservation is RestoreFile under host-local's lock.
func (Files) RestoreReservation(ctx context.Context, f fsutil.SavedFile) error {
	unlock, err := lockReservations(ctx, filepath.Dir(f.Path))
	if err != nil {
		return err
	}
	defer unlock()
	return fsutil.RestoreFile(f)
}

// isHeld reports whether r's file exists with r's owner. Another owner is ErrChanged.
func isHeld(r node.Reservation) (bool, error) {
	file, err := fsutil.ReadSmall(r.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if owner, _ := parseReservation(file.Content); owner != r.Owner {
		return false, fmt.Errorf("%s is held by %q: %w", r.IP, owner, fsutil.ErrChanged)
	}
	return true, nil
}
