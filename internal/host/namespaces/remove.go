package namespaces

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// Remove disconnects each namespace and removes its file, unless it is occupied (ErrChanged).
// A pause container's sandbox is refused while it is mounted: it goes with its container.
// The errors are in the order of list. Once ctx has ended, the rest are left as they are.
func Remove(ctx context.Context, h *machine.Host, list []node.Namespace) []error {
	errs := make([]error, len(list))
	occupants := &census{host: h}
	var removed machine.Removals
	// The kernel takes milliseconds to delete an interface, nearly all of it waiting.
	const workers = 32
	machine.EachWith(workers, len(list), func(i int) {
		if errs[i] = ctx.Err(); errs[i] != nil {
			return
		}
		var ours bool
		if ours, errs[i] = unmountAll(h, list[i], occupants); ours {
			errs[i] = removed.Remove(i, list[i].Path)
		}
	})
	removed.Sync(errs)
	return errs
}

// unmountAll reports whether a plain file is left that should be removed.
func unmountAll(h *machine.Host, ns node.Namespace, occupants *census) (bool, error) {
	if present, err := fsutil.Exists(ns.Path); !present {
		return false, err
	}
	if !uuid.Is(ns.AllocID) || filepath.Base(ns.Path) != ns.AllocID {
		if identity, err := namespaceIdentity(ns.Path); err == nil && identity == "" {
			return false, nil // its container is gone, and Docker will collect the file
		}
		return false, fmt.Errorf("%s is not a namespace that Nomad made for allocation %q", ns.Path, ns.AllocID)
	}
	// Nomad mounts over a leftover, so there can be several.
	for h.Live() {
		identity, err := namespaceIdentity(ns.Path)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if identity == "" {
			break
		}
		if !ns.Mounted {
			return false, fmt.Errorf("%s has become a namespace: %w", ns.Path, fsutil.ErrChanged)
		}
		if err := occupants.checkVacant(ns.Path, identity); err != nil {
			return false, err
		}
		if err := unmountNamespace(ns.Path); err != nil {
			return false, err
		}
	}
	return true, nil
}

// censusLife is how long one look at every process answers for. A long removal looks again.
const censusLife = 500 * time.Millisecond

// census knows which namespaces are occupied. It is safe for concurrent use.
type census struct {
	host *machine.Host

	mu        sync.Mutex
	taken     time.Time
	occupants map[string]node.Process
	err       error
}

func (c *census) checkVacant(path, identity string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.taken) > censusLife {
		c.occupants, c.err = machine.Within(machine.RecheckTimeout, func() (map[string]node.Process, error) { return processes.Occupants(c.host) })
		c.taken = time.Now()
	}
	if p, ok := c.occupants[identity]; ok {
		return fmt.Errorf("process %d (%q) is in %s: %w", p.PID, p.Comm, path, fsutil.ErrChanged)
	}
	if c.err != nil {
		return fmt.Errorf("cannot tell whether %s is in use: %w", path, c.err)
	}
	return nil
}
