// Package machine holds what the packages under host share: where a client's things
// are, how a failed read is described, and how a read that hangs is given up.
package machine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/uuid"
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
	// DataDir is the agent's data directory. Only its free space is read.
	DataDir string
	// CNIConfigDir defines the custom networks. It need not exist.
	CNIConfigDir string

	// DockerEndpoint is the engine's address. Empty means DOCKER_HOST, then the
	// default socket, as for the agent.
	DockerEndpoint string
	// DockerCA, DockerCert and DockerKey are the TLS files for DockerEndpoint.
	DockerCA, DockerCert, DockerKey string

	// PodmanSockets are the addresses that the agent's config gives the Podman driver. With
	// none, the default socket is asked if a hint has a Podman task, and else no Podman at all.
	PodmanSockets []string
}

// ErrUnavailable marks what needs a real Linux machine, asked of another system or of a Host with a Root.
var ErrUnavailable = errors.New("only possible on a real Linux host")

// Path returns where an absolute path of the machine really is.
func (h *Host) Path(name string) string {
	return filepath.Join(h.Root, name)
}

// Beneath returns path relative to dir if it is dir ("") or lies under it. Both must be clean.
func Beneath(dir, path string) (rel string, ok bool) {
	if path == dir {
		return "", true
	}
	sep := string(filepath.Separator)
	return strings.CutPrefix(path, strings.TrimSuffix(dir, sep)+sep)
}

// Rooted places a path that a process or a record names, which may or may not be under Root already.
func (h *Host) Rooted(name string) string {
	if h.Root == "" {
		return filepath.Clean(name)
	}
	if _, ok := Beneath(filepath.Clean(h.Root), filepath.Clean(name)); ok {
		return filepath.Clean(name)
	}
	return h.Path(name)
}

// Resolve follows the symlinks in path. What leads out of Root does not exist.
func (h *Host) Resolve(path string) (string, error) {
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
	rel, ok := Beneath(root, resolved)
	if !ok {
		return "", &fs.PathError{Op: "resolve", Path: path, Err: fs.ErrNotExist}
	}
	return h.Path(rel), nil
}

// DistinctDirs returns those of dirs that exist, each under its first name only.
func (h *Host) DistinctDirs(dirs []string, trouble *Problems) []string {
	var found []string
	var seen []fs.FileInfo
	for _, dir := range dirs {
		resolved, err := h.Resolve(dir)
		if err != nil {
			trouble.AddUnlessMissing(err)
			continue
		}
		info, err := os.Stat(resolved)
		if err != nil {
			trouble.AddUnlessMissing(err)
			continue
		}
		if !slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			found, seen = append(found, dir), append(seen, info)
		}
	}
	return found
}

// Live reports whether this is a real Linux machine, whose kernel may be asked and told.
func (h *Host) Live() bool { return h.Root == "" && runtime.GOOS == "linux" }

// SplitIDAndName splits "ID-NAME", as in a task's entry of the alloc mounts directory.
func SplitIDAndName(s string) (allocID, name string, ok bool) {
	allocID, rest, _ := uuid.Cut(s)
	name, ok = strings.CutPrefix(rest, "-")
	return allocID, name, ok && name != ""
}

// ReadNames lists a directory, in no order.
func ReadNames(path string) ([]string, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}
