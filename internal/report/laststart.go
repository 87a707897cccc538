package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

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
