package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// mainTask changes the scene's first task.
func mainTask(change func(*boltstate.Task)) bend { return func(s *scene) { change(&s.local.Tasks[0]) } }

// restored is a task and a log shipper from before the agent, which started an hour ago.
func restored(s *scene) {
	agentUp(time.Hour)(s)
	s.Host.Agents[0].StartTicks = 2000
	s.local.CreateTime = now.Add(-2 * time.Hour)
	s.local.Tasks[0].StartedAt, s.local.Tasks[0].Logmon.PID = s.local.CreateTime, 99
	s.Host.Processes = append(s.Host.Processes, node.Process{PID: 99, StartTicks: 1000, AllocID: webID, Task: "t", Role: node.RoleLogShipper, Strong: true})
}

var startedSince = mainTask(func(t *boltstate.Task) { t.StartedAt = now.Add(-time.Minute) })

// setUpByThisAgent is a new allocation, or one after a reboot.
func setUpByThisAgent(s *scene) {
	startedSince(s)
	s.Host.Processes[2].StartTicks = 3000
}

// startedAfter is a task with a new log shipper, whose events since the agent's start begin with this one.
func startedAfter(kind string, delay time.Duration) bend {
	return both(setUpByThisAgent, mainTask(func(t *boltstate.Task) {
		t.Events = []boltstate.Event{
			{Type: "Started", Time: now.Add(-2 * time.Hour)}, {Type: kind, Time: now.Add(delay - time.Hour)}, {Type: "Started", Time: t.StartedAt},
		}
	}))
}

func TestSecretHazard(t *testing.T) {
	expect(t, restartHazard, both(restored, mainTask(func(t *boltstate.Task) { t.HasSecrets, t.SecretsRead = true, true })),
		verdict{name: "restored", want: "notice advice", says: "at its next start"},
		verdict{name: "started since", bend: startedSince, want: "error advice", says: "it has the text"},
		verdict{name: "replaced, or rebooted with the hooks", bend: setUpByThisAgent},
		verdict{name: "it crashed under this agent", bend: startedAfter("Terminated", time.Second), want: "error advice"},
		verdict{name: "it was gone at the start", bend: startedAfter("Failed Restoring Task", time.Second)},
		verdict{name: "a container that a reboot ended", bend: both(driver("docker"), startedAfter("Terminated", time.Second))},
		verdict{name: "a container that crashed later", bend: both(driver("docker"), startedAfter("Terminated", time.Minute)), want: "error advice"},
		verdict{name: "its events are gone", want: "notice advice", says: "Unless the machine", bend: both(setUpByThisAgent, mainTask(func(t *boltstate.Task) {
			t.Events = slices.Repeat([]boltstate.Event{{Type: "Restarting", Time: t.StartedAt}}, 10)
		}))},
		verdict{name: "rebooted without them", want: "error advice", bend: both(setUpByThisAgent, func(s *scene) {
			s.Host.TaskDirs = []node.TaskDir{{AllocID: webID, Task: "t", SecretsUnmounted: true}}
		})},
		verdict{name: "no secret block", bend: mainTask(func(t *boltstate.Task) { t.HasSecrets, t.SecretsRead = false, false })},
		verdict{name: "a corrected release", bend: release("2.0.5")},
		verdict{name: "a backport", bend: release("1.11.9+ent")},
		verdict{name: "an unknown release", bend: release("")},
		verdict{name: "the agent has yet to register", bend: func(s *scene) { s.Cluster.Node.StatusUpdatedAt = now.Add(-2 * time.Hour) }},
		verdict{name: "the agent is stopped", bend: func(s *scene) { s.Live, s.Host.Agents = false, nil }},
		verdict{name: "being stopped", bend: serverHas("stop", node.Running)},
		verdict{name: "an earlier release's bundle", bend: both(startedSince, func(s *scene) { s.Host.Agents[0].StartTicks = 0 })},
	)
}

func TestAddressHazard(t *testing.T) {
	inSandbox := func(address string) bend {
		return mainTask(func(t *boltstate.Task) { t.Handle.SandboxContainerID, t.Handle.HostsAddress = "c", address })
	}
	expect(t, restartHazard, both(restored, release("1.9.7"), func(s *scene) { s.local.Ports = []boltstate.Port{{Label: "http"}} }),
		verdict{name: "restored", want: "notice advice", says: "NOMAD_ALLOC_IP_"},
		verdict{name: "started since", bend: startedSince, want: "warning advice"},
		verdict{name: "its network was made again", bend: both(startedSince, inSandbox(webIP.String()))},
		verdict{name: "its handle has no address", bend: both(setUpByThisAgent, inSandbox("")), want: "warning advice"},
		verdict{name: "replaced", bend: setUpByThisAgent},
		verdict{name: "the host's network", bend: func(s *scene) { s.local.NetworkMode = "host" }},
		verdict{name: "before the variables", bend: release("1.7.7")},
		verdict{name: "Docker's hosts file before them", bend: both(release("1.7.7"), driver("docker")), want: "notice advice"},
		verdict{name: "a corrected release", bend: release("1.11.0")},
	)
}

func TestExecHazard(t *testing.T) {
	expect(t, restartHazard, both(restored, driver("exec")),
		verdict{name: "restored", want: "notice advice", says: "alloc exec"},
		verdict{name: "it has a new executor", bend: startedSince},
		verdict{name: "raw_exec", bend: driver("raw_exec")},
		verdict{name: "a corrected release", bend: release("2.0.0")},
		verdict{name: "a bug of the start itself", bend: both(driver("raw_exec"), release("1.8.4"), mainTask(func(t *boltstate.Task) { t.RunsScripts = true }))},
	)
}
