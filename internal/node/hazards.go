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

// lasting says how long a bug waits after the agent's start.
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

// hazards are from Nomad's changelogs and source, up to 2.0.5.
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
		ID: "exec-kills-task", Mended: Change{"2.0.0", []string{"1.11.4+ent", "1.10.10+ent"}}, lasts: inExecutor,
		Risk: "`nomad alloc exec` with a terminal can end its executor, and the task with it", hasBug: hasDriver("exec", "java"),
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
	// Struck are the tasks that have started into the bug, and Waiting the others.
	Waiting, Struck []string
}

// exposures sorts the allocation's unfinished tasks under each hazard.
func (a *Alloc) exposures(judge func(*Hazard, *boltstate.Task) (exposed, struck bool)) (all []Exposure) {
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
			if exposed, struck := judge(e.Hazard, t); exposed && struck {
				e.Struck = append(e.Struck, t.Name)
			} else if exposed {
				e.Waiting = append(e.Waiting, t.Name)
			}
		}
		if len(e.Waiting)+len(e.Struck) > 0 {
			all = append(all, e)
		}
	}
	return all
}

// HazardsOfRestart returns what a restart of the agent into a release would expose the allocation to.
// If the release is not known, the bugs of every release count.
func (a *Alloc) HazardsOfRestart(release string) []Exposure {
	return a.exposures(func(h *Hazard, t *boltstate.Task) (exposed, struck bool) {
		culprit := release
		if h.lasts == inExecutor {
			culprit = a.node.ClientVersion()
		}
		lives := t.State == boltstate.TaskRunning || h.lasts == forTask || h.lasts == forNetwork && a.LocalStatus() == Running
		return lives && h.hasBug(a, t, release) && h.in(culprit) != No, false
	})
}

// Hazards returns what the running agent has exposed the allocation to, by restoring it.
func (a *Alloc) Hazards() []Exposure {
	agent, _ := a.node.Agent()
	// Until the agent has registered, the servers have the release of the one before.
	if !a.WillRestore() || !a.node.AgentRegistered() {
		return nil
	}
	release := a.node.ClientVersion()
	return a.exposures(func(h *Hazard, t *boltstate.Task) (exposed, struck bool) {
		if h.lasts == onlyAtStart || !h.hasBug(a, t, release) || h.in(release) != Yes {
			return false, false
		}
		struck = startedUnder(agent, t)
		switch h.lasts {
		case forTask:
			// A reboot leaves nothing alive. If the hooks had seen to the task then, it would have its tmpfs.
			dir, _ := a.TaskDir(t.Name)
			return a.outlived(agent, t) || h.Breaks && dir.SecretsUnmounted && a.Local.CreateTime.Before(agent.Started), struck
		case forNetwork:
			hasAddress := struck && t.Handle != nil && t.Handle.HostsAddress != ""
			return !hasAddress && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return a.outlived(agent, &t) }), struck
		}
		return a.outlived(agent, t) && t.State == boltstate.TaskRunning && !struck, false
	})
}

// startedUnder reports whether this agent has started the task. The agent's own start is rounded down to the second.
func startedUnder(agent Agent, t *boltstate.Task) bool {
	return t.StartedAt.After(agent.Started.Add(time.Second))
}

// outlived reports whether the task, or the log shipper that serves all of its runs, is from before the agent.
func (a *Alloc) outlived(agent Agent, t *boltstate.Task) bool {
	if t.State == boltstate.TaskRunning && !t.StartedAt.IsZero() && t.StartedAt.Before(agent.Started) && a.SeenRunning(t.Name) {
		return true
	}
	return slices.ContainsFunc(a.Processes, func(p Process) bool {
		return p.Role == RoleLogShipper && p.PID == t.Logmon.PID && p.StartTicks < agent.StartTicks
	})
}
