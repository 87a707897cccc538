package machine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// Removals removes many files with one sync for each directory. It is safe for concurrent use.
type Removals struct {
	mu sync.Mutex
	// byDir lists the items whose file was in each directory.
	byDir map[string][]int
}

// Remove removes the file of item i. One that is already gone is no error.
func (r *Removals) Remove(i int, path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byDir == nil {
		r.byDir = map[string][]int{}
	}
	dir := filepath.Dir(path)
	r.byDir[dir] = append(r.byDir[dir], i)
	return nil
}

// Sync makes the removals durable. Where it cannot, it sets the errors of the items concerned.
func (r *Removals) Sync(errs []error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for dir, items := range r.byDir {
		if err := fsutil.SyncDir(dir); err != nil {
			for _, i := range items {
				errs[i] = err
			}
		}
	}
}
