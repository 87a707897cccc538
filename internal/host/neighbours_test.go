package host

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestNeighbours(t *testing.T) {
	for own, others := range map[string][2]string{
		"/var/lib/nomad":  {"/var/lib/nomad2", "/var/lib/nomad.bak"},
		"/opt/nomad/data": {"/opt/nomad-test/data", "/opt/nomad/backup"},
	} {
		h := &Host{Root: t.TempDir()}
		h.StateDir, h.AllocDir = h.path(own+"/client"), h.path(own+"/alloc")
		client := func(dir, nodeID, allocID string) {
			must(t, os.MkdirAll(filepath.Join(h.path(dir), "alloc", allocID), 0o755))
			must(t, os.MkdirAll(filepath.Join(h.path(dir), "client"), 0o755))
			must(t, os.WriteFile(filepath.Join(h.path(dir), "client", "client-id"), []byte(nodeID), 0o600))
		}
		client(own, "this node", idA)
		client(others[0], "another node", idB)
		client(others[1], "this node", idA)
		if got := h.Observe(t.Context(), nil).Neighbours; !slices.Equal(got, []string{idB}) {
			t.Errorf("beside %s: got %q, want only the other node's allocation", own, got)
		}
	}
}
