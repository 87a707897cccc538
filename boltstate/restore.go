package boltstate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// RestorePaths makes the records and buckets at the paths equal to those in a
// backup, in one transaction, deleting what the backup lacks. The paths are as
// Edit.Paths gives them. A bucket above one of them goes too if it is left
// empty and the backup lacks it. The backup must have lost no record.
func (f *File) RestorePaths(backupPath string, paths []Path) error {
	backup, err := Open(backupPath, Shared)
	if err != nil {
		return err
	}
	defer backup.Close()
	r := restorer{wanted: map[string]bool{}, above: map[string]Path{}}
	for _, path := range paths {
		if len(path) == 0 {
			return errors.New("cannot restore an empty path")
		}
		r.wanted[path.id()] = true
		for n := 1; n < len(path); n++ {
			r.above[path[:n].id()] = path[:n]
		}
	}
	r.absent = maps.Clone(r.above)
	return f.update(func(t *transaction) error {
		r.transaction = t
		return r.restore(backup, paths)
	})
}

// id returns a map key that no other path has.
func (p Path) id() string { return fmt.Sprintf("%q", []string(p)) }

type restorer struct {
	*transaction
	wanted map[string]bool
	// above has the buckets above the wanted paths, and absent those of them
	// that the backup has not shown yet.
	above, absent map[string]Path
}

func (r *restorer) restore(backup *File, paths []Path) error {
	for _, path := range paths {
		remove := r.delete
		if len(path) == 2 && path[0] == bucketChecks && strings.HasSuffix(path[1], "_") {
			remove = func(p Path) error { return r.deleteChecks(p[1]) }
		}
		if err := remove(path); err != nil {
			return err
		}
	}
	scanned, err := backup.scan(pages.Position{}, func(top, entry *pages.Item) error {
		path := Path{string(top.Key)}
		if entry == nil {
			return r.copyWanted(path, top)
		}
		if r.wanted[path.id()] {
			return r.putItem(path.child(string(entry.Key)), entry)
		}
		return r.copyWanted(path.child(string(entry.Key)), entry)
	})
	if err != nil {
		return err
	}
	if _, lost := scanned.Report(); len(lost) > 0 {
		return fmt.Errorf("the backup %s is damaged and has lost records", backup.name)
	}

	deepestFirst := func(a, b Path) int { return len(b) - len(a) }
	for _, path := range slices.SortedFunc(maps.Values(r.absent), deepestFirst) {
		if b := r.bucket(path); b != nil {
			if first, _ := b.Cursor().First(); first != nil {
				continue
			}
			if err := r.delete(path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *restorer) copyWanted(path Path, it *pages.Item) error {
	id := path.id()
	delete(r.absent, id)
	if r.wanted[id] {
		return r.putItem(path, it)
	}
	if len(path) == 2 && path[0] == bucketChecks {
		if allocID, _, ok := strings.Cut(path[1], "_"); ok && r.wanted[Path{bucketChecks, allocID + "_"}.id()] {
			return r.putItem(path, it)
		}
	}
	if r.above[id] == nil {
		return nil
	}
	for i := range it.Children {
		child := &it.Children[i]
		if err := r.copyWanted(path.child(string(child.Key)), child); err != nil {
			return err
		}
	}
	return nil
}
