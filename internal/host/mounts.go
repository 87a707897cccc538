package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// mountEntry is a line of the mount table.
type mountEntry struct {
	id, parent int
	// from is what was mounted: a filesystem's root, or for a bind a place inside it.
	from   location
	point  string
	fsType string
	// peers, if set, is the group of mounts with which it shares what is mounted and
	// unmounted beneath it. master is a group that it only follows.
	peers, master string
}

// location names a directory whatever it is mounted as: a filesystem and a path inside it.
type location struct {
	major, minor int
	path         string
}

func (l location) holds(other location) (rel string, ok bool) {
	if l.path == "" || l.major != other.major || l.minor != other.minor {
		return "", false
	}
	return beneath(l.path, other.path)
}

type mountTable []mountEntry

func (h *Host) readMounts() (mountTable, error) {
	file, err := os.Open(h.path("/proc/self/mountinfo"))
	if h.Root != "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	table, err := parseMounts(file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file.Name(), err)
	}
	for i := range table {
		table[i].point = h.rooted(table[i].point)
	}
	return table, nil
}

// containing returns the mount through which a resolved path is seen, or nil.
// It walks down as the kernel does, since a mount can hide a deeper one.
func (t mountTable) containing(path string) *mountEntry {
	onPath := map[int]*mountEntry{}
	for i := range t {
		if _, ok := beneath(t[i].point, path); ok {
			onPath[t[i].id] = &t[i]
		}
	}
	var at *mountEntry
	for range len(onPath) {
		var next *mountEntry
		for _, m := range onPath {
			top := onPath[m.parent] == nil || m.parent == m.id
			follows := at == nil && top || at != nil && !top && m.parent == at.id
			if follows && (next == nil || len(m.point) < len(next.point)) {
				next = m
			}
		}
		if next == nil {
			break
		}
		at = next
	}
	return at
}

// place is a directory with every name that bind mounts and symlinks give it.
type place struct {
	at    location
	names []string
}

func (h *Host) place(t mountTable, dir string) place {
	if dir == "" {
		return place{}
	}
	p := place{names: []string{filepath.Clean(dir)}}
	resolved, err := h.resolve(dir)
	if err != nil {
		// Whoever reads the directory meets the same error, and reports it.
		return p
	}
	p.addName(resolved)
	home := t.containing(resolved)
	if home == nil {
		return p
	}
	rel, _ := beneath(home.point, resolved)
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
		if rel, ok := beneath(name, path); ok && rel != "" {
			entry, rest, _ = strings.Cut(rel, string(filepath.Separator))
			return entry, rest, true
		}
	}
	return "", "", false
}

// layout is the mount table, and where the client's directories are in it.
type layout struct {
	host                *Host
	table               mountTable
	allocs, allocMounts place
	// named caches clientDir.
	named sync.Map
}

func (h *Host) newLayout() (*layout, error) {
	table, err := h.readMounts()
	return &layout{host: h, table: table, allocs: h.place(table, h.AllocDir), allocMounts: h.place(table, h.AllocMountsDir)}, err
}

func (h *Host) readLayout() (*layout, Source) {
	l, err := h.newLayout()
	return l, sourceOf(err)
}

// owner returns the allocation of this client in whose directories path lies.
func (l *layout) owner(path string) (allocID, task string, ok bool) {
	if entry, rest, ok := l.allocs.split(path); ok && IsAllocID(entry) {
		if task, _, _ = strings.Cut(rest, "/"); task == "alloc" {
			task = ""
		}
		return entry, task, true
	}
	if entry, _, ok := l.allocMounts.split(path); ok {
		return splitIDAndName(entry)
	}
	return "", "", false
}

// clientDir returns the alloc_dir that a path inside an allocation's directory implies, if any.
func (l *layout) clientDir(path, allocID string) string {
	if !strings.HasPrefix(path, "/") {
		return ""
	}
	path = l.host.rooted(path)
	if id, _, ok := l.owner(path); ok && id == allocID {
		return l.host.AllocDir
	}
	dir, _, ok := strings.Cut(path+"/", "/"+allocID+"/")
	if !ok {
		return ""
	}
	if known, ok := l.named.Load(dir); ok {
		return known.(string)
	}
	name := dir
	if resolved, err := l.host.resolve(dir); err == nil && slices.Contains(l.allocs.names, resolved) {
		name = l.host.AllocDir
	}
	l.named.Store(dir, name)
	return name
}

// innerMount is a mount at or beneath an entry of a place.
type innerMount struct {
	mountEntry
	// rel is its path relative to the entry.
	rel     string
	foreign bool
}

// mountsByEntry sorts the mounts inside p by the entry that they are in, and classes them.
func (l *layout) mountsByEntry(p place, kind DirKind) map[string][]innerMount {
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
func (l *layout) isNomads(m mountEntry, kind DirKind, entry, rel string) bool {
	allocID, _, ok := leadingUUID(entry)
	if !ok || kind == DirCSI {
		return false
	}
	if source, ok := l.allocs.at.holds(m.from); ok {
		if _, ok := beneath(allocID, source); ok {
			return true
		}
	}
	inTask := rel
	if kind == DirAlloc {
		var task string
		if task, inTask, _ = strings.Cut(rel, "/"); task == "alloc" {
			return false
		}
	}
	switch inTask {
	case "secrets", "private":
		return m.fsType == "tmpfs" && m.from.path == "/"
	case "dev":
		return m.fsType == "devtmpfs"
	case "proc":
		return m.fsType == "proc"
	}
	return false
}
