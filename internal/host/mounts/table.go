// Package mounts reads the mount table and the allocations' directories, and sets directories aside.
package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/statedoctor/statedoctor/internal/host/machine"
)

// Entry is a line of the mount table.
type Entry struct {
	id, parent int
	// from is what was mounted: a filesystem's root, or for a bind a place inside it.
	from   location
	point  string
	fsType string
	// peers, if set, is the group of mounts with which it shares what is mounted and
	// unmounted beneath it. master is a group that it only follows.
	peers, master string
	// deleted says that what was mounted has since been deleted or renamed over.
	deleted bool
	// turnedReadOnly says that it is mounted for writing, and that its filesystem takes no writes.
	turnedReadOnly bool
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
	return machine.Beneath(l.path, other.path)
}

// Table is a mount table.
type Table []Entry

// ReadTable reads this process's mount table. It touches no mount, so a dead one cannot hold it up.
func ReadTable(h *machine.Host) (Table, error) {
	file, err := os.Open(h.Path("/proc/self/mountinfo"))
	if h.Root != "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	table, err := Parse(file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file.Name(), err)
	}
	for i := range table {
		table[i].point = h.Rooted(table[i].point)
	}
	return table, nil
}

// containing returns the mount through which a resolved path is seen, or nil.
// It walks down as the kernel does, since a mount can hide a deeper one.
func (t Table) containing(path string) *Entry {
	onPath := map[int]*Entry{}
	for i := range t {
		if _, ok := machine.Beneath(t[i].point, path); ok {
			onPath[t[i].id] = &t[i]
		}
	}
	var at *Entry
	for range len(onPath) {
		var next *Entry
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

// IsMountPoint reports whether something is mounted at a resolved path.
func (t Table) IsMountPoint(path string) bool {
	m := t.containing(path)
	return m != nil && m.point == path
}

// IsBorrowed reports whether a resolved path lies in something that was mounted in from elsewhere.
func (t Table) IsBorrowed(path string) bool {
	// A whole tmpfs was most likely made where it is mounted.
	m := t.containing(path)
	return m != nil && m.point != "/" && (m.fsType != "tmpfs" || m.from.path != "/")
}

// Follows reports whether what is mounted in other appears in t too, as it does in a
// systemd unit with PrivateTmp or ProtectHome.
func (t Table) Follows(other Table) bool {
	mine, theirs := t.containing("/"), other.containing("/")
	return mine != nil && theirs != nil && theirs.peers != "" && (mine.master == theirs.peers || mine.peers == theirs.peers)
}

// NetNamespaces gives, by the ID of each network namespace that is mounted, the places where it is.
func (t Table) NetNamespaces() map[string][]string {
	paths := map[string][]string{}
	for _, m := range t {
		if m.fsType == "nsfs" && strings.HasPrefix(m.from.path, "net:") {
			paths[m.from.path] = append(paths[m.from.path], m.point)
		}
	}
	return paths
}
