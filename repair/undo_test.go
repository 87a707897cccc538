package repair

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

func TestNetworkStatusStaysWhileItIsNeeded(t *testing.T) {
	const id = "aaaaaaaa-0000-4000-8000-000000000000"
	state := func(task string, network *boltstate.NetworkStatus) *boltstate.State {
		return &boltstate.State{Allocs: []*boltstate.Alloc{{ID: id, Network: network, Tasks: []boltstate.Task{{Name: "t", State: task}}}}}
	}
	for _, test := range []struct {
		record, task string
		kept         bool
	}{
		{"network_status", boltstate.TaskRunning, true},
		{"network_status", boltstate.TaskPending, true},
		{"network_status", boltstate.TaskDead, false},
		{"deploy_status", boltstate.TaskRunning, false},
	} {
		before, now := state(boltstate.TaskRunning, nil), state(test.task, &boltstate.NetworkStatus{Interface: "eth0"})
		if reason := outgrown(append(boltstate.AllocPath(id), test.record), before, now); (reason != "") != test.kept {
			t.Errorf("%+v: the reason to spare it is %q", test, reason)
		}
	}
}

func TestADeferralThatTheAgentEndedIsNotReverted(t *testing.T) {
	const id = "aaaaaaaa-0000-4000-8000-000000000000"
	for _, test := range []struct {
		edit     boltstate.Edit
		deferred []string
		kept     bool
	}{
		{boltstate.DeferServices(id), nil, true},
		{boltstate.DeferServices(id), []string{"web"}, false},
		{boltstate.MarkStopped(id), nil, false},
	} {
		now := &boltstate.State{Allocs: []*boltstate.Alloc{{ID: id, Usable: true, DeferredServices: test.deferred}}}
		if reason := takenBack(test.edit, now); (reason != "") != test.kept {
			t.Errorf("%+v: the reason to spare it is %q", test, reason)
		}
	}
}

func TestRulesDoNotComeBackOverAPortInUse(t *testing.T) {
	// No rule can be put back on a host with a root, so each gets some reason.
	target := &Target{Host: &host.Host{Host: machine.Host{Root: t.TempDir()}}}
	rules := step.RemoveRules{Rules: node.RuleGroup{Ports: []node.PortForward{{Protocol: "tcp", HostPort: 8080}}}}
	for port, kept := range map[int]bool{8080: true, 9090: false} {
		env := target.env()
		env.PortsInUse = map[int]string{port: "heir"}
		reason, err := revert(t.Context(), env, rules)
		if err != nil || strings.Contains(reason, "heir uses port") != kept {
			t.Errorf("with port %d in use: %q, %v", port, reason, err)
		}
	}
}
