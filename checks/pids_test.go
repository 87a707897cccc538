package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host"
)

func TestFreedPIDs(t *testing.T) {
	afterReboot := func(s *scene) {
		rebooted(s)
		s.Cluster.Node.Version = "1.7.7"
		s.State.Allocs = append(s.State.Allocs, &boltstate.Alloc{ID: otherID, Usable: true, NodeID: nodeID, DesiredStatus: "stop"})
		s.Host.StoredPIDs = []host.StoredPID{
			{AllocID: webID, Task: "t", Role: host.RoleExecutor, PID: 100, State: host.PIDGone},
			{AllocID: otherID, Task: "t", Role: host.RoleLogShipper, PID: 90, State: host.PIDGone},
		}
	}
	expect(t, allocStalePID, afterReboot,
		verdict{name: "after a reboot", want: "notice safe", does: []string{"executor allocations/" + webID, "logmon allocations/" + otherID}},
		verdict{name: "the release is unknown", bend: offline, want: "notice safe"},
		verdict{name: "only one executor has gone", bend: process(host.RoleLogShipper, true), want: "notice safe", does: []string{"!" + otherID}},

		verdict{name: "after the fix", bend: func(s *scene) { s.Host.StoredPIDs = nil }},
		verdict{name: "no reboot, and its task cannot be seen", bend: both(process(host.RoleLogShipper, true), func(s *scene) { s.local.Tasks[0].Driver = "podman" })},
		verdict{name: "only a finished task's", bend: func(s *scene) { s.Host.StoredPIDs[0].State = host.PIDExpected }},
		verdict{name: "a release that does not kill", bend: func(s *scene) { s.Cluster.Node.Version = "1.9.4" }},
	)
}
