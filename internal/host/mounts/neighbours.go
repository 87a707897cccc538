package mounts

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// Neighbours lists, in order, the allocations that have a directory or a mount of another
// client's. A client that is stopped, with no task alive, gives no other sign of itself.
func (l *Layout) Neighbours() []string {
	ids := inLookalikeDirs(l.host)
	// Until a reboot, the mount of a task's secrets shows its allocation wherever that client keeps it.
	for _, m := range l.table {
		id := filepath.Base(filepath.Dir(filepath.Dir(m.point)))
		if _, _, own := l.allocs.split(m.point); !own && filepath.Base(m.point) == secretsDir && uuid.Is(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// inLookalikeDirs lists the allocations under another client's data directory. Only places
// that are named like this client's are looked at, since any other may be a dead mount.
func inLookalikeDirs(h *machine.Host) []string {
	pattern := lookalikePattern(strings.TrimPrefix(filepath.Dir(h.StateDir), h.Root))
	if pattern == "" {
		return nil
	}
	nodeID := func(stateDir string) []byte {
		file, _ := fsutil.ReadSmall(filepath.Join(stateDir, "client-id"))
		return bytes.TrimSpace(file.Content)
	}
	own := nodeID(h.StateDir)
	dataDirs, _ := filepath.Glob(h.Path(pattern))
	var ids []string
	for _, dir := range dataDirs {
		// This client, or a backup of it, has the same ID.
		if id := nodeID(filepath.Join(dir, "client")); len(id) == 0 || bytes.Equal(id, own) {
			continue
		}
		if allocs, err := h.Resolve(filepath.Join(dir, "alloc")); err == nil {
			names, _ := machine.ReadNames(allocs)
			ids = append(ids, slices.DeleteFunc(names, func(name string) bool { return !uuid.Is(name) })...)
		}
	}
	return ids
}

// lookalikePattern makes /var/lib/*nomad* of /var/lib/nomad, and /opt/*nomad*/*
// of /opt/nomad/data. It is empty for a path that is not named after Nomad.
func lookalikePattern(dataDir string) string {
	parts := strings.Split(filepath.ToSlash(dataDir), "/")
	const deepest = 2
	for i := len(parts) - 1; i >= max(len(parts)-deepest, 0); i-- {
		if strings.Contains(parts[i], "nomad") {
			return strings.Join(parts[:i], "/") + "/*nomad*" + strings.Repeat("/*", len(parts)-1-i)
		}
	}
	return ""
}
