package checks

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// failingTime is how long a check may fail, as it does while a program starts, before that is reported.
const failingTime = time.Minute

var failingCheck = Check{
	ID:    "service.failing-check",
	Title: "a running allocation's health check fails",
	Finds: "A Nomad check has failed for a minute, or a Consul check is critical although the tasks have run for that long. This is " +
		"a notice, since the program itself may be at fault. A check with on_update = \"ignore\" does not count. It is an error if " +
		"Consul no longer gets the results of a script check, which the agent runs. It runs only beside a running agent.",
	Fixes:   "You get advice. No check's output is shown, since it can hold secrets.",
	Symptom: "TTL expired (in a Consul check's output)",
	needs:   node.State | node.Processes,
	breaks:  Error,
	start:   atStart{harm: costsNothing},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		agent, runs := n.Agent()
		if !n.Live || !runs || agent.Started.IsZero() || !a.Serves() {
			return
		}
		since := agent.Started
		for _, t := range a.Local.Tasks {
			if t.StartedAt.After(since) {
				since = t.StartedAt
			}
		}
		lapsed, critical := consulFailures(a)
		if len(lapsed) > 0 && n.Now.Sub(since) >= node.SettleTime {
			f := Finding{Severity: Error, Subject: text.Some(lapsed, 3), Evidence: []string{"Consul has had no result for the check's interval and 31 s more"}}
			f.Message = "Consul counts it as failing, because the results of these script checks no longer arrive: " + f.Subject + "."
			adviseReplacing(a, &f, "The agent has stopped running them, or Consul refuses their results: look for \"updating check failed\" in the agent's log.")
			found(f)
		}
		if n.Now.Sub(since) < failingTime {
			return
		}
		const advice = "If the program is sound and nothing else is found about this allocation, something keeps the check from reaching it."
		if len(critical) > 0 {
			subject := text.Some(critical, 3)
			found(Finding{
				Severity: Notice, Subject: subject, Message: "Consul sends it no clients, because these checks are critical: " + subject + ".",
				Evidence: []string{"Consul does not record since when"}, Advice: advice + " Consul shows the check's output.",
			})
		}
		if failing, first := nomadFailures(n, a); len(failing) > 0 {
			subject := text.Some(failing, 3)
			found(Finding{
				Severity: Notice, Subject: subject, Message: "These Nomad checks of it are failing: " + subject + ".",
				Evidence: []string{"the first has failed since " + first.UTC().Format(time.RFC3339)}, Advice: advice + " This shows the check's output:",
				Commands: []string{allocCommand(a, "checks")},
			})
		}
	}),
}

// consulFailures names the checks that get no result, and the others that are critical.
func consulFailures(a *node.Alloc) (lapsed, critical []string) {
	expected := a.ExpectedServices("consul")
	for _, l := range listingsOf(a) {
		i := slices.IndexFunc(l.Services, func(s boltstate.Service) bool { return slices.Contains(expected, s) })
		if i < 0 {
			continue
		}
		var failing []string
		for _, check := range l.Checks {
			if check.Lapsed {
				lapsed = append(lapsed, check.Name)
			} else if check.Status == node.Critical {
				failing = append(failing, check.Name)
			}
		}
		// Consul does not know which checks the job ignores, and a sidecar repeats its service's state.
		if ignored := l.Services[i].IgnoredChecks; len(failing) > ignored || l.Proxy && ignored == 0 {
			critical = append(critical, failing...)
		}
	}
	return lapsed, critical
}

// currentResults returns the latest result of each Nomad check that counts. The agent stores a result only when its status changes.
func currentResults(a *node.Alloc) []boltstate.CheckResult {
	expected := a.ExpectedServices("nomad")
	return slices.DeleteFunc(slices.Clone(a.CheckResults), func(result boltstate.CheckResult) bool {
		// A check that has changed may have left its old result behind.
		outdated := slices.ContainsFunc(a.CheckResults, func(other boltstate.CheckResult) bool {
			return other.Service == result.Service && other.Task == result.Task && other.Check == result.Check && other.Timestamp.After(result.Timestamp)
		})
		declared := slices.ContainsFunc(expected, func(s boltstate.Service) bool { return s.Checks > 0 && node.MayBeNamed(s.Name, result.Service) })
		return result.Mode != "healthiness" || outdated || !declared
	})
}

// nomadFailures names the checks that have failed for long enough.
func nomadFailures(n *node.Node, a *node.Alloc) (names []string, first time.Time) {
	for _, result := range currentResults(a) {
		if result.Status != "failure" || n.Now.Sub(result.Timestamp) < failingTime {
			continue
		}
		if names = append(names, result.Check); first.IsZero() || result.Timestamp.Before(first) {
			first = result.Timestamp
		}
	}
	return names, first
}
