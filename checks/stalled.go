package checks

import (
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var allocStalled = Check{
	ID:    "alloc.stalled",
	Title: "a pending allocation or task is getting nowhere",
	Finds: "The agent is running, and an allocation or one of its tasks has been pending for 20 s with no new event. The finding says " +
		"what it waits for: a previous allocation or its disk, a volume, a prestart task, an artifact, an image, a template, Vault " +
		"or its driver. That is a notice. After 5 minutes it is a warning, or an error if no cause can be seen; a download, a prestart " +
		"task or a previous allocation that is still stopping stays a notice. It is an error at once if the agent never took the allocation " +
		"up. A task's restart that has not ended 30 s after its shutdown_delay and kill_timeout is a warning.",
	Fixes:   "You get advice: the command that shows what is missing, or the commands that replace the allocation.",
	Symptom: "an allocation stays pending",
	needs:   node.State | node.Server,
	start:   atStart{harm: costsNothing},
	settled: alwaysSettled,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		switch {
		case a.Server == nil || a.Server.Finished() || n.InTouchFor() < syncMargin:
		case a.Local == nil:
			// alloc.missing reports one that has run.
			if a.Server.ClientStatus == node.Pending && a.Alive() != node.Yes && quietFor(n, a) >= syncMargin {
				found(neverTakenUp(n, a))
			}
		// alloc.stuck reports one that the servers have stopped, and that still runs.
		case a.Sound() && (a.Server.Wanted() && a.WillRestore() || a.LocalStatus() == node.Pending && quietFor(n, a) >= timeToStop(a)):
			for i := range a.Local.Tasks {
				if f, stalled := stalledTask(n, a, &a.Local.Tasks[i]); stalled {
					found(f)
					return
				}
			}
		}
	}),
}

func neverTakenUp(n *node.Node, a *node.Alloc) Finding {
	f := Finding{
		Severity: Error, Evidence: []string{serverSays(a), "state.db does not have it", quietEvidence(quietFor(n, a))},
		Message: "The servers have placed this allocation here, and the running agent has not taken it up.",
		Advice:  restartAdvice, Commands: restartCommands(n),
	}
	if !a.Server.Wanted() {
		f.Severity = Warning
	}
	return f
}

// A holdup is what a pending task waits for.
type holdup struct {
	// what follows "waits for".
	what string
	// late is the severity after longWait.
	late     Severity
	advice   string
	commands []string
}

func stalledTask(n *node.Node, a *node.Alloc, t *boltstate.Task) (Finding, bool) {
	last := lastStep(t)
	if t.State == boltstate.TaskRunning {
		return stalledRestart(n, a, t, last)
	}
	// A task that is alive although it is pending is for task.duplicate. Only Nomad Enterprise pauses one.
	if t.State != boltstate.TaskPending || last.Type == "Pausing" || a.SeenRunning(t.Name) {
		return Finding{}, false
	}
	waited := agentHasHad(n, a.Server.Created, last.Time.Add(last.Delay))
	for i := range a.Local.Tasks {
		switch other := &a.Local.Tasks[i]; {
		case phaseOf(other) >= phaseOf(t):
		case other.State == boltstate.TaskPending, node.Lifecycle(t.Hook) == node.Poststop && other.State != boltstate.TaskDead:
			return Finding{}, false
		default:
			waited = min(waited, agentHasHad(n, other.StartedAt, other.FinishedAt))
		}
	}
	if waited < syncMargin {
		return Finding{}, false
	}
	h, who := taskHoldup(n, a, t), "Task "+t.Name
	f := Finding{Severity: Notice, Subject: t.Name, Task: t.Name, Evidence: []string{serverSays(a), quietEvidence(waited)}}
	if !slices.ContainsFunc(a.Local.Tasks, hasBegun) {
		h, who, f.Subject, f.Task = allocHoldup(n, a), "The allocation", "", ""
	}
	if waited >= longWait {
		f.Severity = h.late
	}
	f.Message, f.Advice, f.Commands = who+" is pending, and waits for "+h.what+".", h.advice, h.commands
	if !a.Server.Wanted() && node.Lifecycle(t.Hook) != node.Poststop {
		f.Message += " The servers have stopped it, and a replacement waits for it to end."
		f.Advice, f.Commands = "The agent cannot stop it while it waits. "+restartAdvice, restartCommands(n)
	}
	return f, true
}

// stalledRestart is about a task that this agent began to stop or restart, and still has as running.
func stalledRestart(n *node.Node, a *node.Alloc, t *boltstate.Task, last boltstate.Event) (Finding, bool) {
	agent, _ := n.Agent()
	waited := agentHasHad(n, last.Time)
	if !slices.Contains([]string{"Restart Signaled", "Killing", "Terminated"}, last.Type) || !last.Time.After(agent.Started.Add(time.Second)) ||
		waited < timeToStop(a)+stopMargin || len(a.SuspendedExecutors()) > 0 {
		return Finding{}, false
	}
	return Finding{
		Severity: Warning, Subject: t.Name, Task: t.Name, Evidence: []string{"its last event is " + last.Type, quietEvidence(waited)},
		Message: "The agent began to stop or restart task " + t.Name + ", and has not finished. It does not manage the task meanwhile.",
		Advice:  "Its driver or engine may be hung. This shows the driver's health:", Commands: []string{nodeStatusCommand(n)},
	}, true
}

// phaseOf orders the tasks as the agent starts them.
func phaseOf(t *boltstate.Task) int {
	return slices.Index([]node.Lifecycle{node.Prestart, node.MainTask, "poststart", node.Poststop}, node.Lifecycle(t.Hook))
}

// hasBegun reports whether the agent has got as far as the task's own hooks.
func hasBegun(t boltstate.Task) bool {
	step := lastStep(&t).Type
	return t.State != boltstate.TaskPending || t.HasLocalState || step != "" && step != "Received"
}

// unseenHoldup is a wait whose cause cannot be seen. It advises a stop and then a restart of the agent, which cannot
// stop an allocation while one of its hooks hangs.
func unseenHoldup(n *node.Node, a *node.Alloc, what string, late Severity) holdup {
	return holdup{
		what, late, "If it does not go on, have it replaced. Then restart the agent, which cannot stop it otherwise:",
		append([]string{stopCommand(a)}, restartCommands(n)...),
	}
}

// allocHoldup goes through the allocation's hooks that can wait, in their order.
func allocHoldup(n *node.Node, a *node.Alloc) holdup {
	l := a.Local
	previous, name := n.Alloc(l.PreviousAllocation), "allocation "+text.ShortID(l.PreviousAllocation)
	elsewhere := l.PreviousAllocation != "" && (previous == nil || previous.Local == nil)
	switch {
	case previous != nil && previous.Local != nil && !previous.LocalStatus().IsResult():
		return holdup{name + ", which it replaces, to stop", Notice, "This shows how far that has come:", []string{allocCommand(previous, "status")}}
	case elsewhere && l.MigrateDisk:
		h := unseenHoldup(n, a, name+" on another node to stop, and to send its disk", Warning)
		h.advice = "A large disk takes time. If that node hangs, do not purge it. Have this allocation replaced, which gives up the disk, and then restart the agent, which stops only once it is killed:"
		return h
	case len(l.CSIRequested) > len(l.CSIMounted) || slices.ContainsFunc(l.CSIMounted, func(v boltstate.CSIVolume) bool { return v.Source == "" }):
		return holdup{"a CSI volume to be claimed and mounted", Warning, "Look for a plugin that is unhealthy, or a claim that another allocation still has:",
			[]string{"nomad plugin status -type=csi", text.Command("nomad", "volume", "status", "-type=csi", "-namespace="+l.Namespace)}}
	case elsewhere:
		return holdup{name + ", which it replaces, to stop on another node", Warning, "This shows how far that has come:",
			[]string{text.Command("nomad", "alloc", "status", "-namespace="+l.Namespace, l.PreviousAllocation)}}
	case l.PreviousAllocation != "" && (l.StickyDisk || l.MigrateDisk):
		return unseenHoldup(n, a, "the disk of "+name, Warning)
	case a.Spec().CNINetwork() != "" && n.Lacks(node.Namespaces) == "" && len(a.Addresses()) == 0:
		return unseenHoldup(n, a, "its network", Error)
	}
	return unseenHoldup(n, a, "nothing that can be seen", Error)
}

// taskHoldup finds what a task waits for, from its last event and from the hooks that its job turns on.
func taskHoldup(n *node.Node, a *node.Alloc, t *boltstate.Task) holdup {
	shown := func(what string, late Severity, advice string) holdup {
		return holdup{what, late, advice, []string{allocCommand(a, "status")}}
	}
	for _, other := range a.Local.Tasks {
		if phaseOf(&other) < phaseOf(t) && node.Lifecycle(other.Hook) == node.Prestart && !other.Sidecar && other.State == boltstate.TaskRunning {
			return holdup{"prestart task " + other.Name + " to finish", Notice, "This shows what that is doing:", []string{allocCommand(a, "logs", "-task="+other.Name)}}
		}
	}
	last, runtime := lastStep(t).Type, node.DriverNamed(t.Driver).Runtime
	switch {
	case last == "Template":
		return shown("a key, secret, variable or service that a template reads", Warning, "The task starts once that is there. Its last event names it:")
	case last == "Downloading Artifacts":
		return shown("an artifact to be downloaded", Notice, "Check that its source answers. This shows the task's events:")
	case last == "Driver" && runtime != node.InExecutor:
		return shown("its image to be pulled, or its container to start", Notice, "Check that the registry and the engine answer. This shows the task's events:")
	case driverIsDown(n, t.Driver):
		return holdup{"the " + t.Driver + " driver, which is not healthy", Warning, "This shows why:", []string{nodeStatusCommand(n)}}
	case last == "Task Setup" && !t.DirBuilt:
		return shown("its directory to be built", Warning, "A large chroot takes time. This shows the task's events:")
	}
	var suspects []string
	for what, has := range map[string]bool{
		"Vault": t.HasVault, "a secret": t.HasSecrets, "a template": t.HasTemplates, "Consul": t.Envoy.Bootstraps, "a device": t.HasDevices,
	} {
		if has {
			suspects = append(suspects, what)
		}
	}
	if slices.Sort(suspects); len(suspects) > 0 {
		return shown(strings.Join(suspects, ", ")+" or its driver", Warning, "The agent's log says which does not answer. This shows the task's events:")
	}
	return unseenHoldup(n, a, "the "+t.Driver+" driver, or for nothing that can be seen", Error)
}
