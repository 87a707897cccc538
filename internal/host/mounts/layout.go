package mounts

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// place is a directory with every name that bind mounts and symlinks give it.
type place struct {
	at    location
	names []string
}

// named is dir by its own name alone.
func named(dir string) place {
	if dir == "" {
		return place{}
	}
	return place{names: []string{filepath.Clean(dir)}}
}

func placeOf(h *machine.Host, t Table, dir string) place {
	p := named(dir)
	if dir == "" {
		return p
	}
	resolved, err := h.Resolve(dir)
	if err != nil {
		// Whoever reads the directory meets the same error, and reports it.
		return p
	}
	p.addName(resolved)
	home := t.containing(resolved)
	if home == nil {
		return p
	}
	rel, _ := machine.Beneath(home.point, resolved)
	p.at = home.from
	p.at.path = filepath.Join(home.from.path, rel)
	for i, m := range t {
		if rel, ok := m.from.holds(p.at); ok {
			if name := filepath.Join(m.point, rel); t.containing(name) == &t[i] {
				p.addName(name)
			}
		}
	}
	return p
}

func (p *place) addName(name string) {
	if !slices.Contains(p.names, name) {
		p.names = append(p.names, name)
	}
}

// split returns the entry of p that path is in, and the rest of path.
func (p place) split(path string) (entry, rest string, ok bool) {
	for _, name := range p.names {
		if rel, ok := machine.Beneath(name, path); ok && rel != "" {
			entry, rest, _ = strings.Cut(rel, string(filepath.Separator))
			return entry, rest, true
		}
	}
	return "", "", false
}

// Layout is the mount table, and where the client's directories are in it.
type Layout struct {
	host                *machine.Host
	table               Table
	allocs, allocMounts place
	// isAllocDir caches, by path, a function that tells whether it is another name of alloc_dir.
	isAllocDir sync.Map
	// timeout is how long such a path may take to resolve.
	timeout time.Duration
}

// maxResolve is how long a path may take to resolve before it counts as being on a dead mount.
const maxResolve = 3 * time.Second

// ReadLayout leaves most of ctx's time to those who use its result, which is never nil.
// With an error, the client's directories may have names that it does not know.
func ReadLayout(ctx context.Context, h *machine.Host) (*Layout, error) {
	ctx, cancel := machine.Share(ctx, 3, maxResolve)
	defer cancel()
	deadline, _ := ctx.Deadline()
	timeout := time.Until(deadline)
	l, err := machine.Start(func() (*Layout, error) { return newLayout(h) }).Wait(ctx)
	if l == nil {
		l = &Layout{host: h, allocs: named(h.AllocDir), allocMounts: named(h.AllocMountsDir)}
	}
	l.timeout = timeout
	return l, err
}

func newLayout(h *machine.Host) (*Layout, error) {
	table, err := ReadTable(h)
	return &Layout{host: h, table: table, allocs: placeOf(h, table, h.AllocDir), allocMounts: placeOf(h, table, h.AllocMountsDir)}, err
}

// RootOwner returns the allocation from whose directory the root of another mount table was mounted.
func (l *Layout) RootOwner(other Table) (allocID, task string, ok bool) {
	for _, m := range other {
		if rel, ok := l.allocs.at.holds(m.from); ok && m.point == "/" {
			if id, task, _ := strings.Cut(rel, string(os.PathSeparator)); uuid.Is(id) {
				return id, task, true
			}
		}
	}
	return "", "", false
}

// Owner returns the allocation of this client in whose directories path lies.
func (l *Layout) Owner(path string) (allocID, task string, ok bool) {
	if entry, rest, ok := l.allocs.split(path); ok && uuid.Is(entry) {
		if task, _, _ = strings.Cut(rest, "/"); task == sharedDir {
			task = ""
		}
		return entry, task, true
	}
	if entry, _, ok := l.allocMounts.split(path); ok {
		return machine.SplitIDAndName(entry)
	}
	return "", "", false
}

// ClientDir returns the alloc_dir that a path inside an allocation's directory implies, if any.
func (l *Layout) ClientDir(path, allocID string) string {
	if !strings.HasPrefix(path, "/") {
		return ""
	}
	path = l.host.Rooted(path)
	if id, _, ok := l.Owner(path); ok && id == allocID {
		return l.host.AllocDir
	}
	dir, _, ok := strings.Cut(path+"/", "/"+allocID+"/")
	if !ok {
		return ""
	}
	same, _ := l.isAllocDir.LoadOrStore(dir, sync.OnceValue(func() bool {
		// Another client's directory may be on a dead mount.
		resolved, err := machine.Within(l.timeout, func() (string, error) { return l.host.Resolve(dir) })
		return err == nil && slices.Contains(l.allocs.names, resolved)
	}))
	if same.(func() bool)() {
		return l.host.AllocDir
	}
	return dir
}

// innerMount is a mount at or beneath an entry of a place.
type innerMount struct {
	Entry
	// rel is its path relative to the entry.
	rel     string
	foreign bool
}

// mountsByEntry sorts the mounts inside p by the entry that they are in, and classes them.
func (l *Layout) mountsByEntry(p place, kind node.DirKind) map[string][]innerMount {
	found := map[string][]innerMount{}
	for _, m := range l.table {
		if entry, rel, ok := p.split(m.point); ok {
			found[entry] = append(found[entry], innerMount{m, rel, !l.isNomads(m, kind, entry, rel)})
		}
	}
	for _, mounts := range found {
		// What sits inside a foreign mount is foreign, whatever it looks like.
		slices.SortStableFunc(mounts, func(a, b innerMount) int { return strings.Compare(a.rel, b.rel) })
		foreign := map[int]bool{}
		for i, m := range mounts {
			mounts[i].foreign = m.foreign || foreign[m.parent]
			foreign[m.id] = mounts[i].foreign
		}
	}
	return found
}

// isNomads reports whether m is one of the mounts that Nomad makes to build a task's directory.
func (l *Layout) isNomads(m Entry, kind node.DirKind, entry, rel string) bool {
	allocID, _, ok := uuid.Cut(entry)
	if !ok || kind == node.DirCSI {
		return false
	}
	if source, ok := l.allocs.at.holds(m.from); ok {
		if _, ok := machine.Beneath(allocID, source); ok {
			return true
		}
	}
	inTask := rel
	if kind == node.DirAlloc {
		var task string
		if task, inTask, _ = strings.Cut(rel, "/"); task == sharedDir {
			return false
		}
	}
	switch inTask {
	case secretsDir, privateDir:
		return m.fsType == "tmpfs" && m.from.path == "/"
	case "dev":
		return m.fsType == "devtmpfs"
	case "proc":
		return m.fsType == "proc"
	}
	return false
}
