package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func copyFetched(s *scene) { s.server.HasCopy = true }

// executorListens makes the scene's executor one that an agent can attach to.
func executorListens(s *scene) {
	s.Host.Processes[0].Plugin = node.Plugin{Socket: "/tmp/plugin1", Child: 101}
	s.local.Tasks[0].Handle.Executor.Socket = "/tmp/plugin1"
}

func taskExited(s *scene) {
	s.Host.Processes = s.Host.Processes[:1]
	s.Host.Processes[0].Plugin.Child = 0
}

func usesIdentity(s *scene)   { s.server.Tasks[0].UsesIdentity = true }
func executorKilled(s *scene) { s.Host.Processes = s.Host.Processes[1:] }
func handleLost(s *scene)     { s.local.Tasks[0].Handle, s.local.Tasks[0].HasLocalState = nil, false }

func inContainer(id string) bend {
	return func(s *scene) {
		driver("docker")(s)
		s.local.Tasks[0].Handle = &boltstate.Handle{ContainerID: "stored"}
		s.Host.Processes = nil
		s.Host.Containers = []node.Container{{ID: id, Name: "t-" + webID, AllocID: webID, Task: "t", Running: true}}
	}
}

// prestartTask adds a task named init, in these states on the server and, unless it is "", in state.db.
func prestartTask(server node.TaskState, local string) bend {
	return func(s *scene) {
		s.server.Tasks = append(s.server.Tasks, node.ServerTask{Name: "init", Driver: "raw_exec", Hook: "prestart", State: server})
		task := boltstate.Task{Name: "init", Driver: "raw_exec", Hook: "prestart", State: boltstate.TaskPending}
		if local != "" {
			task.State, task.HasTaskState, task.HasLocalState, task.Handle = local, true, true, &boltstate.Handle{}
		}
		s.local.Tasks = append(s.local.Tasks, task)
	}
}

func alsoRunning(p node.Process) bend {
	return func(s *scene) {
		p.AllocID = webID
		s.Host.Processes = append(s.Host.Processes, p)
	}
}

func spoiled(problem boltstate.Problem, effect boltstate.Effect, below ...string) bend {
	return func(s *scene) {
		path := append(boltstate.AllocPath(webID), below...)
		s.State.BadRecords = append(s.State.BadRecords, boltstate.BadRecord{Path: path, Problem: problem, Effect: effect})
		s.local.Usable = s.local.Usable && (below[0] != "alloc" || problem == boltstate.ProblemNoResources)
	}
}

func TestAllocMissingWithNothingAlive(t *testing.T) {
	expect(t, allocMissing, both(rebooted, unrecorded, copyFetched),
		verdict{name: "a ghost", want: "error safe", does: []string{"write-alloc", "pending"}, says: "nothing will run"},
		verdict{name: "a system job", bend: jobType("system"), want: "error safe"},
		verdict{name: "a batch job", bend: jobType("batch"), want: "error confirm", says: "would run again: t"},
		verdict{name: "a finished prestart task", bend: prestartTask("dead", ""), want: "error safe", does: []string{"dead allocations/" + webID + "/task-init"}},
		verdict{name: "a prestart task before a running main one", bend: prestartTask("running", ""), want: "error safe", says: "not to run again: init"},
		verdict{
			name: "a prestart task cut short", want: "error confirm", says: "would run again: init",
			bend: both(prestartTask("running", ""), func(s *scene) { s.server.Tasks[0].State = "pending" }),
		},
		verdict{name: "an unknown process in its directory", bend: alsoRunning(node.Process{PID: 7, Role: node.RoleTask}), want: "error confirm", says: "PID 7"},
		verdict{
			name: "a process under a name that the job does not have", want: "error confirm", says: "PID 7",
			bend: alsoRunning(node.Process{PID: 7, Task: "misread", Role: node.RoleTask, Strong: true}),
		},
		verdict{name: "a workload identity", bend: usesIdentity, want: "error safe", says: "second start"},
		verdict{name: "no copy", bend: func(s *scene) { s.server.HasCopy = false }, want: "error advice"},
		verdict{name: "processes hidden", bend: procHidden, want: "error advice"},
		verdict{name: "Docker down", bend: both(driver("docker"), dockerDown), want: "error advice"},
		verdict{name: "a driver that cannot be inspected", bend: driver("virt"), want: "error advice"},
		verdict{name: "not started yet", bend: serverHas("run", "pending")},
		verdict{name: "stopped", bend: serverHas("stop", "running")},
		verdict{name: "lost", bend: serverHas("run", "lost")},
		verdict{name: "another node's", bend: func(s *scene) { s.server.NodeID = otherID }},
		verdict{name: "no server", bend: offline},
	)
}

func TestRescueAsksBeforeStartingATaskWhoseExecutorHasAChild(t *testing.T) {
	underInitsName := func(s *scene) { s.Host.Processes[1].Task = "init" }
	expect(t, allocMissing, both(executorListens, prestartTask("dead", ""), unrecorded, copyFetched),
		verdict{name: "under its own name", want: "error safe"},
		verdict{name: "under another task's name", bend: underInitsName, want: "error confirm", says: "may be a task that would be started: PID 101"},
	)
}

func TestRescueKeepsTheFilesOfATaskThatHasRun(t *testing.T) {
	const keeps = "keep-task-files allocations"
	mounted := func(s *scene) {
		s.Host.Directories[0].Mounts = []node.Mount{{Path: allocDir + "/" + webID + "/t/secrets"}}
	}
	pendingAfter := func(ending node.Ending) bend {
		return both(mounted, func(s *scene) { s.server.Tasks[0].State, s.server.Tasks[0].Ending = "pending", ending })
	}
	expect(t, allocMissing, both(processesGone, unrecorded, copyFetched),
		verdict{name: "with its mounts", bend: mounted, want: "error safe", does: []string{keeps}},
		verdict{name: "after a reboot", bend: withoutMounts, want: "error safe", does: []string{keeps}},
		verdict{name: "waiting for a restart", bend: pendingAfter(node.EndingExit), want: "error safe", does: []string{keeps}},
		verdict{name: "its download failed", bend: pendingAfter(node.EndingSetup), want: "error safe", does: []string{"keep-task-files unfilled"}},
		verdict{name: "its directory is gone", want: "error safe", does: []string{"!" + keeps}},
	)
}

func TestAllocMissingWithLiveTasks(t *testing.T) {
	shipper := alsoRunning(node.Process{PID: 99, Task: "t", Role: node.RoleLogShipper, Strong: true, Plugin: node.Plugin{Socket: "/tmp/plugin2"}})
	expect(t, allocMissing, both(executorListens, unrecorded, copyFetched),
		verdict{name: "an executor", want: "error safe", does: []string{"write-handle", "running", "!write-log-shipper"}, says: "outlive a job stop"},
		verdict{name: "with its log shipper", bend: shipper, want: "error safe", does: []string{"write-log-shipper"}},
		verdict{name: "just started", bend: serverHas("run", "pending"), want: "error safe", does: []string{"write-handle"}},
		verdict{name: "a container", bend: inContainer("c"), want: "error safe", does: []string{"write-handle"}},
		verdict{name: "a result in the executor", bend: both(jobType("batch"), taskExited), want: "error safe", does: []string{"write-handle"}},
		verdict{name: "a service that has exited", bend: taskExited, want: "error safe", does: []string{"pending", "!write-handle"}},
		verdict{name: "no executor", bend: executorKilled, want: "error stops", says: "PID 101"},
		verdict{name: "no executor, beside a container of its committed image", want: "error stops", does: []string{"!mine"}, bend: both(executorKilled, func(s *scene) {
			s.Host.Containers = []node.Container{{ID: "c", Name: "mine", AllocID: webID, Task: "t", Running: true}}
		})},
		verdict{name: "a workload identity", bend: usesIdentity, want: "error confirm", says: "second start"},
		verdict{name: "no socket", bend: func(s *scene) { s.Host.Processes[0].Plugin.Socket = "" }, want: "error stops"},
		verdict{name: "not the executor's child", bend: func(s *scene) { s.Host.Processes[0].Plugin.Child = 0 }, want: "error stops"},
		verdict{name: "two executors", bend: func(s *scene) { alsoRunning(s.Host.Processes[0])(s) }, want: "error stops"},
		verdict{name: "another driver's executor", bend: driver("qemu"), want: "error stops"},
		verdict{name: "disconnected", bend: both(executorKilled, serverHas("run", "unknown")), want: "error advice"},
		verdict{name: "Docker down", bend: both(executorKilled, driver("docker"), dockerDown), want: "error advice"},
		verdict{
			name: "a daemon left by a prestart task", want: "error safe", does: []string{"dead allocations/" + webID + "/task-init", "!stop"},
			bend: both(prestartTask("dead", ""), alsoRunning(node.Process{PID: 7, Task: "init", Role: node.RoleTask, Strong: true})),
		},
	)
}

func TestAllocMissingWithSomeRecords(t *testing.T) {
	expect(t, allocMissing, executorListens,
		verdict{name: "healthy, as after a rebuilt handle"},
		verdict{name: "rebooted", bend: rebooted},
		verdict{name: "a ghost once repaired", bend: both(rebooted, func(s *scene) { s.local.Tasks[0].Handle, s.local.Tasks[0].State = nil, "pending" })},
		verdict{name: "handle lost", bend: handleLost, want: "error safe", does: []string{"write-handle", "!write-alloc"}},
		verdict{name: "handle lost, identity kept", bend: both(handleLost, usesIdentity), want: "error safe"},
		verdict{name: "handle lost, nothing alive", bend: both(handleLost, rebooted), want: "error safe", does: []string{"pending"}},
		verdict{name: "an earlier executor's handle", bend: func(s *scene) { s.local.Tasks[0].Handle.Executor.PID = 50 }, want: "error safe", does: []string{"write-handle"}},
		verdict{name: "its PID with another socket", bend: func(s *scene) { s.local.Tasks[0].Handle.Executor.Socket = "/tmp/plugin9" }, want: "error safe"},
		verdict{name: "a handle of a dead executor", bend: executorKilled, want: "error stops"},
		verdict{name: "the container's handle", bend: inContainer("stored")},
		verdict{name: "an earlier container's handle", bend: inContainer("newer"), want: "error safe", does: []string{"write-handle"}},
		verdict{name: "a handle that cannot be compared", bend: both(executorKilled, driver("virt"))},
		verdict{name: "a finished prestart task", bend: prestartTask("dead", "dead")},
		verdict{name: "its records lost", bend: prestartTask("dead", ""), want: "error safe", says: "may run again"},
		verdict{name: "its records older", bend: prestartTask("dead", "running"), want: "error safe", does: []string{"dead"}},
	)
}

func TestAllocCorrupt(t *testing.T) {
	nilRecord := spoiled(boltstate.ProblemNilAlloc, boltstate.EffectPanic, "alloc")
	badTask := both(handleLost, spoiled(boltstate.ProblemUndecodable, boltstate.EffectSkip, "task-t", "local_state"))
	badSide := spoiled(boltstate.ProblemUndecodable, boltstate.EffectSkip, "deploy_status")
	onlyDeletes := []string{"delete allocations/" + webID + "/deploy_status", "!prune", "!set aside"}
	badDriverState := both(
		func(s *scene) { s.local.Tasks[0].Handle = &boltstate.Handle{} },
		spoiled(boltstate.ProblemDriverState, boltstate.EffectIgnored, "task-t", "local_state"))
	expect(t, allocCorrupt, both(executorListens, copyFetched),
		verdict{name: "healthy, as after a repair"},
		verdict{name: "nil", bend: nilRecord, want: "error safe", does: []string{"write-alloc", "!write-handle", "!set-task-state"}, says: "panic"},
		verdict{name: "no resources", bend: spoiled(boltstate.ProblemNoResources, boltstate.EffectSkip, "alloc"), want: "error safe", does: []string{"write-alloc"}},
		verdict{name: "a task's record", bend: badTask, want: "error safe", does: []string{"write-handle", "!write-alloc"}},
		verdict{name: "a task's record, and no executor", bend: both(badTask, executorKilled), want: "error advice", says: "PID 101"},
		verdict{name: "nil, and no executor", bend: both(nilRecord, executorKilled), want: "error confirm", does: []string{"dead", "!stop"}},
		verdict{name: "a live task's driver state", bend: badDriverState, want: "warning safe", does: []string{"write-handle"}},
		verdict{name: "a vanished task's driver state", bend: both(badDriverState, rebooted), want: "notice advice"},
		verdict{name: "a batch job after a reboot", bend: both(nilRecord, jobType("batch"), rebooted), want: "error confirm"},
		verdict{name: "finished", bend: both(nilRecord, finished), want: "error safe", does: []string{"prune", "!set aside"}},
		verdict{
			name: "finished, with its executor left", want: "error safe", does: []string{"prune", "stop process 100"},
			bend: both(nilRecord, finished, alsoRunning(node.Process{PID: 100, Task: "t", Role: node.RoleExecutor, Strong: true})),
		},
		verdict{name: "forgotten", bend: both(nilRecord, finished, forgotten), want: "error safe", does: []string{"prune", "set aside"}},
		verdict{name: "forgotten, with a bad side record", bend: both(badSide, finished, forgotten), want: "error safe", does: []string{"prune"}},
		verdict{name: "finished, with a poststop task to run", bend: both(badSide, finished, poststop(boltstate.TaskPending)), want: "error safe", does: onlyDeletes},
		verdict{name: "forgotten, with one to run", bend: both(badSide, finished, forgotten, poststop(boltstate.TaskPending)), want: "error safe", does: onlyDeletes},
		verdict{name: "forgotten, with an unsent result", bend: both(badSide, finished, forgotten, jobType("batch"), acknowledged("running")), want: "error safe", does: onlyDeletes},
		verdict{name: "forgotten, with a CSI volume", bend: both(badSide, finished, forgotten, csiMounted), want: "error safe", does: onlyDeletes},
		verdict{name: "forgotten, with its disk awaited", bend: both(badSide, finished, forgotten, successor("pending")), want: "error safe", does: onlyDeletes},
		verdict{
			name: "the only word on whether its result was sent", want: "warning advice",
			bend: both(finished, forgotten, jobType("batch"), spoiled(boltstate.ProblemUndecodable, boltstate.EffectIgnored, "acknowledged_state")),
		},
		verdict{name: "nil, with an unsent result", bend: both(nilRecord, finished, forgotten, acknowledged("running")), want: "error confirm", says: "no server has received"},
		verdict{name: "nil, with its disk awaited", bend: both(nilRecord, finished, successor("pending")), want: "error safe", does: []string{"write-alloc", "!prune"}},
		verdict{name: "no server", bend: both(nilRecord, offline), want: "error confirm", does: []string{"delete", "!prune"}},
		verdict{name: "no server, nothing alive", bend: both(nilRecord, offline, rebooted), want: "error confirm", does: []string{"delete", "!prune"}},
		verdict{
			name: "a side record needs no server", want: "error safe", does: []string{"delete", "!prune"},
			bend: both(badSide, offline, rebooted),
		},
		verdict{name: "no task records yet", bend: func(s *scene) {
			s.State.BadRecords = []boltstate.BadRecord{{Path: boltstate.AllocPath(webID), Problem: boltstate.ProblemNoTaskState}}
		}},
	)
}
