// Package forecast says what a restart, a reboot or an upgrade would do to each allocation. It
// changes a node's facts as the event would, and runs the checks on them. It does no I/O.
package forecast

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Event is what is about to happen to the agent. The zero value is a quick restart.
type Event struct {
	Reboot bool
	// Downtime runs from the agent's stop until it is back. Zero means that it was not given: a restart is then
	// taken to end before the servers miss the agent, and a reboot to take as long as the last one.
	Downtime time.Duration
	// To is the release of Nomad that will start, if that is another.
	To string
}

// Fate is what becomes of an allocation.
type Fate string

// The fates.
const (
	KeepsRunning Fate = "keeps-running"
	Restarts     Fate = "restarts"
	// Reruns is for work that is meant to be done once, and starts over.
	Reruns  Fate = "reruns"
	Unknown Fate = "unknown"
	// Fails includes an allocation that runs without its network, files or secrets.
	Fails Fate = "fails"
	// Lost is for one that the servers give up or move.
	Lost Fate = "lost"
)

// Fates lists the fates, best first. A certain harm outweighs a doubt.
var Fates = []Fate{KeepsRunning, Restarts, Reruns, Unknown, Fails, Lost}

// Compare orders fates, best first.
func (f Fate) Compare(other Fate) int {
	return cmp.Compare(slices.Index(Fates, f), slices.Index(Fates, other))
}

// Harmful reports whether the fate is worse than a restart.
func (f Fate) Harmful() bool { return f.Compare(Restarts) > 0 }

// Alloc is the forecast for one allocation.
type Alloc struct {
	AllocID   string `json:"alloc_id"`
	Namespace string `json:"namespace,omitempty"`
	Job       string `json:"job,omitempty"`
	// Fate is with the hooks as this node has them. The other two are with hooks
	// that repair, within the limits that they have here, and with none.
	Fate             Fate `json:"fate"`
	FateWithHooksOn  Fate `json:"fate_with_hooks_on"`
	FateWithoutHooks Fate `json:"fate_without_hooks"`
	// Reason explains them, and Checks are those that it names.
	Reason string   `json:"reason"`
	Checks []string `json:"checks,omitempty"`
}

// Result is the forecast for a node. Its fields are part of the JSON report.
type Result struct {
	// Forecast has the worst first.
	Forecast []Alloc  `json:"forecast,omitzero"`
	Hazards  []Hazard `json:"hazards,omitempty"`
	Basis    *Basis   `json:"basis,omitempty"`
	Plan     *Plan    `json:"plan,omitempty"`
}

// Harmed returns the allocations that fare worse than a restart.
func (r Result) Harmed() []Alloc {
	return slices.DeleteFunc(slices.Clone(r.Forecast), func(a Alloc) bool { return !a.Fate.Harmful() })
}

// Harmful reports whether there is one.
func (r Result) Harmful() bool { return len(r.Harmed()) > 0 }

// HooksWouldDo reports whether turning the hooks on would leave none of those that there are.
func (r Result) HooksWouldDo() bool {
	return r.Harmful() && !slices.ContainsFunc(r.Forecast, func(a Alloc) bool { return a.FateWithHooksOn.Harmful() })
}

// Warnings returns the reasons not to go ahead that a drain does not remove.
func (r Result) Warnings() []Warning { return cmp.Or(r.Plan, &Plan{}).Warnings }

// Current gives a stored report today's meaning. In one with no FateWithHooksOn,
// Fate was that with the hooks on, whether or not the node had them.
func (r Result) Current() Result {
	r.Forecast = slices.Clone(r.Forecast)
	for i, a := range r.Forecast {
		if a.FateWithHooksOn != "" {
			continue
		}
		r.Forecast[i].FateWithHooksOn = a.Fate
		if r.Basis != nil && !r.Basis.HooksOn && a.FateWithoutHooks.Compare(a.Fate) > 0 {
			r.Forecast[i].Fate = a.FateWithoutHooks
		}
	}
	return r
}

// Predict forecasts an event. It does not change n.
func Predict(n *node.Node, e Event) Result {
	s := newScene(n, e)
	r := Result{Forecast: s.fates(), Hazards: s.hazards(), Basis: s.basis()}
	r.Plan = s.plan(r)
	return r
}

// fates has the worst first.
func (s *scene) fates() []Alloc {
	bare := s.startWithoutHooks()
	hooked := s.startWithHooks(bare)
	rows := []Alloc{}
	for _, a := range s.now.Allocs() {
		if atStake(a) && !a.IsFleetScan() {
			rows = append(rows, s.describe(a, hooked.outcome(a), bare.outcome(a)))
		}
	}
	slices.SortStableFunc(rows, func(a, b Alloc) int {
		return cmp.Or(b.Fate.Compare(a.Fate), b.FateWithHooksOn.Compare(a.FateWithHooksOn), b.FateWithoutHooks.Compare(a.FateWithoutHooks), cmp.Compare(a.Job, b.Job))
	})
	return rows
}

// atStake reports whether an allocation runs or is about to. One that has ended, or that
// somebody has stopped, has nothing to lose. One that the servers gave up may not know it yet.
func atStake(a *node.Alloc) bool {
	switch s := a.Server; {
	case a.Gone:
		return a.WillRestore() && a.Alive() == node.Yes
	case s == nil:
		return a.WillRestore() || a.Tied() && a.Alive() == node.Yes && (a.Local == nil || !a.Local.Usable)
	case s.ClientStatus == node.Lost:
		return a.WillRestore()
	}
	return a.Server.Wanted() && (a.WillRestore() || a.NeedsServerCopy())
}

// A verdict is one reason for a fate. With no fate it is a remark, and with no reason it is nothing.
type verdict struct {
	fate Fate
	// why is a clause about the allocation.
	why   string
	check string
}

// An outcome is the worst of some verdicts, with the remarks that are worth making beside it.
type outcome []verdict

func decide(groups ...[]verdict) outcome {
	all := slices.Concat(groups...)
	o := outcome{slices.MaxFunc(all, func(a, b verdict) int { return a.fate.Compare(b.fate) })}
	for _, v := range all {
		if v.fate == "" && v.why != "" && o.fate().Compare(Fails) < 0 && !slices.Contains(o, v) {
			o = append(o, v)
		}
	}
	return o
}

func (o outcome) fate() Fate { return o[0].fate }

func (s *scene) describe(a *node.Alloc, with, without outcome) Alloc {
	actual, other, otherwise := with, without, "without the hooks, "
	if !s.hooksOn() {
		actual, other, otherwise = without, with, "with the hooks on, "
	}
	row := Alloc{AllocID: a.ID, Namespace: a.Spec().Namespace, Job: a.Spec().Job, Fate: actual.fate(), FateWithHooksOn: with.fate(), FateWithoutHooks: without.fate()}
	var sentences []string
	say := func(lead string, v verdict) {
		sentence := lead + v.why
		if v.check != "" {
			if sentence += " (" + v.check + ")"; !slices.Contains(row.Checks, v.check) {
				row.Checks = append(row.Checks, v.check)
			}
		}
		sentences = append(sentences, capitalized(sentence)+".")
	}
	for _, v := range actual {
		say("", v)
	}
	for _, v := range other {
		if !slices.Contains(actual, v) {
			say(otherwise, v)
		}
	}
	row.Reason = strings.Join(sentences, " ")
	return row
}

// capitalized is for clauses that begin with an English word.
func capitalized(clause string) string {
	if strings.HasPrefix(clause, "state.db") || strings.HasPrefix(clause, "statedoctor") {
		return clause
	}
	return strings.ToUpper(clause[:1]) + clause[1:]
}
