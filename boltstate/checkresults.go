package boltstate

import (
	"cmp"
	"crypto/md5"
	"slices"
	"strings"
)

// A Mismatch says how a stored check result fails to belong to a check of the stored job.
type Mismatch string

// The mismatches. The agent would run no check for a result with either of the first two.
const (
	// MismatchStale is a result whose check the job does not have, or has under another ID.
	MismatchStale Mismatch = "stale"
	// MismatchAtStart is one whose check gets another ID when the agent next starts.
	MismatchAtStart Mismatch = "at-start"
	// MismatchPossible is one whose check's ID depends on something that only the starting agent will know.
	MismatchPossible Mismatch = "possible"
)

// A PendingRisk is what check_restart may do while a check has no result yet, which it counts as a failure.
type PendingRisk string

// The risks. A check with none has "".
const (
	// RiskRestart may restart a task that passes the check.
	RiskRestart PendingRisk = "restart"
	// RiskEarlierRestart gives a task that is still starting less time.
	RiskEarlierRestart PendingRisk = "earlier-restart"
)

func (c nomadCheck) pendingRisk() PendingRisk {
	// The agent first runs a check after half of its interval.
	beyondGrace := c.interval/2 + c.timeout - c.restartGrace
	switch {
	case c.restartLimit <= 0 || beyondGrace < 0:
		return ""
	case c.interval > 0 && int64(beyondGrace/c.interval) < int64(c.restartLimit-1):
		return RiskEarlierRestart
	}
	return RiskRestart
}

// NextAgent is what is known of the agent that will start next.
type NextAgent struct {
	Form IDForm
	// FormIsGuess says that the agent's program may be another than the one that was looked at.
	FormIsGuess bool
	// Variables are the node's, by their names in a job, such as "meta.rack".
	Variables map[string]Variable
}

// MatchCheckResults sets the Mismatch of each result of an allocation that the agent will run. With
// no next agent it finds only the stale ones, as it must beside a running agent, whose config may have changed since.
func (s *State) MatchCheckResults(next *NextAgent) {
	s.eachWithResults(func(a *Alloc, results []*CheckResult) {
		matchResults(a, results, *cmp.Or(next, &NextAgent{}))
		for _, r := range results {
			if next == nil && r.Mismatch != MismatchStale {
				r.Mismatch, r.PendingRisk = "", ""
			}
		}
	})
}

// HasOlderCheckIDs reports whether an upgrade would change the ID of a stored result.
func (s *State) HasOlderCheckIDs(variables map[string]Variable) (older bool) {
	s.eachWithResults(func(a *Alloc, results []*CheckResult) {
		in := interpolation{alloc: a, node: variables}
		for _, c := range a.checks() {
			ids := []string{c.id(a, FormLiteral, nil), c.id(a, FormInterpolated, in.fill)}
			older = older || slices.ContainsFunc(results, func(r *CheckResult) bool { return slices.Contains(ids, r.CheckID) })
		}
	})
	return older
}

func (a *Alloc) checks() []nomadCheck {
	if a.nomadChecks == nil {
		return nil
	}
	return a.nomadChecks.list
}

// eachWithResults gives an allocation's results newest first. It passes over one with the
// longer IDs of Nomad 2.0.5 and later, which delete stale results themselves.
func (s *State) eachWithResults(visit func(*Alloc, []*CheckResult)) {
	byAlloc := map[string][]*CheckResult{}
	for i := range s.CheckResults {
		r := &s.CheckResults[i]
		byAlloc[r.AllocID] = append(byAlloc[r.AllocID], r)
	}
	for id, results := range byAlloc {
		a := s.Alloc(id)
		if a == nil || !a.WillRestore() || slices.ContainsFunc(results, func(r *CheckResult) bool { return len(r.CheckID) > 2*md5.Size }) {
			continue
		}
		slices.SortStableFunc(results, func(a, b *CheckResult) int { return b.Timestamp.Compare(a.Timestamp) })
		visit(a, results)
	}
}

// matchResults pairs each check with at most one result: by its ID if it can, and otherwise by its name. A result with no check is stale.
func matchResults(a *Alloc, results []*CheckResult, next NextAgent) {
	for _, r := range results {
		r.Mismatch, r.PendingRisk = MismatchStale, ""
	}
	take := func(mismatch Mismatch, c nomadCheck, fits func(*CheckResult) bool) bool {
		i := slices.IndexFunc(results, func(r *CheckResult) bool { return r.Mismatch == MismatchStale && !r.otherID && fits(r) })
		if i < 0 {
			return false
		}
		if results[i].Mismatch = mismatch; mismatch == MismatchPossible {
			results[i].PendingRisk = c.pendingRisk()
		}
		return true
	}
	changes := func(guessed bool) Mismatch {
		if guessed {
			return MismatchPossible
		}
		return MismatchAtStart
	}

	type unmatched struct {
		nomadCheck
		guessed bool
	}
	var rest []unmatched
	for _, c := range a.checks() {
		in, ids := interpolation{alloc: a, node: next.Variables}, map[IDForm]string{}
		for _, form := range idForms {
			ids[form] = c.id(a, form, in.fill)
		}
		inAnyForm := func(r *CheckResult) bool {
			return slices.ContainsFunc(idForms, func(form IDForm) bool { return r.CheckID == ids[form] })
		}
		switch {
		case next.Form == AnyForm && take("", c, inAnyForm):
		case next.Form != AnyForm && take("", c, func(r *CheckResult) bool { return r.CheckID == ids[next.Form] }):
		case take(changes(next.FormIsGuess), c, inAnyForm):
		case in.used:
			rest = append(rest, unmatched{c, in.guessed})
		}
	}
	// Only its name tells whose result it is, so the check whose name says most chooses first.
	slices.SortStableFunc(rest, func(a, b unmatched) int { return b.nameKnown() - a.nameKnown() })
	for _, c := range rest {
		take(changes(c.guessed), c.nomadCheck, func(r *CheckResult) bool { return c.mayBeNamed(r.Check) })
	}
}

// nameKnown is how much of the check's name is known without its variables. The end of a name counts too.
func (c nomadCheck) nameKnown() int {
	start, _, hasVariable := strings.Cut(c.name, "${")
	if hasVariable {
		return len(start)
	}
	return len(start) + 1
}

func (c nomadCheck) mayBeNamed(name string) bool {
	start, _, hasVariable := strings.Cut(c.name, "${")
	return name == c.name || hasVariable && strings.HasPrefix(name, start)
}
