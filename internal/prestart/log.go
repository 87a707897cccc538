package prestart

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// counting counts the lines, so that a run that had nothing to say can say so.
func (p *hook) counting(log logs.Log) logs.Log {
	var mu sync.Mutex
	return func(priority logs.Priority, line string) {
		mu.Lock()
		defer mu.Unlock()
		p.lines++
		log(priority, line)
	}
}

// conclude logs what remains.
func (p *hook) conclude(found *result.Result, succeeded bool) {
	p.reportUntried(found)
	for _, problem := range found.Node.Settings.Problems {
		p.Log.Printf(logs.Warning, "continuing without a setting: %s", problem)
	}
	p.logRemaining(found)
	if found.Run != "" {
		p.Log.Printf(logs.Info, "these changes were done in run %s", found.Run)
	}
	if found.UntilReboot {
		p.Log(logs.Warning, result.KeptUntilReboot)
	}
	if p.lines == 0 && succeeded {
		p.Log.Printf(logs.Info, "%s checked; nothing to repair", text.Count(len(found.Node.State.Allocs), "allocation"))
	}
}

func (p *hook) logRemaining(found *result.Result) {
	logged := 0
	for _, f := range found.Findings {
		// A wait has already logged its findings, and so has housekeeping that was skipped.
		awaited := slices.ContainsFunc(dependencies, func(w *dependency) bool { return w.check == f.Check && p.atRisk(w) > 0 })
		if f.Severity == checks.Notice || awaited || f.Fix != nil && f.Fix.Safety == gate.Safe || f.Check == "start.slow-discovery" && p.ServersFile != "" {
			continue
		}
		if logged++; logged > logs.MaxAlike {
			p.Log.Printf(logs.Warning, "there are more findings; `%s` lists them all", found.Node.Command("scan"))
			break
		}
		priority := logs.Warning
		if f.Severity == checks.Error {
			priority = logs.Error
		}
		next := f.Advice
		if f.Fix != nil {
			next = "`" + result.RepairCommand(found.Node, f) + "` can " + f.Fix.Summary + "."
		}
		if len(f.Commands) > 0 {
			next += " `" + strings.Join(f.Commands, "`, `") + "`"
		}
		p.Log.Printf(priority, "%s: %s%s %s", f.Check, logs.About(f.AllocID, f.Job), f.Message, next)
	}
	for _, s := range found.Node.Sources() {
		switch n := found.Node; {
		case s.Status != node.Unavailable || s.Name == "state":
		case s.Name == "server" && n.Settings.IsServer && n.Reach.Address == "" && !n.Reach.Refused:
			p.Log.Printf(logs.Info, "%s checked without a server, since this agent is one", text.Count(len(n.State.Allocs), "allocation"))
		default:
			p.Log.Printf(logs.Warning, "starting without the checks that need %s: %s (%s)", s.Name, s.Detail, cmp.Or(s.Help, "nothing was changed"))
		}
	}
}

// reportUntried logs and records the fixes that prestart did not try.
func (p *hook) reportUntried(found *result.Result) {
	var unlogged []result.Repair
	for _, r := range found.Repairs[len(p.Done):] {
		if r.Status == result.Planned && !p.DryRun {
			r.Status, r.Detail = result.Held, errLeftForLater.Error()
		}
		// logRemaining speaks of the fixes that need confirming.
		if r.Status == result.Held && r.Fix.Safety != gate.Safe {
			logs.Record(p.Record, r)
		} else {
			unlogged = append(unlogged, r)
		}
	}
	p.Log.Repairs(p.Record, unlogged)
	p.Record.Run(found.Run)
}

// logIfCutOff names the fixes of a round if the time runs out before stop is called, since the process then ends at once.
func (p *hook) logIfCutOff(ctx context.Context, plan []result.Repair) (stop func() bool) {
	plan = slices.Clone(plan[:min(len(plan), logs.MaxAlike)])
	return context.AfterFunc(ctx, func() {
		for _, r := range plan {
			p.Log.Printf(logs.Error, "%s: %sthe time ran out while this fix was under way: %s", r.Check, logs.About(r.AllocID, r.Job), r.Fix.Summary)
		}
		if trouble := p.heartbeat.Status().Trouble; trouble != nil && len(plan) > 0 {
			p.Log.Printf(logs.Error, "there was no more time, since no heartbeat could be sent: %s", trouble)
		}
	})
}
