package report

import (
	"slices"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Next ends a report with the commands that apply the fixes of some of its findings. One command does
// for all but those that must be asked for by name. repair gives it for the same node, with more flags.
func (p *Page) Next(d *Document, findings []checks.Finding, repair func(flags ...string) string) {
	runs := d.agentRuns()
	ways := groups(withFixes(findings), func(f checks.Finding) string {
		if f.Fix.OnlyByName(runs) {
			return f.Check
		}
		return ""
	})
	// After the first command, those for notices are shown only with --verbose.
	for i, way := range ways {
		f, how := way[0], ""
		if restarts := slices.IndexFunc(way, func(f checks.Finding) bool { return f.Fix.NeedsRestart() }); restarts >= 0 {
			f = way[restarts]
		}
		switch {
		case i > 0 && way[0].Severity == checks.Notice && !p.Verbose:
			continue
		case f.Fix.StopsTask:
			how = " by stopping a running task"
		case runs && f.Fix.NeedsRestart():
			how = " with a short stop of the agent"
		case runs:
			how = " beside the running agent"
		case d.Node.Agent.State == node.StateCrashLoop:
			how = ", after which the agent is started again"
		}
		p.Blank()
		p.Say("%d of %d can be repaired%s. This shows the plan and asks first:", len(way), len(d.Findings), how)
		p.Command("  ", repair(result.RepairFlags(f, runs)...))
	}
}

// agentRuns goes by how the node was read, if the agent's state is not known.
func (d *Document) agentRuns() bool {
	state := d.Node.Agent.State
	return state == node.StateRunning || state == node.StateStarting || state == "" && d.Node.Live
}

// HeldBack lists the findings whose fixes a repair has left, other than notices.
func (d *Document) HeldBack() []checks.Finding {
	held := map[string]bool{}
	for _, r := range d.Repairs {
		held[r.Key] = r.Status == result.Held
	}
	return slices.DeleteFunc(slices.Clone(d.Findings), func(f checks.Finding) bool { return f.Severity == checks.Notice || !held[result.KeyOf(f)] })
}

// HowToUndo ends a report with the command that takes its run back. undo gives that for the same node, with more flags.
func (p *Page) HowToUndo(d *Document, undo func(flags ...string) string) {
	if p.Blank(); d.UntilReboot {
		p.Say("%s", text.Sentence(result.KeptUntilReboot))
	}
	switch run := "--run=" + d.Run; {
	case d.Restart != nil:
		p.Say("This takes back run %s, with another short stop of the agent:", d.Run)
		p.Command("  ", undo("--restart", "--force", run))
	case d.Node.Live:
		p.Say("This takes back run %s:", d.Run)
		p.Command("  ", undo(run))
	default:
		p.Say("Until the agent starts, this takes back run %s:", d.Run)
		p.Command("  ", undo())
	}
}

func fixable(findings []checks.Finding) int { return len(withFixes(findings)) }

func withFixes(findings []checks.Finding) []checks.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool { return f.Fix == nil })
}
