package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// fixedByRestart are the checks whose findings a restart fixes with no other change.
var fixedByRestart = []string{"service.missing", "alloc.stuck"}

// breakStart are the checks whose errors do not harm a running agent, but do harm one that starts.
var breakStart = []string{"db.damaged", "db.bad-record", "node.identity", "config.will-not-start", "start.no-servers", "start.vault"}

// isDeferral reports whether a finding's fix only readies an allocation for a start with no leader.
// That is a part of any restart, and no reason for one.
func isDeferral(f checks.Finding) bool { return f.Check == "start.no-servers" && f.Fix != nil }

// isBareRestart reports whether the fix is the restart itself.
func isBareRestart(r Repair) bool { return len(gate.Steps(r.Fix)) == 0 }

func dropDeferrals(result *Result) {
	result.Findings = slices.DeleteFunc(result.Findings, func(f checks.Finding) bool { return isDeferral(f) && f.Severity != checks.Error })
}

// plan looks beside the running agent, and returns what to do once it has stopped.
// The error may be that a restart would do harm.
func (r *restart) plan(ctx context.Context) (found *Result, plan []Repair, err error) {
	live, err := r.Scan(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	found = asStopped(live)
	all := slices.Clone(found.Findings)
	if err := r.options.resolve(found); err != nil {
		return nil, nil, err
	}
	found.Repairs = untried(found, r.options, nil)
	if !slices.ContainsFunc(found.Repairs, func(r Repair) bool { return r.Status == Planned && !isDeferral(r.Finding) && needsRestart(r) }) {
		found.Repairs = slices.DeleteFunc(found.Repairs, func(r Repair) bool { return isDeferral(r.Finding) })
		dropDeferrals(found)
	}
	plan = slices.DeleteFunc(slices.Clone(found.Repairs), func(r Repair) bool { return r.Status != Planned })
	if !slices.ContainsFunc(plan, needsRestart) {
		return found, plan, nil
	}
	for _, f := range all {
		if breaksStart(found, f) && !slices.ContainsFunc(plan, func(p Repair) bool { return r.mends(p, f, found.Node.Alloc(f.AllocID)) }) {
			return found, nil, fmt.Errorf("%s was not stopped, since its start would go wrong: %s: %s%s", r.state.Name, f.Check,
				about(f.AllocID, f.Job), strings.TrimSpace(f.Message+" "+adviceBeforeRestart(found, f)))
		}
	}
	if err := r.validate(ctx, plan); err != nil {
		return found, nil, err
	}
	found.Notes = append(slices.Clone(r.state.Warnings), fmt.Sprintf("To apply this, statedoctor stops %s for a few seconds and starts it again. Tasks keep running meanwhile.", r.state.Name))
	return found, plan, nil
}

// validate has the agent's own program judge its config as the plan would leave it.
func (r *restart) validate(ctx context.Context, plan []Repair) error {
	if r.state.Validate == nil {
		return nil
	}
	var pending [][]byte
	for _, repair := range plan {
		for _, s := range gate.Steps(repair.Fix) {
			if write, ok := s.(step.WriteConfig); ok {
				pending = append(pending, write.Content)
			}
		}
	}
	if err := r.state.Validate(ctx, pending); err != nil {
		return fmt.Errorf("%s was left as it is, since the agent may not start again: %w", r.state.Name, err)
	}
	return nil
}

// breaksStart reports whether a finding would keep the agent down, or fail allocations as it starts.
func breaksStart(found *Result, f checks.Finding) bool {
	a := found.Node.Alloc(f.AllocID)
	panics := (f.Check == "alloc.corrupt" || f.Check == "alloc.diverged") && a != nil && a.BadRecordCauses(boltstate.EffectPanic)
	return f.Severity == checks.Error && (panics || slices.Contains(breakStart, f.Check)) || failsLiveAlloc(a, f)
}

// failsLiveAlloc reports whether a finding is about an allocation that may be working now, and that a starting agent would fail.
func failsLiveAlloc(a *node.Alloc, f checks.Finding) bool {
	if a == nil || !a.MeantToRun() || !a.RunsTasks() {
		return false
	}
	switch f.Check {
	case "cni.broken-sandbox":
		// If the fix is safe, either the network is already lost or the agent has yet to record it, which it does as it stops.
		return f.Fix == nil || f.Fix.Safety != gate.Safe
	case "cni.missing-rules", "alloc.dir-missing":
		return true
	}
	return false
}

// adviceBeforeRestart says what to do about a finding that stands in the way of a restart.
func adviceBeforeRestart(found *Result, f checks.Finding) string {
	if f.Fix == nil || !failsLiveAlloc(found.Node.Alloc(f.AllocID), f) {
		return f.Advice
	}
	return "Repair that first, with `" + found.Node.Command(append([]string{"repair"}, RepairFlags(f, true)...)...) + "`."
}

func (r *restart) mends(planned Repair, f checks.Finding, a *node.Alloc) bool {
	if request := r.options.Request; request != nil && request.Prefix == f.AllocID {
		// What refetch keeps still needs its start to go well.
		return planned.Check == "forget" || !failsLiveAlloc(a, f) && (!strings.HasPrefix(f.Check, "start.") || f.Fix != nil)
	}
	return f.Fix != nil && planned.key == keyOf(f)
}

// asStopped judges a live look as if the agent had just stopped, so that the checks
// which need a stopped agent run too. What only a running agent shows is kept.
func asStopped(live *Result) *Result {
	n := *live.Node
	n.Live, n.Starting = false, true
	n.Link()
	result := Judge(&n)
	result.Findings = slices.DeleteFunc(result.Findings, func(f checks.Finding) bool {
		a := live.Node.Alloc(f.AllocID)
		return a != nil && a.InMotion() && !strings.HasPrefix(f.Check, "start.")
	})
	seen := map[[2]string]bool{}
	for _, f := range result.Findings {
		seen[[2]string{f.Check, f.AllocID}] = true
	}
	for _, f := range live.Findings {
		if !seen[[2]string{f.Check, f.AllocID}] {
			result.Findings = append(result.Findings, f)
		}
	}
	for i, f := range result.Findings {
		if f.Fix == nil && slices.Contains(fixedByRestart, f.Check) {
			result.Findings[i].Fix, result.Findings[i].Advice, result.Findings[i].Commands = gate.Propose("restart the agent"), "", nil
		}
	}
	slices.SortStableFunc(result.Findings, func(a, b checks.Finding) int { return a.Severity.Compare(b.Severity) })
	return result
}
