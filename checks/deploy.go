package checks

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
)

var unprovenHealth = Check{
	ID:    "deploy.unproven-health",
	Title: "a deployment took an allocation for healthy without proof",
	Finds: "An allocation marked healthy although a task had not stayed up for min_healthy_time, " +
		"or one that runs with its Consul checks absent or critical, or a Nomad check failing. " +
		"The deployment may have gone on to replace a version that worked.",
	Fixes:   "Advice: the commands to fail or revert the deployment.",
	Symptom: "a deployment succeeded and the job does not work",
	needs:   evidence.State,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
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
		if a.Local.HealthCheck != "task_states" && a.WillRestore() && a.Alive() == evidence.Yes {
			doubts = append(doubts, checkDoubts(n, a)...)
		}
		if len(doubts) == 0 {
			return
		}
		deployment := a.Local.DeploymentID
		f := Finding{
			Severity: Warning, Subject: deployment, Evidence: doubts,
			Message:  fmt.Sprintf("Deployment %s took it for healthy, but %s.", text.ShortID(deployment), doubts[0]),
			Advice:   "If this version is bad, fail the deployment while it runs, or revert the job once it has ended:",
			Commands: []string{text.Command("nomad", "deployment", "fail", "-namespace="+a.Local.Namespace, deployment)},
		}
		if version := a.Local.JobVersion; version > 0 {
			f.Commands = append(f.Commands, jobCommand(a, "revert")+" "+strconv.FormatUint(version-1, 10))
		}
		found(f)
	}),
}

// markedHealthy is when a deployment that still matters took the allocation for healthy, or zero.
func markedHealthy(a *evidence.Alloc) time.Time {
	switch l := a.Local; {
	case l == nil || !l.Usable || l.DeploymentID == "" || l.DesiredStatus != "run" || a.Gone:
	case a.Server != nil && a.Server.DesiredStatus != "run":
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

func checkDoubts(n *evidence.Node, a *evidence.Alloc) []string {
	var doubts []string
	for _, result := range a.CheckResults {
		if result.Mode == "healthiness" && result.Status == "failure" {
			doubts = append(doubts, "its Nomad check "+result.Check+" was failing")
		}
	}
	if n.Consul == nil {
		return doubts
	}
	wanted, present := 0, 0
	for _, s := range a.Services("consul") {
		if t := a.Local.Task(s.Task); t == nil || t.State == boltstate.TaskRunning {
			wanted += s.Checks
		}
	}
	for _, s := range a.ConsulServices {
		for _, check := range s.Checks {
			if !s.Sidecar {
				present++
			}
			if check.Status == "critical" && (n.Live || !check.Pushed) {
				doubts = append(doubts, "its Consul check "+check.Name+" is critical")
			}
		}
	}
	// A token that sees none of Nomad's services cannot show that one is absent.
	blind := n.Consul.MayHide && len(a.ConsulServices) == 0 && len(n.Consul.Services) == 0
	if present < wanted && !blind {
		doubts = slices.Insert(doubts, 0, fmt.Sprintf("Consul has %d of its %s", present, text.Count(wanted, "check")))
	}
	return doubts
}
