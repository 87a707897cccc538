package checks

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var unprovenHealth = Check{
	ID:    "deploy.unproven-health",
	Title: "a deployment counted an allocation as healthy without proof",
	Finds: "An allocation was marked healthy although a task had not stayed up for min_healthy_time, a Nomad check was already " +
		"failing, or Consul does not have its checks; or it was marked healthy by hand and has a critical Consul check. The " +
		"deployment may then have replaced a version that worked. A health check does not count if it began to fail later, has " +
		"on_update = \"ignore\", or is in another Consul namespace or cluster than the agent's own. Consul does not say when a " +
		"check began to fail, which is why a critical one counts only after a verdict by hand.",
	Fixes:   "You get advice: the commands that show the job's versions and revert it.",
	Symptom: "a deployment succeeded and the job does not work",
	needs:   node.State,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		markedAt := markedHealthy(a)
		if markedAt.IsZero() || a.Local.HealthCheck == "manual" {
			return
		}
		var doubts []string
		for _, t := range a.Local.Tasks {
			if doubt := uptimeDoubt(t, markedAt, a.Local.MinHealthyTime); doubt != "" {
				doubts = append(doubts, doubt)
			}
		}
		if a.Local.HealthCheck != "task_states" && a.WillRestore() && a.Alive() == node.Yes {
			doubts = append(doubts, checkDoubts(n, a, markedAt)...)
		}
		if len(doubts) == 0 {
			return
		}
		deployment := a.Local.DeploymentID
		f := Finding{
			Severity: Warning, Subject: deployment, Evidence: doubts,
			Message:  fmt.Sprintf("Deployment %s counted it as healthy, but %s.", text.ShortID(deployment), doubts[0]),
			Advice:   "If this version is bad, run a corrected one. This lists the job's deployments:",
			Commands: []string{jobCommand(a, "deployments")},
		}
		// A revert works whether or not the deployment has ended, and cancels one that has not.
		if version := a.Local.JobVersion; version > 0 {
			f.Advice = "The first command lists the job's deployments. If this version is bad, the second goes back to the one before:"
			f.Commands = append(f.Commands, jobCommand(a, "revert")+" "+strconv.FormatUint(version-1, 10))
		}
		found(f)
	}),
}

// markedHealthy is when a deployment that still matters counted the allocation as healthy, or zero.
func markedHealthy(a *node.Alloc) time.Time {
	switch l := a.Local; {
	case l == nil || !l.Usable || l.DeploymentID == "" || l.DesiredStatus != "run" || a.Gone:
	case a.Server != nil && a.Server.DesiredStatus != node.DesiredRun:
	case a.Server != nil && !a.Server.HealthyAt.IsZero():
		return a.Server.HealthyAt
	case l.Deploy != nil && l.Deploy.Healthy != nil && *l.Deploy.Healthy:
		return l.Deploy.Timestamp
	}
	return time.Time{}
}

// eventSlack allows for an event being stamped a little after what it reports.
const eventSlack = time.Second

// uptimeDoubt says how a task fell short of staying up for long enough by the
// time it was marked healthy, or is empty.
func uptimeDoubt(t boltstate.Task, markedAt time.Time, need time.Duration) string {
	// Nomad keeps ten events, so the run that earned the mark may be gone from them.
	if t.Hook != "" && !t.Sidecar || len(t.Events) == 0 || t.Events[0].Type != "Received" {
		return ""
	}
	var started time.Time
	var longest time.Duration
	died := false
	for _, e := range t.Events {
		switch {
		case e.Type == "Started" && e.Time.Before(markedAt):
			started = e.Time
		case e.Type == "Terminated" && !started.IsZero():
			longest, started, died = max(longest, e.Time.Sub(started)), time.Time{}, true
		}
	}
	if !started.IsZero() {
		longest = max(longest, markedAt.Sub(started))
	}
	if !died || longest+eventSlack >= need {
		return ""
	}
	return fmt.Sprintf("task %s had died, and had stayed up for only %s of the %s required", t.Name, longest.Round(100*time.Millisecond), need)
}

// checkDoubts lists the checks that did not pass when the allocation was marked healthy.
// One that fails now, but may have passed then, says nothing about the deployment.
func checkDoubts(n *node.Node, a *node.Alloc, markedAt time.Time) []string {
	var doubts []string
	for _, result := range a.CheckResults {
		// The agent stores a result only when its status changes, with the time in whole seconds.
		// on_update = "ignore" gives a check the mode "readiness".
		failedBefore := !result.Timestamp.IsZero() && !result.Timestamp.Add(time.Second).After(markedAt)
		if result.Mode == "healthiness" && result.Status == "failure" && failedBefore {
			doubts = append(doubts, "its Nomad check "+result.Check+" was failing")
		}
	}
	restarted := slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.LastRestart.After(markedAt) })
	if n.Consul == nil || restarted {
		return doubts
	}
	return append(consulDoubts(n, a), doubts...)
}

// consulDoubts lists what Consul shows against the verdict. Consul does not record when a check changed, so two things
// count: a check that is not registered, and a critical one if the agent did not judge the allocation healthy itself.
func consulDoubts(n *node.Node, a *node.Alloc) (doubts []string) {
	wanted, ignored, present := 0, 0, 0
	for _, s := range a.Services("consul") {
		ignored += s.IgnoredChecks
	}
	for _, s := range a.ExpectedServices("consul") {
		if consulCovers(n.Consul, s) {
			wanted += s.Checks - s.IgnoredChecks
		}
	}
	var critical []string
	for _, s := range a.ConsulServices {
		if s.Sidecar {
			continue
		}
		present += len(s.Checks)
		for _, check := range s.Checks {
			if check.Status == node.Critical && (n.Live || !check.Pushed) {
				critical = append(critical, check.Name)
			}
		}
	}
	// The agent takes a group's services away for a restart's shutdown_delay, and records nothing meanwhile.
	mayBeRestarting := n.Live && a.Local.ShutdownDelay > 0 && len(a.ConsulServices) < len(a.ExpectedServices("consul"))
	if present < wanted && !mayHideAll(n.Consul) && !mayBeRestarting {
		doubts = append(doubts, fmt.Sprintf("Consul has %d of its %s", present, text.Count(wanted, "check")))
	}
	if verdict := a.Local.Deploy; len(critical) > ignored && (verdict == nil || verdict.Healthy == nil || !*verdict.Healthy) {
		doubts = append(doubts, "it was marked healthy by hand, and these Consul checks are critical: "+text.Some(critical, 5))
	}
	return doubts
}
