package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestFreedPIDs(t *testing.T) {
	afterReboot := func(s *scene) {
		rebooted(s)
		s.Cluster.Node.Version = "1.7.7"
		s.State.Allocs = append(s.State.Allocs, &boltstate.Alloc{ID: otherID, Usable: true, NodeID: nodeID, DesiredStatus: "stop"})
		s.Host.StoredPIDs = []node.StoredPID{
			{AllocID: webID, Task: "t", Role: node.RoleExecutor, PID: 100, State: node.PIDGone},
			{AllocID: otherID, Task: "t", Role: node.RoleLogShipper, PID: 90, State: node.PIDGone},
		}
	}
	expect(t, allocStalePID, afterReboot,
		verdict{name: "after a reboot", want: "notice safe", does: []string{"executor allocations/" + webID, "logmon allocations/" + otherID}},
		verdict{name: "the release is unknown", bend: offline, want: "notice safe"},
		verdict{name: "only one executor has gone", bend: process(node.RoleLogShipper, true), want: "notice safe", does: []string{"!" + otherID}},
		verdict{name: "a task's container has lived on", want: "notice safe", does: []string{"!" + otherID}, bend: func(s *scene) {
			s.Host.Processes = []node.Process{{PID: 7, AllocID: webID, Task: "t", Role: node.RoleTask, By: node.ByContainer, Strong: true}}
		}},

		verdict{name: "after the fix", bend: func(s *scene) { s.Host.StoredPIDs = nil }},
		verdict{name: "no reboot, and its task cannot be seen", bend: both(process(node.RoleLogShipper, true), func(s *scene) { s.local.Tasks[0].Driver = "virt" })},
		verdict{name: "only a finished task's", bend: func(s *scene) { s.Host.StoredPIDs[0].State = node.PIDExpected }},
		verdict{name: "a release that does not kill", bend: func(s *scene) { s.Cluster.Node.Version = "1.9.4" }},
	)
}

func TestPluginPIDs(t *testing.T) {
	plugin := func(role node.Role, state node.PIDState) bend {
		return func(s *scene) {
			s.Host.StoredPIDs = append(s.Host.StoredPIDs, node.StoredPID{Task: "podman", Role: role, PID: 50, State: state, Comm: "sshd"})
		}
	}
	executorGone := func(s *scene) {
		s.Host.StoredPIDs = []node.StoredPID{{AllocID: webID, Task: "t", Role: node.RoleExecutor, PID: 100, State: node.PIDGone}}
	}
	expect(t, allocStalePID, func(s *scene) { s.Cluster.Node.Version = "1.7.7" },
		verdict{name: "a driver's, reused", bend: plugin(node.RoleDriverPlugin, node.PIDOther), want: "warning safe", does: []string{"drivermanager/plugin_state"}},
		verdict{name: "a device's, reused", bend: plugin(node.RoleDevicePlugin, node.PIDOther), want: "warning safe", does: []string{"devicemanager/plugin_state"}},
		verdict{name: "freed by a reboot", bend: both(rebooted, executorGone, plugin(node.RoleDriverPlugin, node.PIDGone)), want: "notice safe", does: []string{"drivermanager"}},

		verdict{name: "ended with its agent", bend: plugin(node.RoleDriverPlugin, node.PIDGone)},
		verdict{name: "still running", bend: plugin(node.RoleDriverPlugin, node.PIDExpected)},
		verdict{name: "unreadable", bend: plugin(node.RoleDriverPlugin, node.PIDUnknown)},
	)
}
