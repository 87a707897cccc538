package mounts

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
)

// view is the tree of files as one process sees it. Its methods enter no filesystem that may hang.
type view struct {
	// root is put before a path to reach it from here.
	root  string
	table Table
	top   *Entry
	on    map[mountPoint]*Entry
	// home is the filesystem of alloc_dir, which every look enters.
	home *Entry
}

// mountPoint is a path in one mount.
type mountPoint struct {
	parent int
	path   string
}

const maxTableBytes = 32 << 20

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readView returns nil if the process is gone, cannot be read, or has a root that is no mount.
func readView(pid int) *view {
	content, err := fsutil.ReadFile(procPath(pid, "mountinfo"), maxTableBytes)
	if err != nil {
		return nil
	}
	table, err := Parse(bytes.NewReader(content))
	if err != nil {
		return nil
	}
	v := &view{root: procPath(pid, "root"), table: table, on: make(map[mountPoint]*Entry, len(table))}
	listed := make(map[int]bool, len(table))
	for i, m := range table {
		if listed[m.id] = true; m.id != m.parent {
			v.on[mountPoint{m.parent, m.point}] = &table[i]
		}
	}
	i := slices.IndexFunc(table, func(m Entry) bool { return m.point == "/" && (m.id == m.parent || !listed[m.parent]) })
	if i < 0 {
		return nil
	}
	v.top = v.uppermost(&table[i], "/")
	return v
}

// uppermost returns the last of the mounts that are stacked at a path in m, or m if there is none.
func (v *view) uppermost(m *Entry, name string) *Entry {
	// The table changes while it is read, so it may have a loop.
	for range v.table {
		over := v.on[mountPoint{m.id, name}]
		if over == nil {
			break
		}
		m = over
	}
	return m
}

// mountOf is Table.containing, in a time that does not grow with the table.
func (v *view) mountOf(name string) *Entry {
	m := v.top
	for end := 2; end <= len(name); end++ {
		if end == len(name) || name[end] == '/' {
			m = v.uppermost(m, name[:end])
		}
	}
	return m
}

// mountedAt returns the mount at exactly this path, or nil.
func (v *view) mountedAt(name string) *Entry {
	if m := v.mountOf(name); m.point == name {
		return m
	}
	return nil
}

// locate says what a path with no symlink leads to.
func (v *view) locate(name string) location {
	m := v.mountOf(name)
	rel, _ := machine.Beneath(m.point, name)
	return location{m.from.major, m.from.minor, path.Join(m.from.path, rel)}
}

// mountFrom returns a mount of this source, or nil.
func (v *view) mountFrom(source location) *Entry {
	if i := slices.IndexFunc(v.table, func(m Entry) bool { return m.from == source && !m.deleted }); i >= 0 {
		return &v.table[i]
	}
	return nil
}

var remoteTypes = []string{"nfs", "nfs4", "cifs", "smb3", "ceph", "9p", "lustre", "gpfs", "beegfs", "afs", "virtiofs", "autofs"}

func (m *Entry) isFUSE() bool { return strings.HasPrefix(m.fsType, "fuse") && m.fsType != "fusectl" }

// isRemote reports whether a server or a daemon answers for the filesystem.
func (m *Entry) isRemote() bool { return m.isFUSE() || slices.Contains(remoteTypes, m.fsType) }

var (
	errRemote  = errors.New("on a filesystem that may hang")
	errSymlink = errors.New("behind a symlink")
)

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// lstat is for a path whose parents have been passed through.
func (v *view) lstat(name string) (fs.FileInfo, error) {
	if m := v.mountOf(name); m.isRemote() && !m.sharesDevice(v.home) {
		return nil, errRemote
	}
	return os.Lstat(v.root + name)
}

// below describes a path in a directory that a task can write. It passes through no symlink.
func (v *view) below(dir, rel string) (info fs.FileInfo, err error) {
	for name := range strings.SplitSeq(rel, "/") {
		dir = path.Join(dir, name)
		if info, err = v.lstat(dir); err != nil {
			return nil, err
		} else if info.Mode()&fs.ModeSymlink != 0 {
			return nil, errSymlink
		}
	}
	return info, nil
}

// resolve follows the symlinks in a path that the operator chose. After an error, the rest of the path is taken as it stands.
func (v *view) resolve(name string) (resolved string, info fs.FileInfo, err error) {
	const maxLinks = 40
	resolved = "/"
	for links, rest := 0, name; rest != ""; {
		var next string
		next, rest, _ = strings.Cut(rest, "/")
		next = path.Join(resolved, next)
		if info, err = v.lstat(next); err != nil {
			return path.Join(next, rest), nil, err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(v.root + next)
		if links++; err != nil || links > maxLinks {
			return path.Join(next, rest), nil, errSymlink
		}
		if rest = target + "/" + rest; path.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, info, nil
}
