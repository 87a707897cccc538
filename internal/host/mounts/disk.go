package mounts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// ReadDisk measures the filesystem that holds dir. A Root has none of its own.
func ReadDisk(h *machine.Host, dir string) (node.Disk, error) {
	if !h.Live() {
		return node.Disk{}, machine.ErrUnavailable
	}
	s, err := fsutil.SpaceOf(dir)
	return node.Disk{Device: s.Device, Free: s.Free, Total: s.Total, FreeInodes: s.FreeInodes, Inodes: s.Inodes}, err
}

// isBlank reports whether alloc_dir holds no data. The empty directories that an
// earlier fix made do not count. It enters no mount.
func (l *Layout) isBlank(entries []fs.DirEntry) bool {
	return !slices.ContainsFunc(l.table, func(m Entry) bool {
		_, _, inside := l.allocs.split(m.point)
		return inside
	}) && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if entry.Name() == "lost+found" {
			return false
		}
		if !entry.IsDir() {
			return true
		}
		names, err := machine.ReadNames(filepath.Join(l.host.AllocDir, entry.Name()))
		return err != nil || len(names) > 0
	})
}

// diskState says whether the disk that should hold alloc_dir is mounted.
func (l *Layout) diskState() node.DiskState {
	h := l.host
	// nearest is alloc_dir, or the deepest directory above it that exists.
	nearest, missing := h.AllocDir, ""
	resolved, err := h.Resolve(nearest)
	for errors.Is(err, fs.ErrNotExist) && filepath.Dir(nearest) != nearest {
		if dangling, _ := fsutil.Exists(nearest); dangling {
			return ""
		}
		nearest, missing = filepath.Dir(nearest), filepath.Join(filepath.Base(nearest), missing)
		resolved, err = h.Resolve(nearest)
	}
	home := l.table.containing(resolved)
	if err != nil || home == nil {
		return ""
	}
	for _, point := range plannedMounts(h) {
		_, below := machine.Beneath(home.point, point)
		if _, above := machine.Beneath(point, filepath.Join(resolved, missing)); above && below && point != home.point {
			return node.DiskUnmounted
		}
	}
	state, _ := h.Resolve(h.StateDir)
	switch {
	case home.fsType == "autofs":
		return node.DiskUnmounted
	case home.sharesDevice(l.table.containing(h.Path("/"))), home.sharesDevice(l.table.containing(state)):
		// That includes a bind of the empty mount point of a disk that is not there.
		return ""
	case home.point == resolved && !strings.ContainsRune(missing, filepath.Separator):
		return node.DiskMounted
	case home.point == filepath.Dir(resolved) && missing == "":
		return node.DiskApart
	}
	return ""
}

func (m *Entry) sharesDevice(other *Entry) bool {
	return other != nil && m.from.major == other.from.major && m.from.minor == other.from.minor
}

// plannedMounts returns the mount points of /etc/fstab, which need not exist.
func plannedMounts(h *machine.Host) (points []string) {
	for _, line := range readFstab(h) {
		point := line.point
		if resolved, err := h.Resolve(point); err == nil {
			point = resolved
		}
		points = append(points, point)
	}
	return points
}

type fstabLine struct {
	point  string
	atBoot bool
}

func readFstab(h *machine.Host) (lines []fstabLine) {
	content, _ := fsutil.ReadFile(h.Path("/etc/fstab"), 1<<20)
	for line := range strings.Lines(string(content)) {
		if fields := strings.Fields(line); len(fields) > 1 && !strings.HasPrefix(fields[0], "#") && filepath.IsAbs(fields[1]) {
			byHand := len(fields) > 3 && slices.Contains(strings.Split(fields[3], ","), "noauto")
			lines = append(lines, fstabLine{h.Path(strings.ReplaceAll(fields[1], `\040`, " ")), !byHand})
		}
	}
	return lines
}

// MakeAllocDir makes an allocation's directory, and alloc_dir if need be, with the modes that the agent gives them.
func MakeAllocDir(path string) error {
	for _, dir := range []struct {
		path string
		mode fs.FileMode
	}{{filepath.Dir(path), 0o711}, {path, 0o755}} {
		if err := os.Mkdir(dir.path, dir.mode); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		// The umask may have narrowed the mode, and the agent does not set it again.
		if err := errors.Join(os.Chmod(dir.path, dir.mode), fsutil.SyncDir(filepath.Dir(dir.path))); err != nil {
			return err
		}
	}
	return nil
}
