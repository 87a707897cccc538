package checks

import (
	"fmt"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var taskUnmanaged = Check{
	ID:    "task.unmanaged",
	Title: "the agent cannot reach a running task, or could not after a restart",
	Finds: "The agent reaches a task through its executor's socket and its driver's plugin. If the socket's file was deleted, as by a " +
		"cleaning of /tmp, the next start of the agent cannot reattach, and starts the task a second time or fails it. While the " +
		"plugin is dead or suspended, the agent cannot stop or restart the task.",
	Fixes:   "You get the command that restarts the task, or resumes the plugin.",
	Symptom: "failed to reattach to executor",
	needs:   node.State | node.Processes,
	start:   atStart{harm: reattachHarm},
	run: func(n *node.Node, found func(Finding)) {
		eachTask(func(n *node.Node, a *node.Alloc, t *boltstate.Task, found func(Finding)) {
			if hasLostSocket(a, t) {
				found(lostSocket(n, a, t))
			}
		})(n, found)
		for _, plugin := range n.Host.StoredPIDs {
			if plugin.Role == node.RoleDriverPlugin && n.AgentHasRestored() {
				findPluginTasks(n, plugin, found)
			}
		}
	},
}

func hasLostSocket(a *node.Alloc, t *boltstate.Task) bool {
	executor, _ := a.Executor(t.Name)
	return executor.Plugin.SocketGone && isToRun(a, t)
}

func lostSocket(n *node.Node, a *node.Alloc, t *boltstate.Task) Finding {
	f := Finding{
		Severity: Warning, Evidence: []string{"its handle names " + runnerOf(a, t), serverSays(a)},
		Message: "The socket of the executor of task " + t.Name + " was deleted, so the next start of the agent will run the task twice, or fail it.",
		Advice:  "Restart the task before you restart the agent:", Commands: []string{restartTaskCommand(a, t.Name)},
	}
	if !n.AgentRuns() {
		f.Advice, f.Commands = "Scan again once the agent has started, to find what is left of this run.", nil
	}
	return f
}

func reattachHarm(_ Start, f Finding, a *node.Alloc) Effect {
	if hasLostSocket(a, a.Local.Task(f.Task)) {
		return Effect{MayFail, "the agent cannot reattach to task " + f.Task + ", since its executor's socket was deleted"}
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
