package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var taskUnmanaged = Check{
	ID:    "task.unmanaged",
	Title: "the agent cannot reach a running task, or could not after a restart",
	Finds: "The agent reaches a task through the executor or container that its handle names, the executor's socket, and the driver's " +
		"plugin. If the socket's file was deleted, as by a cleaning of /tmp, or the handle is out of date, the next start of the agent " +
		"cannot reattach and starts the task a second time. Without its plugin the agent cannot stop or restart the task.",
	Fixes:   "You get the command that restarts the task, or resumes the plugin.",
	Symptom: "failed to reattach to executor",
	needs:   node.State | node.Processes,
	start:   atStart{harm: reattachHarm},
	run: func(n *node.Node, found func(Finding)) {
		eachTask(func(n *node.Node, a *node.Alloc, t *boltstate.Task, found func(Finding)) {
			if why := whyNoReattach(a, t); why != "" {
				found(noReattach(n, a, t, why))
			}
		})(n, found)
		for _, plugin := range n.Host.StoredPIDs {
			if plugin.Role == node.RoleDriverPlugin && n.AgentHasRestored() {
				findPluginTasks(n, plugin, found)
			}
		}
	},
}

// whyNoReattach says why a start of the agent would not find a task that is running, or is empty.
func whyNoReattach(a *node.Alloc, t *boltstate.Task) string {
	if !isToRun(a, t) {
		return ""
	}
	if executor, ok := a.Executor(t.Name); ok && executor.Plugin.SocketGone {
		return "the file of its executor's socket was deleted"
	}
	isAtWork := func(p node.Process) bool { return p.Plugin.Child != 0 }
	switch {
	case runnerOf(a, t) != "":
	case slices.ContainsFunc(a.Helpers(t.Name, node.RoleExecutor), isAtWork):
		return "its handle names another executor than the one that runs it"
	case node.DriverNamed(t.Driver).Runtime == node.InDocker && len(a.OwnContainers(t.Name)) > 0:
		return "its handle names another container than the one that runs"
	}
	return ""
}

func noReattach(n *node.Node, a *node.Alloc, t *boltstate.Task, why string) Finding {
	f := Finding{
		Severity: Warning, Evidence: []string{serverSays(a)},
		Message: fmt.Sprintf("The next start of the agent cannot reattach to task %s, since %s. It may then run twice.", t.Name, why),
		Advice:  "Restart the task before you restart the agent:", Commands: []string{restartTaskCommand(a, t.Name)},
	}
	if _, runs := n.Agent(); !runs {
		f.Advice, f.Commands = "Scan again once the agent has started: task.duplicate then finds any copy that is left.", nil
	}
	return f
}

func reattachHarm(_ Start, f Finding, a *node.Alloc) Effect {
	if why := whyNoReattach(a, a.Local.Task(f.Task)); why != "" {
		return Effect{MayFail, "the agent cannot reattach to task " + f.Task + ", since " + why}
	}
	return Effect{}
}

// findPluginTasks names the running tasks of a driver whose plugin is suspended or dead. They need not be inspectable.
func findPluginTasks(n *node.Node, plugin node.StoredPID, found func(Finding)) {
	f := Finding{Severity: Warning, Evidence: []string{fmt.Sprintf("state.db has PID %d as the plugin", plugin.PID)}}
	var fault string
	switch {
	case plugin.State == node.PIDExpected && plugin.Suspended:
		fault, f.Advice = "is suspended", "Unless that is meant, resume it:"
		f.Commands = []string{signalCommand("CONT", []node.Process{{PID: plugin.PID}})}
	case plugin.State == node.PIDGone || plugin.State == node.PIDOther:
		fault, f.Advice = "has died", "The agent keeps trying to launch it. Its log says why that fails."
	default:
		return
	}
	for _, a := range n.Allocs() {
		if !a.WillRestore() {
			continue
		}
		for i := range a.Local.Tasks {
			if t := &a.Local.Tasks[i]; t.Driver == plugin.Task && isToRun(a, t) {
				f.AllocID, f.Task, f.Subject = a.ID, t.Name, t.Name
				f.Message = fmt.Sprintf("The plugin of the %s driver %s, so the agent cannot watch, stop or restart task %s.", t.Driver, fault, t.Name)
				found(f)
			}
		}
	}
}
