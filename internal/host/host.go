// Package host reads what a Nomad client's machine shows of its allocations, and
// offers the primitive operations that change it.
//
// It makes no judgement about whether an allocation is dead. [Host.Observe] writes
// nothing. Every operation is idempotent, checks its precondition again at the moment
// it acts, and takes plain values, so a caller can journal first and undo later.
package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Host names the places on one machine that a Nomad client uses. Every path in it, in
// hints and in results is a real path: one that already lies under Root.
type Host struct {
	// Root is empty for the real machine. Otherwise it is a directory that stands in
	// for "/", and nothing outside it is read or touched: no Docker, firewall,
	// namespace, signal or unmount. A Root without proc has no processes or mounts.
	Root string

	AllocDir       string
	AllocMountsDir string
	// StateDir is the client's state directory, which holds state.db and csi.
	StateDir string
	// CNIConfigDir defines the custom networks. It need not exist.
	CNIConfigDir string

	// DockerEndpoint is the engine's address. Empty means DOCKER_HOST, then the
	// default socket, as for the agent.
	DockerEndpoint string
	// DockerCA, DockerCert and DockerKey are the TLS files for DockerEndpoint.
	DockerCA, DockerCert, DockerKey string
}

var (
	// ErrChanged marks an operation that did nothing because its subject is no longer
	// what was observed: another owner, other content, an occupant, a running container.
	ErrChanged = errors.New("changed since it was observed")
	// ErrMounted marks an operation that was refused because of a mount.
	ErrMounted = errors.New("something is mounted there")
	// ErrUnavailable marks an operation that needs a real Linux machine, asked of
	// another system or of a Host with a Root.
	ErrUnavailable = errors.New("only possible on a real Linux host")
)

// path returns where an absolute path of the machine really is.
func (h *Host) path(name string) string {
	return filepath.Join(h.Root, name)
}

// uuidLen is the length of an allocation ID.
const uuidLen = 36

// IsAllocID reports whether s has the form of an allocation ID. The IDs of Podman and
// Kubernetes containers, 64 hex digits, do not.
func IsAllocID(s string) bool {
	if len(s) != uuidLen {
		return false
	}
	for i := range uuidLen {
		c := s[i]
		if i == 8 || i == 13 || i == 18 || i == 23 {
			if c != '-' {
				return false
			}
		} else if (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return true
}

// leadingUUID splits s after the allocation ID that it starts with.
func leadingUUID(s string) (id, rest string, ok bool) {
	if len(s) < uuidLen || !IsAllocID(s[:uuidLen]) {
		return "", "", false
	}
	return s[:uuidLen], s[uuidLen:], true
}

// beneath returns path relative to dir if it is dir ("") or lies under it. Both must be clean.
func beneath(dir, path string) (rel string, ok bool) {
	if path == dir {
		return "", true
	}
	sep := string(filepath.Separator)
	return strings.CutPrefix(path, strings.TrimSuffix(dir, sep)+sep)
}

// rooted places a path that a process or a record names, which may or may not be under Root already.
func (h *Host) rooted(name string) string {
	if h.Root == "" {
		return filepath.Clean(name)
	}
	if _, ok := beneath(filepath.Clean(h.Root), filepath.Clean(name)); ok {
		return filepath.Clean(name)
	}
	return h.path(name)
}

// resolve follows the symlinks in path. What leads out of Root does not exist.
func (h *Host) resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	if h.Root == "" {
		return filepath.Abs(resolved)
	}
	root, err := filepath.EvalSymlinks(h.Root)
	if err != nil {
		return "", err
	}
	rel, ok := beneath(root, resolved)
	if !ok {
		return "", &fs.PathError{Op: "resolve", Path: path, Err: fs.ErrNotExist}
	}
	return h.path(rel), nil
}

// distinctDirs returns those of dirs that exist, each under its first name only.
func (h *Host) distinctDirs(dirs []string, trouble *problems) []string {
	var found []string
	var seen []fs.FileInfo
	for _, dir := range dirs {
		resolved, err := h.resolve(dir)
		if err != nil {
			trouble.addUnlessMissing(err)
			continue
		}
		info, err := os.Stat(resolved)
		if err != nil {
			trouble.addUnlessMissing(err)
			continue
		}
		if !slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			found, seen = append(found, dir), append(seen, info)
		}
	}
	return found
}

// live reports whether this is a real Linux machine, whose kernel may be asked and told.
func (h *Host) live() bool { return h.Root == "" && runtime.GOOS == "linux" }

// splitIDAndName splits "ID-NAME", as in a task's entry of the alloc mounts directory.
func splitIDAndName(s string) (allocID, name string, ok bool) {
	allocID, rest, _ := leadingUUID(s)
	name, ok = strings.CutPrefix(rest, "-")
	return allocID, name, ok && name != ""
}
