package poststart

import (
	"context"
	"slices"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/result"
)

// networkChecks are those whose fixes poststart leaves to the loop. The watch itself handles Nomad services and evaluations.
var networkChecks = []string{
	"cni.broken-sandbox", "cni.missing-rules", "cni.missing-reservation",
	"cni.stale-rules", "cni.leaked-reservation", "cni.leaked-namespace", "service.consul-leftover",
}

func networkFixes(plan []result.Repair) []result.Repair {
	return slices.DeleteFunc(plan, func(r result.Repair) bool { return !slices.Contains(networkChecks, r.Check) })
}

// lastFixes ends the run. It takes the watch's last look, and returns the latest.
func (p *hook) lastFixes(ctx context.Context, last *result.Result) *result.Result {
	p.fixNetworks(ctx, last)
	found, _ := p.Result(nil) // The caller reports a journal that could not be completed.
	found.Repairs = p.Done
	return found
}

// fixNetworks applies, beside the agent, the fixes that prestart had no time for.
func (p *hook) fixNetworks(ctx context.Context, last *result.Result) {
	p.Last = last
	plan := networkFixes(p.Plan())
	switch {
	case len(plan) == 0:
	case p.DryRun:
		p.Log.Repairs(p.Record, plan)
		p.Done = append(p.Done, plan...)
	case ctx.Err() != nil:
		p.Log.Printf(logs.Warning, "the network fixes were not begun: %s", context.Cause(ctx))
	default:
		// The watch's looks were single, and a finding beside the agent must be seen twice.
		err := p.Look(ctx)
		if err == nil {
			_, err = p.Run(ctx, doctor.Stage{Choose: networkFixes})
		}
		if err != nil {
			p.Log.Printf(logs.Warning, "the network fixes were not finished: %s", err)
		}
	}
}
