package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// Path is the reservation's file.
func (r Reservation) Path() string { return filepath.Join(r.Dir, r.IP.String()) }

// Release removes a reservation under host-local's lock, if it still has r's owner, or is
// still empty. Another owner's gives ErrChanged.
func (h *Host) Release(ctx context.Context, r Reservation) error {
	unlock, err := h.lockReservations(ctx, r.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	if held, err := r.held(); !held {
		return err
	}
	return removeFile(r.Path())
}

// Reserve writes a reservation under host-local's lock, unless the address has another's file,
// or an empty one (ErrChanged). It never creates r.Dir. With no r.Interface it writes the
// old format, which every release of host-local accepts.
func (h *Host) Reserve(ctx context.Context, r Reservation) error {
	if !r.IP.IsValid() || !IsAllocID(r.Owner) {
		return fmt.Errorf("cannot reserve %s for %q: an address and an allocation ID are needed", r.IP, r.Owner)
	}
	unlock, err := h.lockReservations(ctx, r.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	if held, err := r.held(); held || err != nil {
		return err
	}
	content := r.Owner
	if r.Interface != "" {
		content += "\r\n" + r.Interface
	}
	return RestoreFile(SavedFile{Path: r.Path(), Content: []byte(content), Mode: 0o600, UID: -1, GID: -1})
}

// RestoreReservation is RestoreFile under host-local's lock.
func (h *Host) RestoreReservation(ctx context.Context, f SavedFile) error {
	unlock, err := h.lockReservations(ctx, filepath.Dir(f.Path))
	if err != nil {
		return err
	}
	defer unlock()
	return RestoreFile(f)
}

// held reports whether r's file exists with r's owner. Another owner is ErrChanged.
func (r Reservation) held() (bool, error) {
	file, err := SaveFile(r.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if owner, _ := parseReservation(file.Content); owner != r.Owner {
		return false, fmt.Errorf("%s is held by %q: %w", r.IP, owner, ErrChanged)
	}
	return true, nil
}
