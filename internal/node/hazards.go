package node

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Hazard is a known bug of Nomad that a restart of the agent sets off, or leaves waiting for a task.
type Hazard struct {
	// ID is part of the reports, and never changes.
	ID string
	// Risk is a clause about such a task.
	Risk string
	// Harm is a clause about a task that has started again since. It is empty unless that is what sets the bug off.
	Harm string
	// Breaks says that the task cannot work after that.
	Breaks bool
	// Mended is zero if no release has the correction.
	Mended Change

	// since is the first release with the bug, or empty if Nomad 1.3 has it.
	since  string
	lasts  lasting
	hasBug func(a *Alloc, t *boltstate.Task, release string) bool
}

// lasting says for how long after the agent's start a bug can still hit a task.
type lasting int

const (
	// onlyAtStart is for one that strikes as the agent starts, or not at all.
	onlyAtStart lasting = iota
	// forThisRun ends when the task starts again.
	forThisRun
	// inExecutor is forThisRun for a bug of the executor, which an upgrade leaves running.
	inExecutor
	// forTask lasts as long as the allocation, for a task that an earlier agent set up.
	forTask
	// forNetwork does so for every task of an allocation whose network an earlier agent made.
	forNetwork
)

func hasDriver(names ...string) func(*Alloc, *boltstate.Task, string) bool {
	return func(_ *Alloc, t *boltstate.Task, _ string) bool { return slices.Contains(names, t.Driver) }
}

func runsScripts(_ *Alloc, t *boltstate.Task, _ string) bool { return t.RunsScripts }

// executorSurvivesSIGPIPE lets an executor log although the agent that started it has gone. Before, that write kills it.
var executorSurvivesSIGPIPE = Change{"2.0.0", []string{"1.11.4+ent", "1.10.10+ent"}}

// KilledAtRestore reports whether the next agent's first script check ends a running task. Its executor logs a warning for each
// command that it runs, if it has a hook for its cpuset: on cgroups v1, and before Nomad 1.7 on any.
func (a *Alloc) KilledAtRestore(t *boltstate.Task) bool {
	release := a.node.ClientVersion()
	return t.HasScriptCheck && DriverNamed(t.Driver).Chroot && t.State == boltstate.TaskRunning && executorSurvivesSIGPIPE.In(release) == No &&
		(a.node.Host.CgroupsV1 || Before(release, "1.7.0"))
}

// hazards are from Nomad's changelogs and source, up to 2.0.5. Four have also been seen on real agents,
// on cgroups v1: secret-placeholder, address-lost, exec-kills-task and script-check-kills-task.
var hazards = []Hazard{
	{
		ID: "secret-placeholder", since: "1.11.0", Mended: Change{"2.0.5", []string{"1.11.9+ent"}}, lasts: forTask, Breaks: true,
		Risk:   "at its next start it gets the text ${secret...} in place of the values of its secret blocks",
		Harm:   "it has the text ${secret...} in place of the values of its secret blocks",
		hasBug: func(_ *Alloc, t *boltstate.Task, _ string) bool { return t.SecretsRead },
	},
	{
		ID: "address-lost", Mended: NetworkMustBeRecorded, lasts: forNetwork,
		Risk: "at its next start it lacks the allocation's address in NOMAD_ALLOC_IP_* and, in Docker, in /etc/hosts",
		Harm: "it lacks the allocation's address in NOMAD_ALLOC_IP_* and, in Docker, in /etc/hosts",
		hasBug: func(a *Alloc, t *boltstate.Task, release string) bool {
			// The variables came with Nomad 1.8.
			return a.Spec().CNINetwork() != "" && (t.Driver == "docker" || len(a.Local.Ports) > 0 && !Before(release, "1.8.0"))
		},
	},
	{
		ID: "devices-lost", lasts: forTask,
		Risk:   "at its next start it lacks the device files and mounts that its device plugin gave it",
		Harm:   "it lacks any device files and mounts that its device plugin gave it",
		hasBug: func(_ *Alloc, t *boltstate.Task, _ string) bool { return t.HasDevices },
	},
	{
		ID: "exec-kills-task", Mended: executorSurvivesSIGPIPE, lasts: inExecutor,
		Risk: "`nomad alloc exec` with a terminal can end its executor, and the task with it", hasBug: hasDriver("exec", "java"),
	},
	{
		ID: "script-check-kills-task", Mended: executorSurvivesSIGPIPE, lasts: inExecutor,
		Risk:   "its script check ends its executor, and the task with it, as soon as the agent is back",
		hasBug: func(a *Alloc, t *boltstate.Task, _ string) bool { return a.KilledAtRestore(t) },
	},
	{
		ID: "qemu-not-graceful", Mended: Change{"1.3.3", nil}, lasts: forThisRun,
		Risk: "it is stopped without its graceful_shutdown", hasBug: hasDriver("qemu"),
	},
	{
		ID: "change-script-missed", since: "1.3.4", Mended: Change{"1.8.3", []string{"1.7.11+ent", "1.6.14+ent"}},
		Risk: "its change_script does not run if the template changes while the agent is away", hasBug: runsScripts,
	},
	{
		ID: "change-script-panics", since: "1.8.3", Mended: Change{"1.9.0", []string{"1.8.5+ent"}},
		Risk: "the agent can panic if its template, which has a change_script, changes while the agent is away", hasBug: runsScripts,
	},
	{
		ID: "dynamic-user-panics", since: "1.8.0", Mended: Change{"1.9.6", []string{"1.8.10+ent"}},
		Risk: "the agent panics as it restores the task, unless the job names a user", hasBug: hasDriver("exec2"),
	},
}

// in reports whether a release has the bug.
func (h *Hazard) in(release string) Truth {
	switch {
	case h.since != "" && Before(release, h.since), h.Mended.since != "" && h.Mended.In(release) == Yes:
		return No
	case !AtLeast(release, "0.0.0"):
		return Unknown
	}
	return Yes
}

// Exposure is a hazard, with the tasks of one allocation that it concerns.
type Exposure struct {
	*Hazard
	// Struck are the tasks that have started into the bug, and Waiting those that have not yet. MaybeStruck
	// have restarted so often that their events no longer show whether the agent's start followed a reboot.
	Waiting, Struck, MaybeStruck []string
}

type exposure int

const (
	unexposed exposure = iota
	waiting
	struck
	maybeStruck
)

// exposures sorts the allocation's unfinished tasks under each hazard.
func (a *Alloc) exposures(judge func(*Hazard, *boltstate.Task) exposure) (all []Exposure) {
	if !a.WillRestore() || a.Finished() || a.toBeStopped() {
		return nil
	}
	for i := range hazards {
		e := Exposure{Hazard: &hazards[i]}
		for j := range a.Local.Tasks {
			t := &a.Local.Tasks[j]
			if t.State == boltstate.TaskDead {
				continue
			}
			switch judge(e.Hazard, t) {
			case waiting:
				e.Waiting = append(e.Waiting, t.Name)
			case struck:
				e.Struck = append(e.Struck, t.Name)
			case maybeStruck:
				e.MaybeStruck = append(e.MaybeStruck, t.Name)
			}
		}
		if len(e.Waiting)+len(e.Struck)+len(e.MaybeStruck) > 0 {
			all = append(all, e)
		}
	}
	return all
}

// HazardsOfRestart returns what a restart of the agent into a release would expose the allocation to.
// If the release is not known, the bugs of every release count.
func (a *Alloc) HazardsOfRestart(release string) []Exposure {
	return a.exposures(func(h *Hazard, t *boltstate.Task) exposure {
		culprit := release
		if h.lasts == inExecutor {
			culprit = a.node.ClientVersion()
		}
		lives := t.State == boltstate.TaskRunning || h.lasts == forTask || h.lasts == forNetwork && a.LocalStatus() == Running
		if lives && h.hasBug(a, t, release) && h.in(culprit) != No {
			return waiting
		}
		return unexposed
	})
}

// Hazards returns what the running agent has exposed the allocation to, by restoring it.
func (a *Alloc) Hazards() []Exposure {
	// Until the agent has registered, the servers have the release of the one before.
	if !a.node.AgentRegistered() {
		return nil
	}
	agent, _ := a.node.Agent()
	release := a.node.ClientVersion()
	return a.exposures(func(h *Hazard, t *boltstate.Task) exposure {
		if h.lasts == onlyAtStart || !h.hasBug(a, t, release) || h.in(release) != Yes {
			return unexposed
		}
		// The agent's start is rounded down to the second.
		again := t.StartedAt.After(agent.Started.Add(time.Second))
		switch restored := a.restoredFor(h, agent, t, again); {
		case restored == Yes && again:
			return struck
		case restored == Yes:
			return waiting
		case restored == Unknown && again:
			return maybeStruck
		}
		return unexposed
	})
}

// restoredFor says whether this agent inherited, from an earlier one, the task or the network that the bug depends on.
// again says that it has started the task since.
func (a *Alloc) restoredFor(h *Hazard, agent Agent, t *boltstate.Task, again bool) Truth {
	own := a.ranAtAgentStart(agent, t)
	switch h.lasts {
	case forTask:
		// The hooks have secret blocks read again after a reboot, as they mount the task's tmpfs.
		if dir, _ := a.TaskDir(t.Name); h.Breaks && dir.SecretsUnmounted && a.Local.CreateTime.Before(agent.Started) {
			return Yes
		}
		return own
	case forNetwork:
		// Where Docker made the namespace, the handle shows what the task was given.
		switch inSandbox := again && t.Handle != nil && t.Handle.SandboxContainerID != ""; {
		case inSandbox && t.Handle.HostsAddress != "":
			return No
		case inSandbox && a.Local.CreateTime.Before(agent.Started),
			slices.ContainsFunc(a.Local.Tasks, func(other boltstate.Task) bool { return a.ranAtAgentStart(agent, &other) == Yes }):
			return Yes
		}
		return own
	}
	if again || t.State != boltstate.TaskRunning {
		return No
	}
	return own
}

// ranAtAgentStart says whether the task was running when the agent started. After a reboot it was not.
func (a *Alloc) ranAtAgentStart(agent Agent, t *boltstate.Task) Truth {
	olderShipper := func(p Process) bool {
		return p.Role == RoleLogShipper && p.PID == t.Logmon.PID && p.StartTicks < agent.StartTicks
	}
	if slices.ContainsFunc(a.Processes, olderShipper) ||
		t.State == boltstate.TaskRunning && !t.StartedAt.IsZero() && t.StartedAt.Before(agent.Started) && a.SeenRunning(t.Name) {
		return Yes
	}
	first := slices.IndexFunc(t.Events, func(e boltstate.Event) bool { return e.Time.After(agent.Started) })
	switch {
	case first < 0 || !a.Local.CreateTime.Before(agent.Started):
		return No
	case first == 0 && len(t.Events) >= keptEvents:
		return Unknown
	}
	// It was running if this agent saw it end before it started it.
	for _, e := range t.Events[first:] {
		switch e.Type {
		case "Started", "Failed Restoring Task":
			return No
		case "Terminated":
			// The agent finds at once that a reboot has ended a container.
			if DriverNamed(t.Driver).Runtime != InExecutor && e.Time.Sub(agent.Started) < 3*SettleTime {
				return No
			}
			return Yes
		}
	}
	return No
}

// keptEvents is how many of a task's events the agent keeps.
const keptEvents = 10
