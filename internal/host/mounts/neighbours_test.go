package mounts

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
)

func TestNeighbours(t *testing.T) {
	for own, others := range map[string][2]string{
		"/var/lib/nomad":  {"/var/lib/nomad2", "/var/lib/nomad.bak"},
		"/opt/nomad/data": {"/opt/nomad-test/data", "/opt/nomad/backup"},
	} {
		h := &machine.Host{Root: t.TempDir()}
		h.StateDir, h.AllocDir = h.Path(own+"/client"), h.Path(own+"/alloc")
		client := func(dir, nodeID, allocID string) {
			Must(t, os.MkdirAll(filepath.Join(h.Path(dir), "alloc", allocID), 0o755))
			Must(t, os.MkdirAll(filepath.Join(h.Path(dir), "client"), 0o755))
			Must(t, os.WriteFile(filepath.Join(h.Path(dir), "client", "client-id"), []byte(nodeID), 0o600))
		}
		client(own, "this node", IDA)
		client(others[0], "another node", IDB)
		client(others[1], "this node", IDA)
		const farAway = "cccccccc-0000-4000-8000-000000000000"
		l := &Layout{host: h, allocs: named(h.AllocDir), table: Table{
			{point: filepath.Join(h.AllocDir, IDA, "web", "secrets")},
			{point: h.Path("/srv/batch/alloc/" + farAway + "/web/secrets")},
			{point: h.Path("/var/lib/kubelet/pods/dddddddd-0000-4000-8000-000000000000/volumes/token")},
		}}
		if got := l.Neighbours(); !slices.Equal(got, []string{IDB, farAway}) {
			t.Errorf("beside %s: got %q, want only the other nodes' allocations", own, got)
		}
	}
}
