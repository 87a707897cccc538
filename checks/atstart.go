package checks

import (
	"slices"
	"strings"
	"sync"

	"github.com/statedoctor/statedoctor/internal/node"
)

// atStart is a check's one declaration of what its findings do to a start of the agent. prestart takes
// the order of its fixes from it, a restart its refusals, and a forecast its fates.
type atStart struct {
	// from is the least severity at which a finding bears on a start. prestart finishes
	// the fixes of those; any other is housekeeping.
	from Severity
	// stopsAgent, if set, reports whether an error keeps the agent from starting, or from starting as this node.
	stopsAgent func(*node.Node, Finding) bool
	// harm says what a finding does to the allocation that it names, or to any if it names none. If it is nil, that is not known.
	harm harmFunc
	// mended, if set, says that a restart can be the fix. It reports whether that has worked, as soon as the agent is back.
	mended func(*node.Alloc) bool
}

func (d atStart) bearsOn(s Severity) bool { return d.from != "" && s.Compare(d.from) <= 0 }

var atStartByID = sync.OnceValue(func() map[string]atStart {
	declared := map[string]atStart{}
	for _, c := range All() {
		declared[c.ID] = c.start
	}
	return declared
})

// Start is a start of the agent that has yet to happen.
type Start struct {
	// Node is as the agent will find it.
	Node   *node.Node
	Reboot bool
	// From is the release that ran last, and To the one that will start. Either is empty if it is unknown.
	From, To string
	// EarlyPIDs counts the stored PIDs of helper processes that the next boot will hand out again.
	EarlyPIDs int
}

// Harm is how badly an allocation fares at a start.
type Harm int

// The harms, least first.
const (
	NoHarm Harm = iota
	MayFail
	// Fails includes running without its network, files or secrets.
	Fails
	// Lost is for one that the servers give up.
	Lost
)

// Effect is what a finding that is not mended does to one allocation.
type Effect struct {
	Harm Harm
	// Why is a clause about the allocation. With NoHarm it is a remark, or empty.
	Why string
}

type harmFunc func(Start, Finding, *node.Alloc) Effect

// Effect is what a finding does to an allocation at this start. known is false if its check does not say.
func (s Start) Effect(f Finding, a *node.Alloc) (e Effect, known bool) {
	switch harm := atStartByID()[f.Check].harm; {
	case f.AllocID != "" && s.StopsAgent(f):
		return Effect{Lost, "a bad record makes the agent panic at every start"}, true
	case harm != nil:
		return harm(s, f, a), true
	case f.AllocID != "" && f.Severity == Error:
		return Effect{MayFail, clause(f.Message)}, false
	}
	return Effect{}, false
}

// StopsAgent reports whether a finding keeps the agent from starting, or from starting as this node.
func (s Start) StopsAgent(f Finding) bool {
	stops := atStartByID()[f.Check].stopsAgent
	return stops != nil && f.Severity == Error && stops(s.Node, f)
}

// Remains reports whether a later look, with these findings, still shows a finding's fault.
func Remains(f Finding, n *node.Node, findings []Finding) bool {
	// An agent that has only just started is given time before its checks find anything.
	if mended, a := atStartByID()[f.Check].mended, n.Alloc(f.AllocID); mended != nil && a != nil && f.Fix != nil && f.Fix.IsRestart() {
		return !mended(a)
	}
	return slices.ContainsFunc(findings, func(later Finding) bool {
		return later.Check == f.Check && later.AllocID == f.AllocID && later.Subject == f.Subject &&
			(later.Message == f.Message || later.Fix != nil && later.Fix.Key() == f.Fix.Key())
	})
}

// clause turns a finding's message into a part of a sentence.
func clause(message string) string {
	return strings.ToLower(message[:1]) + strings.TrimSuffix(message[1:], ".")
}

// ofWholeNode is a stopsAgent for a check whose findings stop the agent unless they name an allocation.
func ofWholeNode(_ *node.Node, f Finding) bool { return f.AllocID == "" }

func recordPanics(n *node.Node, f Finding) bool {
	return n.Alloc(f.AllocID).PanicsAgent()
}

// costsNothing is the harm of a finding that a start puts right by itself, or that hurts only other allocations.
func costsNothing(Start, Finding, *node.Alloc) Effect { return Effect{} }

// unchangedByStart is the harm of a fault that a start of the agent makes neither better nor worse.
func unchangedByStart(_ Start, f Finding, _ *node.Alloc) Effect {
	if f.Severity == Notice {
		return Effect{}
	}
	return Effect{Why: clause(f.Message)}
}

func lostForThatReason(_ Start, f Finding, _ *node.Alloc) Effect {
	return Effect{Lost, clause(f.Message)}
}

func onError(h Harm, why string) harmFunc {
	return func(_ Start, f Finding, _ *node.Alloc) Effect {
		if f.Severity != Error {
			return Effect{}
		}
		return Effect{Harm: h, Why: why}
	}
}
