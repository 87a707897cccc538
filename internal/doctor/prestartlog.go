package doctor

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// maxLoggedFindings bounds the lines about one kind of fix, and about what was not fixed.
const maxLoggedFindings = 20

// counting counts the lines, so that a run that had nothing to say can say so.
func (p *Prestart) counting(log Log) Log {
	var mu sync.Mutex
	return func(priority Priority, line string) {
		mu.Lock()
		defer mu.Unlock()
		p.lines++
		log(priority, line)
	}
}

// logRepairs is called as the fixes are made, in case prestart is cut off.
func (p *Prestart) logRepairs(repairs []Repair) { logRepairs(p.log, p.Record, repairs) }

// conclude takes what has been fixed out of the result, and logs what remains.
func (p *Prestart) conclude(result *Result, succeeded bool) {
	p.reportUntried(result)
	if p.stale {
		fixed := map[string]bool{}
		for _, r := range result.Repairs {
			fixed[r.key] = r.Status == Applied
		}
		result.Findings = slices.DeleteFunc(result.Findings, func(f checks.Finding) bool {
			return f.Fix != nil && fixed[keyOf(f)]
		})
	}
	for _, problem := range result.Node.Settings.Problems {
		p.log.Printf(LogWarning, "continuing without a setting: %s", problem)
	}
	p.logRemaining(result)
	if result.Run != "" {
		p.log.Printf(LogInfo, "these changes were done in run %s", result.Run)
	}
	if p.lines == 0 && succeeded {
		p.log.Printf(LogInfo, "%s checked; nothing to repair", text.Count(len(result.Node.State.Allocs), "allocation"))
	}
}

func (p *Prestart) logRemaining(result *Result) {
	logged := 0
	for _, f := range result.Findings {
		// A wait has already logged its findings, and so has housekeeping that was skipped.
		awaited := slices.ContainsFunc(dependencies, func(w *dependency) bool { return w.check == f.Check && p.exposed(w) > 0 })
		if f.Severity == checks.Notice || awaited || f.Fix != nil && f.Fix.Safety == gate.Safe || f.Check == "start.slow-discovery" && p.ServersFile != "" {
			continue
		}
		if logged++; logged > maxLoggedFindings {
			p.log.Printf(LogWarning, "there are more findings; `%s` lists them all", result.Node.Command("scan", "--live"))
			break
		}
		priority := LogWarning
		if f.Severity == checks.Error {
			priority = LogError
		}
		next := f.Advice
		if f.Fix != nil {
			next = "`" + result.Node.Command(append([]string{"repair"}, RepairFlags(f, true)...)...) + "` can " + f.Fix.Summary + "."
		}
		if len(f.Commands) > 0 {
			next += " `" + strings.Join(f.Commands, "`, `") + "`"
		}
		p.log.Printf(priority, "%s: %s%s %s", f.Check, about(f.AllocID, f.Job), f.Message, next)
	}
	for _, s := range result.Node.Sources() {
		switch n := result.Node; {
		case s.Status != node.Unavailable || s.Name == "state":
		case s.Name == "server" && n.Settings.IsServer && n.Reach.Address == "" && !n.Reach.Refused:
			p.log.Printf(LogInfo, "%s checked without a server, since this agent is one", text.Count(len(n.State.Allocs), "allocation"))
		default:
			p.log.Printf(LogWarning, "starting without the checks that need %s: %s (%s)", s.Name, s.Detail, cmp.Or(s.Help, "nothing was changed"))
		}
	}
}
