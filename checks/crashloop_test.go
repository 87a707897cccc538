package checks

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func agentIs(state node.AgentState, restarts int) bend {
	return func(s *scene) {
		s.AgentStatus = node.AgentStatus{State: state, Unit: "client b.service", Restarts: restarts}
	}
}

func TestAgentCrashLoop(t *testing.T) {
	expect(t, agentCrashLoop, agentIs(node.StateCrashLoop, 7),
		verdict{name: "it keeps dying", want: "error advice", says: "7 times"},
		verdict{name: "offline", bend: offline, want: "error advice"},
		verdict{name: "its first crash", bend: agentIs(node.StateCrashLoop, 0), want: "error advice", says: "has exited"},
		verdict{name: "systemd gave up", bend: func(s *scene) { s.AgentStatus.GaveUp = true }, want: "error advice", says: "given up"},
		verdict{name: "stopped by hand after crashes", bend: agentIs(node.StateStopped, 7)},
		verdict{name: "starting", bend: agentIs(node.StateStarting, 0)},
		verdict{name: "an earlier release's bundle", bend: agentIs("", 0)},
		verdict{name: "it has stayed up since", bend: both(agentIs(node.StateRunning, 7), agentUp(time.Hour))},
		verdict{name: "it lasts for a minute at a time", bend: both(agentIs(node.StateRunning, 7), agentUp(time.Minute)), want: "notice advice"},
		verdict{name: "it is back from one crash", bend: both(agentIs(node.StateRunning, 1), agentUp(time.Minute))},
	)
}

func TestCrashLoopNamesTheRealUnit(t *testing.T) {
	s := newScene()
	agentIs(node.StateCrashLoop, 7)(s)
	want := []string{"journalctl --unit 'client b.service' --lines 500 | statedoctor explain -"}
	if got := s.findings(agentCrashLoop)[0].Commands; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCrashLoopPointsAtItsCause(t *testing.T) {
	damaged := func(s *scene) { s.State.Damage = []boltstate.Damage{{Kind: boltstate.DamageFreelist}} }
	noIdentity := func(s *scene) { s.Identity.SecretFile = node.IDMalformed }
	for want, cause := range map[string]bend{
		"db.damaged keeps it from starting. This stops the unit, repairs that, and starts the unit again: statedoctor repair": damaged,
		"node.identity keeps it from starting. Follow the advice there.":                                                      both(damaged, noIdentity),
		"log explained: journalctl": suspended,
	} {
		s := newScene()
		both(agentIs(node.StateCrashLoop, 7), cause)(s)
		s.Link()
		findings, _ := Run(s.Node)
		if got := findings[0].Advice + " " + strings.Join(findings[0].Commands, " "); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
