package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// member is a process of task t. Its PID is its start time too.
func member(role node.Role, pid, parent, group, session int) node.Process {
	return node.Process{
		PID: pid, StartTicks: uint64(pid), Comm: "x", AllocID: webID, Task: "t", Role: role, Strong: true, AllocDir: allocDir,
		Lineage: node.Lineage{Parent: parent, Group: group, Session: session},
	}
}

func running(processes ...node.Process) bend {
	return func(s *scene) { s.Host.Processes = append(s.Host.Processes, processes...) }
}

func without(pids ...int) bend {
	return func(s *scene) {
		s.Host.Processes = slices.DeleteFunc(s.Host.Processes, func(p node.Process) bool { return slices.Contains(pids, p.PID) })
		for i, p := range s.Host.StoredPIDs {
			if slices.Contains(pids, p.PID) {
				s.Host.StoredPIDs[i].State = node.PIDGone
			}
		}
	}
}

func ofPID(pid int, change func(*node.Process)) bend {
	return func(s *scene) {
		change(&s.Host.Processes[slices.IndexFunc(s.Host.Processes, func(p node.Process) bool { return p.PID == pid })])
	}
}

func logFault(pid int, faults node.LogFaults) bend {
	return ofPID(pid, func(p *node.Process) { p.Logs = faults })
}

func stopped(pid int) bend { return ofPID(pid, func(p *node.Process) { p.Suspended = true }) }

// soundTask has log shipper 99, executor 100 and task 101.
func soundTask(s *scene) {
	s.Host.Processes = []node.Process{member(node.RoleLogShipper, 99, 0, 0, 0), member(node.RoleExecutor, 100, 0, 100, 100), member(node.RoleTask, 101, 100, 101, 100)}
	s.Host.Processes[1].Plugin.Child, s.local.Tasks[0].Logmon.PID = 101, 99
	for _, p := range s.Host.Processes {
		s.Host.StoredPIDs = append(s.Host.StoredPIDs, node.StoredPID{AllocID: webID, Task: "t", Role: p.Role, PID: p.PID, State: node.PIDExpected})
	}
}

// soundContainer has log shipper 99, Docker logger 100 and container c, whose first process is 101.
func soundContainer(s *scene) {
	both(soundTask, driver("docker"))(s)
	s.Host.Processes[1], s.Host.Processes[2].By = member(node.RoleDockerLogger, 100, 0, 0, 0), node.ByContainer
	s.Host.StoredPIDs = s.Host.StoredPIDs[:1]
	s.local.Tasks[0].Handle = &boltstate.Handle{ContainerID: "c", DockerLogger: boltstate.Plugin{PID: 100}}
	s.Host.Containers = []node.Container{{ID: "c", Name: "t-" + webID, AllocID: webID, Task: "t", AllocDir: allocDir, Running: true, PID: 101, ServesLogs: true}}
}

func taskIsDead(s *scene) {
	s.local.Tasks[0].State, s.server.Tasks[0].State = boltstate.TaskDead, boltstate.TaskDead
}

// asPrestart has task t end before another that runs.
func asPrestart(s *scene) {
	taskIsDead(s)
	s.local.Tasks[0].Hook = "prestart"
	s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "main", Driver: "raw_exec", State: boltstate.TaskRunning})
}

var (
	orphanedCopy  = running(member(node.RoleTask, 51, 1, 51, 50), member(node.RoleTask, 300, 51, 51, 50))
	earlierDaemon = running(member(node.RoleTask, 60, 1, 59, 59))
	atRest        = inTouchFor(time.Hour)
	restarting    = both(atRest, events(time.Second, "Restarting"))
)

func TestTaskDuplicate(t *testing.T) {
	laterExecutor := running(member(node.RoleExecutor, 200, 0, 200, 200), member(node.RoleTask, 201, 200, 201, 200))
	listening := func(pid int) bend { return ofPID(pid, func(p *node.Process) { p.Listens = true }) }
	unread := func(pid int) bend { return ofPID(pid, func(p *node.Process) { p.MayListen = true }) }
	justStarted := func(s *scene) { s.local.Tasks[0].StartedAt = s.Now }
	longDelay := both(orphanedCopy, restarting, without(100, 101), func(s *scene) { s.local.Tasks[0].Events[0].Delay = time.Hour })
	expect(t, taskDuplicate, soundTask,
		verdict{name: "only the copy listens", bend: both(orphanedCopy, listening(300)), want: "error advice"},
		verdict{name: "both listen", bend: both(orphanedCopy, listening(300), listening(101)), want: "error stops"},
		verdict{name: "their sockets are unread", bend: both(orphanedCopy, unread(300), unread(101)), want: "error advice"},
		verdict{name: "the owned run listens, whatever the copy does", bend: both(orphanedCopy, unread(300), listening(101)), want: "error stops"},
		verdict{name: "the owned run has yet to listen", bend: both(orphanedCopy, listening(300), justStarted), want: "error stops"},
		verdict{name: "the agent waits out a long delay", bend: longDelay, want: "error advice"},
		verdict{name: "a new agent would not wait", bend: both(longDelay, func(s *scene) { s.Host.Agents = nil }), want: "error stops"},
		verdict{name: "a killed executor's task", bend: orphanedCopy, want: "error stops", says: "PID 300", does: []string{"process 51 ", "!process 300", "!process 10"}},
		verdict{name: "with its daemon", bend: both(orphanedCopy, earlierDaemon), want: "error stops", does: []string{"process 51 ", "process 60 "}},
		verdict{name: "a younger daemon may be the owned run's", bend: both(orphanedCopy, running(member(node.RoleTask, 400, 1, 400, 400))), want: "error stops", does: []string{"!process 400"}},
		verdict{name: "while the second copy keeps failing", bend: both(orphanedCopy, restarting, without(100, 101)), want: "error stops", says: "has lost its executor"},
		verdict{name: "a second executor", bend: laterExecutor, want: "error stops", does: []string{"process 200 ", "!process 10"}},
		verdict{name: "the only copy has no executor", bend: without(100), want: "error stops", says: "has lost its executor"},
		verdict{name: "the task has since failed", bend: both(without(100), taskIsDead, func(s *scene) { s.local.Tasks[0].Failed = true }), want: "error stops", says: "has ended"},
		verdict{name: "an exec task leads its session", bend: both(driver("exec"), running(member(node.RoleTask, 51, 1, 51, 51))), want: "error stops"},
		verdict{name: "disconnected", bend: both(orphanedCopy, serverHas("run", "unknown")), want: "error advice"},

		verdict{name: "one copy"},
		verdict{name: "its own daemon, orphan and alloc exec", bend: running(member(node.RoleTask, 110, 1, 109, 109), member(node.RoleTask, 111, 1, 101, 100), member(node.RoleTask, 112, 100, 112, 112))},
		verdict{name: "only a daemon of an earlier run", bend: earlierDaemon},
		verdict{name: "an operator's shell", bend: both(orphanedCopy, without(300), ofPID(51, func(p *node.Process) { p.Strong = false }))},
		verdict{name: "it has started the agent", bend: both(orphanedCopy, ofPID(51, func(p *node.Process) { p.Lineage.Shared = true }))},
		verdict{name: "an executor that is not recorded yet", bend: both(laterExecutor, restarting)},
		verdict{name: "the handle is out of date", bend: both(laterExecutor, without(100, 101))},
		verdict{name: "seen once", bend: both(orphanedCopy, atRest, func(s *scene) { s.Changing = []string{webID} })},
		verdict{name: "an earlier bundle", bend: running(member(node.RoleTask, 51, 0, 0, 0))},
	)
	another := func(s *scene) {
		s.Host.Containers = append(s.Host.Containers, node.Container{ID: "d", Name: "old", AllocID: webID, Task: "t", AllocDir: allocDir, Running: true})
	}
	expect(t, taskDuplicate, both(soundContainer, another),
		verdict{name: "a second container", want: "error stops", does: []string{"container old", "!container t-"}},
		verdict{name: "from a committed image", bend: func(s *scene) { s.Host.Containers[1].AllocDir = "" }},
		verdict{name: "the handle's has exited", bend: func(s *scene) { s.Host.Containers[0].Running = false }},
		verdict{name: "Docker is silent", bend: func(s *scene) { s.Host.Sources.Docker = unreadable }},
		verdict{name: "after the fix", bend: func(s *scene) { s.Host.Containers = s.Host.Containers[:1] }},
	)
}

func TestALostExecutorIsNoLostRecord(t *testing.T) {
	expect(t, allocMissing, both(soundTask, without(100)),
		verdict{name: "its records are whole"},
		verdict{name: "its handle is gone too", bend: func(s *scene) { s.local.Tasks[0].Handle = nil }, want: "error stops"},
	)
}

func TestLeftoversOfATask(t *testing.T) {
	runComplete := func(s *scene) { s.local.Tasks[0].RunComplete = true }
	expect(t, orphanProcess, soundTask,
		verdict{name: "a prestart task's executor", bend: both(asPrestart, without(101)), want: "warning confirm", does: []string{"process 100 ", "!process 99"}},
		verdict{name: "a dead task that runs", bend: taskIsDead, want: "warning stops", says: "has ended"},
		verdict{name: "with no server", bend: both(taskIsDead, offline), want: "warning advice"},
		verdict{name: "a log shipper after the end", bend: both(taskIsDead, runComplete, without(100, 101)), want: "warning confirm", does: []string{"process 99 "}},
		verdict{name: "a daemon after the end", bend: both(taskIsDead, without(100, 101), earlierDaemon), want: "warning stops"},
		verdict{name: "a prestart task's daemon", bend: both(asPrestart, without(100, 101), earlierDaemon), want: "notice advice"},
		verdict{name: "and its executor", bend: both(asPrestart, without(101), earlierDaemon), want: "warning confirm, notice advice", does: []string{"process 100 ", "!process 60"}},
		verdict{name: "its background job", bend: both(asPrestart, without(100, 101), running(member(node.RoleTask, 102, 1, 102, 100))), want: "notice advice"},
		verdict{name: "an earlier run's daemon", bend: earlierDaemon, want: "notice advice", says: "PID 60"},
		verdict{name: "an idle second executor", bend: running(member(node.RoleExecutor, 50, 0, 50, 50)), want: "warning confirm"},
		verdict{name: "a second log shipper", bend: running(member(node.RoleLogShipper, 50, 0, 0, 0)), want: "warning confirm", does: []string{"process 50 ", "!process 99"}},

		verdict{name: "nothing is left"},
		verdict{name: "a prestart task's log shipper", bend: both(asPrestart, without(100, 101))},
		verdict{name: "an executor with a batch result", bend: both(jobType("batch"), without(101), serverHas("stop", "lost"))},
		verdict{name: "the server has the task running", bend: func(s *scene) { s.local.Tasks[0].State = boltstate.TaskDead }},
		verdict{name: "it has only just ended", bend: both(taskIsDead, restarting)},
		verdict{name: "the second log shipper does the work", bend: both(running(member(node.RoleLogShipper, 50, 0, 0, 0)), logFault(99, node.LogFaults{Unread: true}))},
	)
	expect(t, orphanProcess, soundContainer,
		verdict{name: "a dead task's container", bend: taskIsDead, want: "warning stops", does: []string{"container t-", "process 100 "}},
		verdict{name: "a running task's container"},
	)
	exited := func(s *scene) { s.Host.Containers[0].Running, s.ConfigNeeds.Reading.Status = false, node.ReadOK }
	expect(t, orphanProcess, both(soundContainer, atRest, asPrestart, without(100, 101), exited),
		verdict{name: "an exited container", want: "warning confirm", does: []string{"remove container t-"}},
		verdict{name: "the config keeps it", bend: func(s *scene) { s.Settings.KeepContainers = true }},
		verdict{name: "the config is unknown", bend: func(s *scene) { s.ConfigNeeds.Reading = unreadable }},
		verdict{name: "the next start removes it", bend: func(s *scene) { s.Host.Agents = nil }},
	)
}

func TestTaskNoLogs(t *testing.T) {
	expect(t, taskNoLogs, both(soundTask, atRest),
		verdict{name: "a dead log shipper", bend: without(99), want: "warning confirm", does: []string{"start it again"}},
		verdict{name: "with the agent stopped", bend: both(without(99), func(s *scene) { s.Host.Agents = nil }), want: "notice advice"},
		verdict{name: "and no FIFO", bend: both(without(99), logFault(100, node.LogFaults{PipeGone: true})), want: "warning advice", says: "FIFO was deleted"},
		verdict{name: "suspended", bend: stopped(99), want: "warning advice", says: "suspended"},
		verdict{name: "a deleted file", bend: logFault(99, node.LogFaults{FileGone: true}), want: "warning advice", says: "deleted or moved"},
		verdict{name: "a deleted folder", bend: logFault(99, node.LogFaults{FileGone: true, PipeGone: true}), want: "warning advice", says: "alloc/logs"},
		verdict{name: "no reader", bend: logFault(99, node.LogFaults{Unread: true}), want: "warning advice", says: "does not read"},
		verdict{name: "a deleted FIFO that is open", bend: logFault(99, node.LogFaults{PipeGone: true}), want: "notice advice"},

		verdict{name: "all is well"},
		verdict{name: "logs are off", bend: both(without(99), func(s *scene) { s.local.Tasks[0].Logmon.PID = 0 })},
		verdict{name: "after a reboot", bend: without(99, 100, 101)},
		verdict{name: "the agent has just started", bend: both(without(99), inTouchFor(time.Second))},
		verdict{name: "being stopped", bend: both(without(99), serverHas("stop", "running"))},
		verdict{name: "its PID does not answer", bend: both(without(99), func(s *scene) { s.Host.StoredPIDs[0].State = node.PIDUnknown })},
	)
	detached := logFault(100, node.LogFaults{Detached: true})
	inPodman := both(driver("podman"), without(100), logFault(99, node.LogFaults{Unread: true}), func(s *scene) {
		s.Host.Sources.Podman.Status, s.Host.Containers[0].Podman = node.ReadOK, "/run/podman/podman.sock"
	})
	expect(t, taskNoLogs, both(soundContainer, atRest),
		verdict{name: "a dead Docker logger", bend: without(100), want: "warning confirm", does: []string{"stop process 99"}},
		verdict{name: "both are dead", bend: without(99, 100), want: "warning confirm", does: []string{"start it again"}},
		verdict{name: "a dead log shipper", bend: without(99), want: "warning confirm", does: []string{"stop process 100"}},
		verdict{name: "a logger that gave up", bend: detached, want: "warning advice", says: "has given up"},
		verdict{name: "a dead conmon", bend: both(inPodman, func(s *scene) { s.Host.Containers[0].Unmonitored = true }), want: "warning advice"},

		verdict{name: "after the fix", bend: both(without(99, 100), func(s *scene) { s.Host.Agents = nil })},
		verdict{name: "a logger that the handle does not name", bend: ofPID(100, func(p *node.Process) { p.PID = 200 })},
		verdict{name: "a logging driver that cannot be read", bend: both(detached, func(s *scene) { s.Host.Containers[0].ServesLogs = false })},
		verdict{name: "Podman", bend: inPodman},
	)
}

func TestTaskNotRunning(t *testing.T) {
	expect(t, taskNotRunning, both(soundTask, atRest),
		verdict{name: "a missed exit", bend: without(101), want: "error advice", says: "PID 101, has exited"},
		verdict{name: "no executor either", bend: without(100, 101), want: "error advice"},
		verdict{name: "suspended", bend: stopped(101), want: "error advice", says: "suspended"},
		verdict{name: "its child is suspended", bend: both(running(member(node.RoleTask, 102, 101, 101, 100)), stopped(102)), want: "warning advice"},
		verdict{name: "frozen", bend: ofPID(101, func(p *node.Process) { p.Limits.Frozen = true }), want: "error advice", says: "frozen"},

		verdict{name: "it runs"},
		verdict{name: "a job in an alloc exec", bend: both(running(member(node.RoleTask, 102, 100, 102, 102)), stopped(102))},
		verdict{name: "the agent is stopped", bend: both(without(101), func(s *scene) { s.Host.Agents = nil })},
		verdict{name: "the agent has just started", bend: both(without(101), inTouchFor(time.Second))},
		verdict{name: "the agent has noticed", bend: both(without(101), restarting)},
	)
	expect(t, taskNotRunning, both(soundContainer, atRest),
		verdict{name: "a removed container", bend: both(without(101), func(s *scene) { s.Host.Containers = nil }), want: "error advice", says: "was removed"},
		verdict{name: "paused", bend: func(s *scene) { s.Host.Containers[0].Paused = true }, want: "error advice", says: "paused"},
		verdict{name: "Docker is silent", bend: func(s *scene) { s.Host.Containers, s.Host.Sources.Docker = nil, unreadable }},
		verdict{name: "its container runs"},
	)
}

func TestTaskUnmanaged(t *testing.T) {
	plugin := func(name string, state node.PIDState, suspended bool) bend {
		return func(s *scene) {
			s.Host.StoredPIDs = append(s.Host.StoredPIDs, node.StoredPID{Task: name, Role: node.RoleDriverPlugin, PID: 9, State: state, Suspended: suspended})
		}
	}
	expect(t, taskUnmanaged, both(soundTask, atRest),
		verdict{name: "no socket", bend: ofPID(100, func(p *node.Process) { p.Plugin.SocketGone = true }), want: "warning advice", says: "run the task twice"},
		verdict{name: "a dead plugin", bend: both(driver("virt"), plugin("virt", node.PIDGone, false)), want: "warning advice", says: "has died"},
		verdict{name: "a suspended plugin", bend: both(driver("virt"), plugin("virt", node.PIDExpected, true)), want: "warning advice", says: "is suspended"},

		verdict{name: "within reach"},
		verdict{name: "a live plugin", bend: both(driver("virt"), plugin("virt", node.PIDExpected, false))},
		verdict{name: "another driver's plugin", bend: plugin("virt", node.PIDGone, false)},
	)
}

func TestTaskNoLimits(t *testing.T) {
	has := func(faults node.LimitFaults) bend { return ofPID(101, func(p *node.Process) { p.Limits = faults }) }
	outside, unlimited := has(node.LimitFaults{Outside: true}), has(node.LimitFaults{Unlimited: true})
	expect(t, taskNoLimits, both(soundTask, driver("exec"), func(s *scene) { s.Host.Cgroups = []node.Cgroup{{AllocID: webID}} }),
		verdict{name: "outside", bend: outside, want: "warning advice", says: "outside its cgroup"},
		verdict{name: "no limit", bend: unlimited, want: "warning advice", says: "no memory limit"},
		verdict{name: "a core is missing", bend: has(node.LimitFaults{LacksCores: true}), want: "warning advice", says: "cpuset"},
		verdict{name: "raw_exec may choose its cgroup", bend: both(outside, driver("raw_exec")), want: "notice advice"},

		verdict{name: "confined"},
		verdict{name: "the job wants no limit", bend: both(unlimited, func(s *scene) { s.local.Tasks[0].NoMemoryLimit = true })},
		verdict{name: "raw_exec before 1.7", bend: both(outside, driver("raw_exec"), release("1.6.3"))},
		verdict{name: "raw_exec from before an upgrade", bend: both(has(node.LimitFaults{Outside: true, OldLayout: true}), driver("raw_exec"))},
	)
}
