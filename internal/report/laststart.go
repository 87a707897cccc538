package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var fixStatuses = []node.FixStatus{node.FixApplied, node.FixFailed, node.FixPlanned, node.FixHeld}

// lastStart writes the metrics of the last start. Each series is there even at zero, so that an alert can clear.
// An outdated record counts as none: nothing would ever replace it, and so end its alerts.
func (m *metrics) lastStart(s *node.LastStart, now time.Time) {
	m.gauge("last_start_recorded", "Whether the hooks have left a record of the agent's last start.")
	if m.sample(oneIf(s.Current())); !s.Current() {
		return
	}
	m.gauge("last_start_info", "The version of statedoctor that ran at the last start, and how far the agent got.")
	m.sample(1, "version", s.ProgramVersion, "agent", string(s.Agent))
	m.gauge("last_start_timestamp_seconds", "When the last start began.")
	m.sample(s.Time.Unix())
	m.gauge("last_start_dry_run", "Whether the hooks only observed the last start.")
	m.sample(oneIf(s.DryRun))
	m.gauge("last_start_held_seconds", "How long prestart delayed the agent.")
	fmt.Fprintf(m, "%s %g\n", m.name, s.HeldSeconds)
	m.gauge("last_start_waited", "Whether prestart waited for this.")
	for _, what := range []node.Awaited{node.AwaitedLeader, node.AwaitedVault, node.AwaitedConsul, node.AwaitedDocker, node.AwaitedPodman} {
		m.sample(oneIf(slices.Contains(s.WaitedFor, what)), "for", string(what))
	}
	m.gauge("last_start_fixes", "Fixes at the last start: applied, failed, planned (in a dry run) or held.")
	for _, status := range fixStatuses {
		m.sample(int64(s.CountFixes(status)), "status", string(status))
	}
	m.gauge("last_start_not_survived", "Allocations that did not survive the last start.")
	m.sample(int64(s.NotSurvivedCount))
	m.gauge("last_start_hook_failed", "Whether a hook could not run, could not finish or had to ignore a setting.")
	m.sample(oneIf(s.Prestart.Failed(now)), "hook", "prestart")
	m.sample(oneIf(s.Poststart.Failed(now)), "hook", "poststart")
	m.gauge("last_start_unconfirmed_starts", "Starts in a row at which poststart did not see the agent come up; 1 during an ordinary start.")
	m.sample(int64(s.UnconfirmedStarts))
}

var (
	awaitedWords = map[node.Awaited]string{
		node.AwaitedLeader: "a leader", node.AwaitedVault: "Vault", node.AwaitedConsul: "Consul", node.AwaitedDocker: "Docker", node.AwaitedPodman: "Podman",
	}
	fixWords = map[node.FixStatus]string{
		node.FixApplied: "Applied", node.FixFailed: "Failed", node.FixPlanned: "Would have applied", node.FixHeld: "Withheld",
	}
)

func awaitedList(list []node.Awaited) string {
	words := make([]string, len(list))
	for i, what := range list {
		words[i] = awaitedWords[what]
	}
	return strings.Join(words, " and ")
}

// LastStart writes the last start if it needs attention: it went wrong, or hooks that only observe would have acted.
// With --verbose it writes any.
func (p *Page) LastStart(s *node.LastStart, now time.Time) {
	if p.Verbose || s.Current() && (s.Troubled(now) || s.CountFixes(node.FixPlanned) > 0 || len(s.WouldWaitFor) > 0) {
		p.lastStart(s, now)
	}
}

// lastStart writes what the hooks recorded about the last start, if they did.
func (p *Page) lastStart(s *node.LastStart, now time.Time) {
	if s == nil {
		return
	}
	line := s.Time.UTC().Format("2006-01-02 15:04:05 UTC") + ": "
	if s.DryRun {
		line += "observed only; "
	}
	line += fmt.Sprintf("delayed by %.1fs", s.HeldSeconds)
	if len(s.WaitedFor) > 0 {
		line += ", waiting for " + awaitedList(s.WaitedFor)
	}
	line += "; " + text.Count(s.CountFixes(node.FixApplied), "fix") + " applied"
	if s.Agent == node.AgentReady || s.NotSurvivedCount > 0 {
		line += "; " + text.Count(s.NotSurvivedCount, "allocation") + " lost"
	}
	p.Blank()
	if s.Outdated {
		p.heading("EARLIER START", line)
	} else {
		p.heading("LAST START", line)
	}
	p.hookRun("prestart", s.Prestart, now)
	p.hookRun("poststart", s.Poststart, now)
	switch {
	case s.UnconfirmedStarts > 1:
		p.wrap("  ", "    ", fmt.Sprintf("The agent was not seen to come up at the last %d starts.", s.UnconfirmedStarts))
	case s.Agent == node.AgentExited:
		p.wrap("  ", "    ", "The agent exited as it started.")
	}
	if len(s.WouldWaitFor) > 0 {
		p.wrap("  ", "    ", "Would have waited for "+awaitedList(s.WouldWaitFor)+".")
	}
	for _, f := range s.Fixes {
		p.wrap("  "+fixWords[f.Status]+": ", "    ", startFixLine(f))
	}
	shown := p.fold(len(s.NotSurvived))
	for _, a := range s.NotSurvived[:shown] {
		p.wrap("  Did not survive: ", "    ", text.ShortID(a.AllocID)+" "+clip(a.Job, 40)+": "+a.Reason)
	}
	if more := s.NotSurvivedCount - shown; more > 0 {
		p.wrap("  ", "    ", fmt.Sprintf("... and %d more.", more))
	}
}

func (p *Page) hookRun(name string, h *node.HookRun, now time.Time) {
	switch {
	case h == nil:
		p.wrap("  ", "    ", name+" has not run.")
	case h.Outcome == node.HookFailed:
		p.wrap("  ", "    ", name+" failed: "+h.Error)
	case h.Failed(now):
		p.wrap("  ", "    ", name+" never finished: it was killed, or the machine went down.")
	case h.Outcome == node.HookUnfinished:
		p.wrap("  ", "    ", name+" has not finished.")
	}
}

func startFixLine(f node.StartFix) string {
	line := f.Check + ": " + f.Summary
	var subjects []string
	for _, id := range f.AllocIDs[:min(len(f.AllocIDs), 3)] {
		subjects = append(subjects, text.ShortID(id))
	}
	if f.Count > max(len(subjects), 1) {
		subjects = append(subjects, fmt.Sprintf("%d in all", f.Count))
	}
	if len(subjects) > 0 {
		line += " (" + strings.Join(subjects, ", ") + ")"
	}
	if f.Detail != "" {
		line += ": " + f.Detail
	}
	return line
}
