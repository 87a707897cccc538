package ready

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// atOnce is the patience for what one look proves.
	atOnce = time.Duration(-1)
	// stableTime is how long the agent and each task must have run. A task that cannot
	// reach what it needs, or a hook that hangs at a restore, can take some 15 s to fail.
	stableTime = 25 * time.Second
	// afterCrashTime is the same for an agent that systemd has had to start again.
	afterCrashTime = time.Minute
	// schedulerTime is how long the servers get to place work on a node that has become ready or eligible.
	// Without a token, nothing shows whether they have any to place.
	schedulerTime = 15 * time.Second
	// heartbeatLimit is how long servers with default settings keep a silent node as ready, and failoverLimit how long a new leader does.
	heartbeatLimit = 35 * time.Second
	failoverLimit  = 5*time.Minute + heartbeatLimit
	// clockSkew is how far the servers' clock may be behind this machine's, which has just booted.
	clockSkew = time.Minute
	// refusalPatience lets a new node register, before which the servers refuse its secret.
	refusalPatience = 30 * time.Second
)

// judgeNode returns why the servers do not have the node as ready for work, if they do not.
func (w *waiter) judgeNode(l *look) (item, bool) {
	const kind = "node"
	if problem := l.Distrust(); problem != "" {
		i := unknown("servers", "The servers' view of the node is unknown: "+cmp.Or(l.Reach.Outage, problem)+".").advise("This says more:", "sudo "+l.Command("scan"))
		if l.Reach.Refused && l.Reach.Outage == "" {
			i = i.finalAfter(refusalPatience)
		}
		return i, true
	}
	record, id := l.Cluster.Node, l.Identity.ID
	inLog := func(message string) item {
		return waiting(kind, message).advise("The agent's log says why. This shows the node's events:", text.Command("nomad", "node", "status", id))
	}
	var closed item
	switch {
	case record.Status != node.NodeReady:
		return inLog(fmt.Sprintf("The servers have the node as %s.", record.Status)), true
	case record.Draining:
		closed = waiting("draining", "The node is being drained.").
			advise("This ends the drain, and makes the node eligible:", text.Command("nomad", "node", "drain", "-disable", "-yes", id))
	case !record.Eligible && !w.allowIneligible:
		closed = waiting("ineligible", "The node is ineligible, so it takes no work.").
			advise("Make it eligible:", text.Command("nomad", "node", "eligibility", "-enable", id))
	case !hasRegistered(l):
		return inLog("The servers have not heard from the agent since it started."), true
	default:
		return item{}, false
	}
	if f, found := checks.Ineligible(l.Node); found {
		closed = closed.withFinding(l.Node, f)
	}
	return closed, true
}

// hasRegistered reports whether the servers' "ready" is about the running agent. After a quick restart they say so all along.
func hasRegistered(l *look) bool {
	record, age := l.Cluster.Node, l.at.Sub(l.start())
	// A drain or a change of eligibility sets the same time as a registration does. All are rounded down to the second.
	byOperator := slices.ContainsFunc(record.Events, func(e node.NodeEvent) bool { return e.Time.Sub(record.StatusUpdatedAt).Abs() <= time.Second }) ||
		record.Drain != nil && record.Drain.Updated.Sub(record.StatusUpdatedAt).Abs() <= time.Second
	return !byOperator && record.StatusUpdatedAt.After(l.start().Add(-time.Second)) ||
		// Otherwise the proof is that the node has stayed ready for longer than it could have without a heartbeat.
		age >= heartbeatLimit && record.StatusUpdatedAt.After(l.start().Add(-clockSkew)) || age >= failoverLimit
}

// noteOpened goes by this machine's clock if the wait saw the change, and else by the servers'.
func (w *waiter) noteOpened(l *look) {
	at := l.Cluster.Node.StatusUpdatedAt.Add(time.Second)
	if at.After(l.at) || w.wasClosed {
		at = l.at
	}
	if w.openedAt.IsZero() || w.wasClosed && l.TakesWork() {
		w.openedAt = at
	}
	w.wasClosed = !l.TakesWork()
}

// judgeTimes holds a node on which nothing may have had time to go wrong.
func (w *waiter) judgeTimes(l *look) (items []item) {
	needed := stableTime
	if l.agent.Restarts > 0 || len(w.starts) > 2 {
		needed = afterCrashTime
	}
	if until := l.start().Add(needed); l.at.Before(until) {
		items = append(items, waiting("agent", fmt.Sprintf("The agent has yet to run for %.0f s.", needed.Seconds())).endsAt(until))
	}
	if until := w.openedAt.Add(schedulerTime); l.at.Before(until) && l.TakesWork() {
		items = append(items, waiting("scheduler", fmt.Sprintf("The scheduler gets %.0f s to place work on the node.", schedulerTime.Seconds())).endsAt(until))
	}
	return items
}

// judgeOffers finds a driver, a network or a Consul that the node has lost. The scheduler then places nothing
// of that kind here, so a node whose allocations have gone elsewhere would look empty and sound.
func (w *waiter) judgeOffers(l *look) (items []item) {
	offers := l.Cluster.Node.Fingerprint
	if offers == nil {
		return nil
	}
	var lacked []string
	users := map[string][]string{}
	lacks := func(what string, a *node.Alloc) {
		if users[what] == nil {
			lacked = append(lacked, what)
		}
		if !slices.Contains(users[what], a.Server.JobID) {
			users[what] = append(users[what], a.Server.JobID)
		}
	}
	for _, a := range l.Allocs() {
		if a.Server == nil || !a.Server.Wanted() && !w.endingOf(l, a).counts() {
			continue
		}
		for _, t := range a.Server.Tasks {
			if !slices.Contains(offers.Drivers, t.Driver) {
				lacks("The "+t.Driver+" driver is unhealthy or undetected", a)
			}
		}
		if mode := a.Server.NetworkMode; a.Spec().CNINetwork() != "" && !slices.Contains(offers.NetworkModes, mode) {
			lacks("The node does not offer network mode "+mode, a)
		}
		// One that runs is judged by its registrations. Consul may itself be a system job, which waits until the node takes work.
		if !a.Server.Wanted() && len(a.Services("consul")) > 0 && !offers.Consul && l.TakesWork() {
			lacks("The agent has not found Consul", a)
		}
	}
	for _, what := range lacked {
		slices.Sort(users[what])
		items = append(items, waiting("driver", what+", and these jobs need it: "+text.Some(users[what], 5)+".").
			advise("This shows the node's drivers and attributes:", text.Command("nomad", "node", "status", "-verbose", l.Identity.ID)))
	}
	return items
}

// judgeSources returns the evidence that was not had, and that could hide a fault of an allocation that should run.
func judgeSources(l *look) (items []item) {
	someWanted := func(has func(*node.Alloc) bool) bool {
		return slices.ContainsFunc(l.Allocs(), func(a *node.Alloc) bool { return a.Server != nil && a.Server.Wanted() && has(a) })
	}
	runsIn := func(runtime node.Runtime) bool {
		return someWanted(func(a *node.Alloc) bool {
			return slices.ContainsFunc(a.Server.Tasks, func(t node.ServerTask) bool { return node.DriverNamed(t.Driver).Runtime == runtime })
		})
	}
	unread := l.withServices && someWanted(func(a *node.Alloc) bool { return len(a.ExpectedServices("nomad")) > 0 && !a.RegistrationsKnown() })
	if unread && l.Cluster.WantsToken.Services {
		items = append(items, notice("services", "The registrations of Nomad services were not checked: these servers show them only to an ACL token.").
			advise(text.Sentence(l.TokenHelp("read-job in every namespace"))))
	}
	for _, s := range l.Sources() {
		if s.Status != node.Unavailable {
			continue
		}
		matters, newItem := true, unknown
		switch s.Name {
		// A token that is refused does no harm if the node's own credentials got the answers.
		case "server":
			matters = slices.ContainsFunc(l.Allocs(), func(a *node.Alloc) bool { return a.Server == nil && !a.Gone && a.Local != nil })
		case "services":
			matters = unread
		case "consul":
			matters = l.withServices && someWanted(func(a *node.Alloc) bool { return len(a.ExpectedServices("consul")) > 0 })
		case "docker":
			matters = runsIn(node.InDocker)
		case "podman":
			matters = runsIn(node.InPodman)
		// No wait brings these, and the servers' and the agent's word still count.
		case "drivers", "node-list":
			newItem = notice
		}
		if matters {
			i := newItem(s.Name, "Not checked ("+s.Name+"): "+s.Detail+".")
			if s.Help != "" {
				i = i.advise(text.Sentence(s.Help))
			}
			items = append(items, i)
		}
	}
	return items
}
