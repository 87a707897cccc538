package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

// Staging is how far the operator trusts a hook. Its zero value applies every safe fix.
type Staging struct {
	// DryRun changes nothing, sends no heartbeat and waits for nothing.
	DryRun bool
	// Only and Skip choose checks by ID. Allow adds the fixes of a check that need confirming.
	Only, Skip, Allow []string
}

func (s Staging) policy() repair.Policy {
	return repair.Policy{SafeOnly: true, Only: s.Only, Skip: s.Skip, Allow: s.Allow}
}

// selects reports whether a hook may act on a check at all.
func (s Staging) selects(check string) bool {
	return !slices.Contains(s.Skip, check) && (len(s.Only) == 0 || slices.Contains(s.Only, check))
}

// errDryRun is why a fix that would have been applied was not.
const errDryRun = refusal("this is a dry run")

var fixStatuses = map[RepairStatus]node.FixStatus{Applied: node.FixApplied, Failed: node.FixFailed, Planned: node.FixPlanned, Held: node.FixHeld}

func recordRepairs(record *laststart.Recorder, repairs ...Repair) {
	for _, r := range repairs {
		record.Fix(r.Check, r.AllocID, r.Fix.Summary, fixStatuses[r.Status], r.Detail)
	}
}

// observe is the whole of a dry run: one look, and what would have followed from it.
func (p *Prestart) observe(ctx context.Context) error {
	if err := p.examine(ctx, p.Lease.left()*7/8); err != nil {
		return err
	}
	p.log.Printf(LogInfo, "dry run: %s checked; nothing is changed, and the start is not held back", text.Count(len(p.look().State.Allocs), "allocation"))
	if err := p.cannotCover(p.look()); err == nil {
		for _, w := range p.missing() {
			p.Record.Wait(w.awaited())
			p.log.Printf(LogWarning, "%s: would wait for %s, which %s will need; %s", w.check, w.what, text.Count(p.exposed(w), "allocation"), w.why(p.look()))
		}
	} else {
		p.giveUp(err)
	}
	p.removeDeadServersFiles(ctx)
	p.hook().refreshServers(ctx, p.look(), p.ServersFile)
	return nil
}

// awaited is the dependency's name in the record of the start.
func (w *dependency) awaited() node.Awaited {
	return node.Awaited(strings.ToLower(strings.TrimPrefix(w.what, "a ")))
}

// reportUntried logs and records the fixes that prestart did not try.
func (p *Prestart) reportUntried(result *Result) {
	var unlogged []Repair
	for _, r := range result.Repairs[len(p.session.done):] {
		if r.Status == Planned && !p.DryRun {
			r.Status, r.Detail = Held, errLeftForLater.Error()
		}
		// logRemaining speaks of the fixes that need confirming.
		if r.Status == Held && r.Fix.Safety != gate.Safe {
			recordRepairs(p.Record, r)
		} else {
			unlogged = append(unlogged, r)
		}
	}
	p.logRepairs(unlogged)
	p.Record.Run(result.Run)
}

// ToWindUp is how long the record of the start may take to write, and at most longest.
// Once the start has been held past the budget, that much no longer matters.
func (l *Lease) ToWindUp(longest time.Duration) time.Duration {
	left := l.budget - time.Since(l.began)
	if left < -l.ExitTime() {
		return min(longest, 2*l.ExitTime())
	}
	return min(longest, max(left-l.ExitTime()/2, l.ExitTime()/4))
}
