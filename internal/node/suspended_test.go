package node

import (
	"strings"
	"testing"
)

func TestStopWouldHang(t *testing.T) {
	stored := func(allocID string, role Role, state PIDState, suspended bool) StoredPID {
		return StoredPID{AllocID: allocID, Task: "web", Role: role, PID: 42, State: state, Suspended: suspended}
	}
	for name, c := range map[string]struct {
		pid  StoredPID
		want string
	}{
		"an executor":         {stored("aaaaaaaa-1", RoleExecutor, PIDExpected, true), "the executor of task web of allocation aaaaaaaa is suspended"},
		"a log shipper":       {pid: stored("aaaaaaaa-1", RoleLogShipper, PIDExpected, true)},
		"a Docker logger":     {stored("aaaaaaaa-1", RoleDockerLogger, PIDExpected, true), "`kill -CONT 42`"},
		"a plugin":            {stored("", RoleDriverPlugin, PIDExpected, true), "a plugin of the agent"},
		"one that runs":       {pid: stored("aaaaaaaa-1", RoleExecutor, PIDExpected, false)},
		"the task itself":     {pid: stored("aaaaaaaa-1", RoleTask, PIDExpected, true)},
		"a reused process ID": {pid: stored("aaaaaaaa-1", RoleExecutor, PIDOther, true)},
	} {
		n := &Node{Host: Host{StoredPIDs: []StoredPID{c.pid}}}
		if got := n.StopWouldHang(); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
