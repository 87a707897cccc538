package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

var taskNoLogs = Check{
	ID:    "task.no-logs",
	Title: "a running task's output does not reach its log files",
	Finds: "Unless logs are off, a running task needs a log shipper that reads its two FIFOs and writes its two log files. A Docker " +
		"task also needs a Docker logger that is connected to the engine, and a Podman task its conmon. The agent notices no fault " +
		"in these. Output is lost, and a task that writes to the FIFO itself may block or die of SIGPIPE.",
	Fixes: "For a helper that has died, the agent is restarted, once you confirm. A Docker task's other log helper is stopped " +
		"first. Otherwise you get the command that resumes the helper, restarts the task or replaces the allocation.",
	Symptom: "nomad alloc logs shows nothing new",
	needs:   node.State | node.Processes,
	start:   atStart{harm: costsNothing, mended: hasLogHelpers},
	breaks:  Warning,
	run: eachTask(func(n *node.Node, a *node.Alloc, t *boltstate.Task, found func(Finding)) {
		path, logged := logPathOf(a, t)
		if !logged || agentIsNew(n) {
			return
		}
		if f, faulty := path.fault(n); faulty {
			found(f)
		}
	}),
}

// logPath is the way from a running task to its log files.
type logPath struct {
	alloc *node.Alloc
	task  *boltstate.Task
	// One of executor and container is set.
	executor          node.Process
	container         node.Container
	shippers, loggers []node.Process
}

// logPathOf returns false unless a task runs with its logs on. The agent stores no log shipper if the job or the driver has them off.
func logPathOf(a *node.Alloc, t *boltstate.Task) (logPath, bool) {
	p := logPath{alloc: a, task: t}
	if !isToRun(a, t) || t.Logmon == (boltstate.Plugin{}) || storedPID(a, t.Name, node.RoleLogShipper).State == node.PIDUnknown {
		return p, false
	}
	p.shippers, p.loggers = a.ProcessesOf(t.Name, node.RoleLogShipper), a.ProcessesOf(t.Name, node.RoleDockerLogger)
	p.executor, _ = a.Executor(t.Name)
	p.container, _ = a.Container(t.Name)
	return p, p.executor.Plugin.Child != 0 || p.container.Running
}

func hasLogHelpers(a *node.Alloc) bool {
	return !slices.ContainsFunc(a.InspectableTasks(), func(t *boltstate.Task) bool {
		path, logged := logPathOf(a, t)
		return logged && path.deadHelper() != ""
	})
}

func (p logPath) inDocker() bool { return node.DriverNamed(p.task.Driver).Runtime == node.InDocker }

// deadHelper names the helper that the task lacks. A Docker logger goes by its open files, since the agent may not store a new one's PID.
func (p logPath) deadHelper() string {
	switch {
	case len(p.shippers) == 0:
		return "log shipper"
	case p.inDocker() && len(p.loggers) == 0 && storedPID(p.alloc, p.task.Name, node.RoleDockerLogger).State != node.PIDUnknown:
		return "Docker logger"
	}
	return ""
}

// allHave reports whether there are helpers, and each has a fault.
func allHave(helpers []node.Process, has func(node.LogFaults) bool) bool {
	return len(helpers) > 0 && !slices.ContainsFunc(helpers, func(p node.Process) bool { return !has(p.Logs) })
}

func (p logPath) fault(n *node.Node) (Finding, bool) {
	a, name := p.alloc, p.task.Name
	helpers := slices.Concat(p.shippers, p.loggers)
	f := Finding{Severity: Warning}
	if len(helpers) > 0 {
		f.Evidence = []string{"its log helpers: " + describeStrays(helpers, nil)}
	}
	lost := func(why string) { f.Message = fmt.Sprintf("The output of task %s is lost, since %s.", name, why) }
	restartTask := func() { f.Advice, f.Commands = "Restart the task:", []string{restartTaskCommand(a, name)} }

	suspended := slices.DeleteFunc(slices.Clone(helpers), func(p node.Process) bool { return !p.Suspended })
	pipeGone := p.executor.Logs.PipeGone || slices.ContainsFunc(helpers, func(p node.Process) bool { return p.Logs.PipeGone })
	fileGone := allHave(p.shippers, func(l node.LogFaults) bool { return l.FileGone })
	agentRuns := n.AgentRuns()
	switch dead := p.deadHelper(); {
	// The fix has stopped both helpers, and the agent's start will make new ones.
	case !agentRuns && p.inDocker() && len(helpers) == 0:
		return f, false
	case len(suspended) > 0:
		f.Message = fmt.Sprintf("The output of task %s is held up, since a signal has suspended %s.", name, describeStrays(suspended, nil))
		f.Advice, f.Commands = "Unless that is meant, resume it:", []string{signalCommand("CONT", suspended)}
	case fileGone && pipeGone:
		lost("its files in alloc/logs were deleted")
		f.Advice, f.Commands = "The task cannot start again if that folder is gone too. Have the allocation replaced:", []string{stopCommand(a)}
	case fileGone:
		lost("a log file that is being written was deleted or moved")
		restartTask()
	case p.container.Unmonitored:
		lost("its container's conmon has died")
		f.Advice, f.Commands = "Podman will not notice the container's exit either. Have the allocation replaced:", []string{stopCommand(a)}
	case dead != "" && pipeGone:
		lost("its " + dead + " has died and its FIFO was deleted")
		restartTask()
	case dead != "":
		lost("its " + dead + " has died")
		p.proposeNewHelpers(agentRuns, &f)
	case p.container.ServesLogs && allHave(p.loggers, func(l node.LogFaults) bool { return l.Detached }):
		lost("its Docker logger has given up reading from the engine")
		// After a full disk, new helpers did not always get the logs going again.
		restartTask()
	// Podman opens one FIFO, or none.
	case p.container.Podman == "" && allHave(p.shippers, func(l node.LogFaults) bool { return l.Unread }):
		lost("its log shipper does not read its FIFO")
		f.Evidence = append(f.Evidence, "a log shipper gives up when a write fails, as on a full disk")
		restartTask()
	case pipeGone:
		f.Severity, f.Message = Notice, "A log FIFO of task "+name+" was deleted. Logs still flow, but a new log helper could not attach."
		restartTask()
	default:
		return f, false
	}
	return f, true
}

// proposeNewHelpers relies on the agent's start, which replaces a helper that is dead. A Docker task needs both
// anew: a logger gives up for good at its first failed write, and an old shipper closes its FIFOs under a new logger.
func (p logPath) proposeNewHelpers(agentRuns bool, f *Finding) {
	switch helpers := slices.Concat(p.loggers, p.shippers); {
	case len(helpers) > 0:
		f.Fix = gate.Propose("stop its log helpers, so that the agent's start makes new ones", step.Stop(helpers, nil))
	case agentRuns:
		f.Fix = gate.ProposeRestart()
	default:
		f.Severity, f.Advice = Notice, "The agent's next start replaces it."
	}
}
