//go:build linux

package agent

import (
	"fmt"
	"testing"
	"time"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestWhoseUnit(t *testing.T) {
	loops := func(s *scene) { s.CapturedUnit.ActiveState, s.CapturedUnit.SubState = "activating", "auto-restart" }
	mainPID := func(pid int) change {
		return func(s *scene) { s.CapturedUnit.ActiveState, s.CapturedUnit.MainPID = "active", pid }
	}
	for name, c := range map[string]struct {
		node change
		want string
	}{
		"no systemd":                  {packaged, "stopped 0 "},
		"started by hand":             {all(terraform, process(10, "", "/opt/nomad/data", terraformFlags)), "running 10 "},
		"on its way to state.db":      {all(terraform, process(10, "", "", terraformFlags)), "running 10 "},
		"in its unit":                 {all(terraform, terraformUnit, terraformRuns, mainPID(10)), "running 10 nomad.service"},
		"its unit is stopped":         {all(terraform, terraformUnit), "stopped 0 nomad.service"},
		"its unit loops":              {all(terraform, terraformUnit, loops), "crash-looping 0 nomad.service"},
		"behind a script":             {all(packaged, unit("/opt/start-nomad"), loops), "crash-looping 0 nomad.service"},
		"with a broken config":        {all(packaged, file("/etc/nomad.d/z.hcl", "{"), unit("nomad agent -config /etc/nomad.d"), loops, dir("/var/lib/nomad")), "crash-looping 0 nomad.service"},
		"by hand, as the unit loops":  {all(terraform, terraformUnit, loops, process(10, "", "/opt/nomad/data", terraformFlags)), "running 10 "},
		"another client's unit loops": {all(terraform, terraformUnit, loops, second, configFlag("/etc/second.d")), "stopped 0 "},
		"another client's script":     {all(packaged, unit("/opt/start-nomad"), loops, second, configFlag("/etc/second.d")), "stopped 0 "},
		"a script shows another":      {all(packaged, second, unit("sh -c nomad agent $MORE -config /etc/second.d"), loops, dir("/var/lib/nomad")), "stopped 0 "},
		"a server's unit loops":       {all(packaged, server, unit("nomad agent -config /etc/server.d"), loops), "stopped 0 "},
		"a script runs another":       {all(packaged, unit("/opt/start-nomad"), server, process(10, "nomad.service", "", "-config /etc/server.d"), mainPID(10)), "stopped 0 "},
		"a copy, as the unit loops":   {all(packaged, unit("/opt/start-nomad"), loops, client("/copy"), dir("/copy")), " 0 "},
		"a backup beside state.db":    {all(terraform, terraformUnit, loops, file("/opt/nomad/data/client/old-state.db", ""), dir("/opt/nomad/data/client/old-state.db")), " 0 "},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.node).find().Status(t.Context())
			Equal(t, fmt.Sprintf("%s %d %s", s.State, s.PID, s.AgentStatus.Unit), c.want)
			Equal(t, s.Unit == nil, s.UnitErr != nil)
		})
	}
}

func TestJudge(t *testing.T) {
	now := time.Unix(2e9, 0)
	aged := func(age time.Duration) node.Agent { return node.Agent{PID: 10, Started: now.Add(-age)} }
	for name, c := range map[string]struct {
		unit    systemd.Unit
		process node.Agent
		want    node.AgentState
		unsure  bool
	}{
		"an ordinary start":       {unit: systemd.Unit{ActiveState: "activating", SubState: "start-pre"}, want: node.StateStarting},
		"just started by hand":    {unit: systemd.Unit{ActiveState: "activating", SubState: "start", MainPID: 10}, process: aged(0), want: node.StateRunning},
		"its first crash":         {unit: systemd.Unit{ActiveState: "activating", SubState: "auto-restart"}, want: node.StateCrashLoop},
		"a restart is queued":     {unit: systemd.Unit{ActiveState: "activating", SubState: "auto-restart-queued", Restarts: 3}, want: node.StateCrashLoop},
		"prestart in a loop":      {unit: systemd.Unit{ActiveState: "activating", SubState: "start-pre", Restarts: 3}, want: node.StateCrashLoop},
		"alive for a moment":      {unit: systemd.Unit{ActiveState: "active", MainPID: 10, Restarts: 3}, process: aged(time.Second), want: node.StateStarting, unsure: true},
		"a slow restore":          {unit: systemd.Unit{ActiveState: "activating", SubState: "start", MainPID: 10, Restarts: 3}, process: aged(time.Minute), want: node.StateCrashLoop},
		"up after crashes":        {unit: systemd.Unit{ActiveState: "active", MainPID: 10, Restarts: 3}, process: aged(time.Minute), want: node.StateRunning},
		"it has just ended":       {unit: systemd.Unit{ActiveState: "activating", SubState: "auto-restart"}, process: aged(0), want: node.StateRunning, unsure: true},
		"being stopped":           {unit: systemd.Unit{ActiveState: "deactivating", MainPID: 10, Restarts: 3}, process: aged(time.Second), want: node.StateRunning},
		"in ExecStopPost":         {unit: systemd.Unit{ActiveState: "deactivating", Restarts: 3}, want: node.StateStopped, unsure: true},
		"systemd gave up":         {unit: systemd.Unit{ActiveState: "failed", Restarts: 5, MainExited: 7, Activated: 8}, want: node.StateCrashLoop},
		"its restart waits":       {unit: systemd.Unit{ActiveState: "inactive", HasJob: true, Restarts: 5, MainExited: 7, Activated: 8}, want: node.StateCrashLoop},
		"it waits at a boot":      {unit: systemd.Unit{ActiveState: "inactive", HasJob: true}, want: node.StateStarting},
		"stopped after a restart": {unit: systemd.Unit{ActiveState: "failed", Restarts: 5, MainExited: 7, Activated: 3 * time.Second, RestartDelay: 2 * time.Second}, want: node.StateStopped},
		"stopped by hand":         {unit: systemd.Unit{ActiveState: "failed", Restarts: 5, MainExited: 7, Activated: 6}, want: node.StateStopped},
		"stopped in prestart":     {unit: systemd.Unit{ActiveState: "failed", Restarts: 5, Activated: 8}, want: node.StateStopped},
		"stopped as it waited":    {unit: systemd.Unit{ActiveState: "inactive", Restarts: 5, MainExited: 7, Activated: 8}, want: node.StateStopped},
	} {
		if got, recheck := judge(&c.unit, c.process, now); got != c.want || recheck > 0 != c.unsure {
			t.Errorf("%s: got %q with a recheck for %s, want %q", name, got, recheck, c.want)
		}
	}
}
