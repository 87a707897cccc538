package doctor

import (
	"context"
	"slices"
)

// networkChecks are those whose fixes poststart applies as `repair --live` would. The watch itself handles Nomad
// services and evaluations.
var networkChecks = []string{
	"cni.broken-sandbox", "cni.missing-rules", "cni.missing-reservation",
	"cni.stale-rules", "cni.leaked-reservation", "cni.leaked-namespace", "service.consul-leftover",
}

// finishHousekeeping applies, beside the agent, the fixes that prestart had no time for.
// It takes the watch's last look, and returns the latest.
func (p *Poststart) finishHousekeeping(ctx context.Context, last *Result) *Result {
	o := RepairOptions{Policy: p.Staging.policy(), Live: true}
	o.Policy.Only = slices.DeleteFunc(slices.Clone(networkChecks), func(check string) bool { return !p.Staging.selects(check) })
	s := p.sessionOf(p.changes.run, o)
	s.result = last
	repairs := s.plan()
	if len(o.Policy.Only) == 0 || len(repairs) == 0 || ctx.Err() != nil {
		return last
	}
	if !p.Staging.DryRun {
		if err := s.rounds(ctx); err != nil {
			p.Log.Printf(LogWarning, "the network fixes were not finished: %s", err)
		}
		repairs = s.done
	}
	logRepairs(p.Log, p.Record, repairs)
	p.repairs = append(p.repairs, repairs...)
	return s.result
}
