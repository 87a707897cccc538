package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/status"
	"github.com/statedoctor/statedoctor/internal/text"
)

// NewWait returns the document of status --wait. Only the wait decides its exit code.
func NewWait(r *result.Readiness, s *status.Status, version string) StatusDocument {
	d := NewStatus(s, version)
	d.Wait, d.ExitCode = r, map[result.WaitOutcome]int{
		result.WaitPassed: ExitClean, result.WaitFailed: ExitFindings, result.WaitTimedOut: ExitFindings,
		result.WaitUnknown: ExitIncomplete, result.WaitInterrupted: ExitCannotRun,
	}[r.Outcome]
	return d
}

// Wait writes the verdict of status --wait, its items with the worst first, and then how the hooks stand.
func (p *Page) Wait(r *result.Readiness, s *status.Status) {
	after := (time.Duration(r.Seconds) * time.Second).String()
	switch r.Outcome {
	case result.WaitPassed:
		state := "ready"
		if r.Ineligible {
			state = "up but ineligible"
		}
		p.Say("This node passes: it is %s, with %s working.", state, text.Count(r.Running, "allocation"))
	case result.WaitFailed:
		p.Say("This node fails: not all that should run here works.")
	case result.WaitTimedOut:
		p.Say("This node fails: it was not ready after %s.", after)
	case result.WaitUnknown:
		p.Say("This node could not be checked, so it does not pass.")
	case result.WaitInterrupted:
		p.Say("The wait was interrupted after %s. This node had not passed.", after)
	}
	for _, alike := range groups(r.Items, func(i result.WaitItem) string { return string(i.Status) + i.Kind }) {
		p.Blank()
		shown := p.fold(len(alike))
		for _, i := range alike[:shown] {
			p.heading(strings.ToUpper(string(i.Status)), waitLabel(i)+i.Message)
			p.advice(i.Advice, i.Commands)
		}
		p.folded(len(alike) - shown)
	}
	p.Blank()
	gaps := slices.DeleteFunc(slices.Clone(s.Items), func(i status.Item) bool { return i.Level != status.Error && i.Level != status.Warning })
	if len(gaps) == 0 {
		p.Say("Hooks: %s", protection(s))
		return
	}
	p.Say("Hooks, which do not decide the verdict: %s", protection(s))
	for _, gap := range gaps {
		p.item("  - ", gap.Message)
	}
	p.Say("`statedoctor status` says what to do about that.")
}

func waitLabel(i result.WaitItem) string {
	return label(checks.Finding{AllocID: i.AllocID, Job: i.Job})
}

// Awaited writes what status --wait has begun to wait for, with one line for all allocations in the same state.
func (p *Page) Awaited(elapsed time.Duration, items []result.WaitItem) {
	for _, alike := range groups(items, func(i result.WaitItem) string { return i.Message }) {
		who := waitLabel(alike[0])
		if len(alike) > 1 {
			who = fmt.Sprintf("%s and %d more: ", strings.TrimSuffix(who, ": "), len(alike)-1)
		}
		p.Command("", fmt.Sprintf("statedoctor: waiting (%.0f s): %s%s", elapsed.Seconds(), who, alike[0].Message))
	}
}
