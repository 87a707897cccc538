package ready

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	kindStarting = "starting"

	// faultPatience is how long a fault must last to be final.
	faultPatience = 10 * time.Second
	// servicePatience is the same for a registration, which the agent sends to Consul again every 30 s.
	servicePatience = 40 * time.Second
	// restoreTime outlasts the retries of a template, which end in the task's death after six minutes.
	restoreTime = 10 * time.Minute
	// shortRun is the longest run whose end in a crash counts as part of a restart loop.
	shortRun = 3 * time.Minute
	// newWorkTime is how long after the wait began, or the node opened, a new job may still hold the wait. On a busy node there is always one.
	newWorkTime = time.Minute
	// longAgo is the age from which a failure has nothing to do with this start.
	longAgo = time.Hour
)

func allocCommand(a *node.Alloc, verb string, flags ...string) string {
	return text.Command(slices.Concat([]string{"nomad", "alloc", verb, "-namespace=" + a.Server.Namespace}, flags, []string{a.ID})...)
}

func (i item) withEvents(a *node.Alloc) item {
	return i.about(a).advise("This shows its events:", allocCommand(a, "status"))
}

// judgeWanted judges each allocation that the servers want to run here.
func (w *waiter) judgeWanted(l *look) (items []item) {
	suspects := checks.Suspects(l.Node)
	for _, a := range l.Allocs() {
		if a.Server == nil || !a.Server.Wanted() {
			continue
		}
		// Batch work comes and goes, and may take days. It holds the wait only with a certain fault.
		batch := a.Spec().RunsOnce()
		var own []item
		if !batch {
			own = judgeStart(l, a)
		}
		if i := slices.IndexFunc(suspects, func(s checks.Suspect) bool { return s.AllocID == a.ID }); own == nil && i >= 0 && (!batch || !suspects[i].Early) {
			own = []item{judgeFault(l, a, suspects[i])}
		}
		if own == nil && !batch {
			own = slices.Concat(judgeHealth(l, a), judgeUptime(l, a))
		}
		if w.isNewWork(l, a) {
			own = slices.DeleteFunc(own, func(i item) bool { return i.patience == 0 })
		} else if !batch && len(own) == 0 {
			w.running++
		}
		items = append(items, own...)
	}
	return items
}

// isNewWork reports whether an allocation came so late, and for a group so new to the node, that it says nothing of the start.
func (w *waiter) isNewWork(l *look, a *node.Alloc) bool {
	limit := slices.MaxFunc([]time.Time{w.began, w.openedAt, l.start()}, time.Time.Compare).Add(newWorkTime)
	return a.Server.JobType == node.ServiceJob && l.at.After(limit) && !slices.ContainsFunc(l.Allocs(), func(other *node.Alloc) bool {
		return other.Server != nil && afterstart.SameGroup(other.Server, a.Server) && !other.Server.Created.After(limit)
	})
}

// judgeStart is empty if the servers, the agent and the host agree that the allocation runs.
func judgeStart(l *look, a *node.Alloc) []item {
	one := func(kind, message string) []item { return []item{waiting(kind, message).withEvents(a)} }
	switch kill := afterstart.KillOf(a, a.Local, l.start()); {
	case a.Disconnected():
		return one("disconnected", "The servers have yet to reconnect it.")
	case kill.UnderWay:
		return one("dying", text.Sentence(kill.Why(a)))
	case slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool {
		return t.State == boltstate.TaskPending && lastShortRun(t, l.start()) > 0
	}):
		return judgeUptime(l, a)
	case a.Server.ClientStatus == node.Pending && a.Server.Created.Before(l.start().Add(-longAgo)) && hasNeverRun(a):
		return []item{notice(kindStarting, "It has been pending since long before the agent started.").withEvents(a)}
	case a.Server.ClientStatus == node.Pending, afterstart.PendingTask(a) != nil:
		return one(kindStarting, "It is still starting: "+afterstart.WhyStarting(l.Node, a)+".")
	case !a.Sound():
		return []item{waiting("record", "The servers have it as running, but state.db has no sound record of it.").about(a).
			advise("This shows the evidence, and the fix:", "sudo "+l.Command("scan")).finalAfter(servicePatience)}
	case a.LocalStatus() != node.Running:
		return one("ended", "The servers have it as running, but the agent has it as "+string(a.LocalStatus())+".")
	case a.Alive() == node.No:
		return []item{waiting("not-running", "The servers have it as running, but nothing of it is alive.").withEvents(a)}
	case l.at.Sub(l.start()) < restoreTime && afterstart.BeingRestored(l.Node, a, l.start(), l.taskAPIs):
		return one(kindStarting, "It is still being restored: "+afterstart.WhyBeingRestored(l.Node, a)+".")
	}
	return nil
}

func hasNeverRun(a *node.Alloc) bool {
	return a.Sound() && !slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return !t.StartedAt.IsZero() })
}

func judgeFault(l *look, a *node.Alloc, s checks.Suspect) item {
	i := waiting(s.Check, "").withFinding(l.Node, s.Finding).about(a)
	switch {
	case s.Early:
		return i
	case strings.HasPrefix(s.Check, "service."):
		return i.finalAfter(servicePatience)
	}
	return i.finalAfter(faultPatience)
}

// judgeHealth has no patience of its own, since a program may take minutes to become healthy.
func judgeHealth(l *look, a *node.Alloc) (items []item) {
	const kind = "health"
	var nomad, consul, old []string
	for _, check := range checks.UnhealthyChecks(a) {
		switch {
		case check.Consul:
			consul = append(consul, check.Name)
		case check.Since.Before(l.start().Add(-longAgo)):
			old = append(old, check.Name)
		default:
			nomad = append(nomad, check.Name)
		}
	}
	add := func(i item, names []string, advice string, commands ...string) {
		if slices.Sort(names); len(names) > 0 {
			i.Message += text.Some(slices.Compact(names), 3) + "."
			items = append(items, i.about(a).advise(advice, commands...))
		}
	}
	add(waiting(kind, "These Nomad checks of it do not pass: "), nomad, "This shows their output:", allocCommand(a, "checks"))
	add(waiting(kind, "These Consul checks of it are critical: "), consul, "Consul shows their output. This shows the tasks' events:", allocCommand(a, "status"))
	add(notice(kind, "These Nomad checks of it have failed since long before the agent started: "), old, "This shows their output:", allocCommand(a, "checks"))
	return items
}

// judgeUptime holds an allocation until each task has run for stableTime, and for that much longer than a run that crashed.
func judgeUptime(l *look, a *node.Alloc) []item {
	var youngest time.Time
	for _, t := range a.TasksToRun() {
		crashedAfter := lastShortRun(t, l.start())
		if crashedAfter > 0 && (t.State != boltstate.TaskRunning || l.at.Sub(t.StartedAt) < crashedAfter+stableTime) {
			return []item{waiting("restarting", "Task "+t.Name+" has crashed soon after it started, and has yet to stay up.").about(a).
				advise("These show why:", allocCommand(a, "status"), allocCommand(a, "logs", "-stderr", "-tail", "-task="+t.Name))}
		}
		if !a.Spec().TaskRunsOnce(node.Lifecycle(t.Hook), t.Sidecar) && t.StartedAt.After(youngest) {
			youngest = t.StartedAt
		}
	}
	// A start that lies ahead was recorded before the clock was set back.
	if until := youngest.Add(stableTime); l.at.Before(until) && youngest.Sub(l.at) < clockSkew {
		return []item{waiting("young", fmt.Sprintf("It has yet to run for %.0f s.", stableTime.Seconds())).about(a).endsAt(until)}
	}
	return nil
}

// lastShortRun returns the longest of a task's latest runs that ended soon and unasked, or zero. A run that the restart
// or the reboot itself may have ended does not count: one that spans the agent's start, or a single one before it.
func lastShortRun(t *boltstate.Task, start time.Time) (longest time.Duration) {
	var began, ended time.Time
	count := 0
	for _, e := range t.Events {
		switch e.Type {
		case "Started":
			began = e.Time
		case "Restart Signaled", "Killing":
			began = time.Time{}
		case "Terminated":
			switch run := e.Time.Sub(began); {
			case began.IsZero():
			case run > shortRun:
				longest, count = 0, 0
			case began.Before(start) && e.Time.After(start):
			default:
				longest, count, ended = max(longest, cmp.Or(run, 1)), count+1, e.Time
			}
			began = time.Time{}
		}
	}
	if count < 2 && ended.Before(start) {
		return 0
	}
	return longest
}
