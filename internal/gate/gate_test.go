package gate

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/node/nodetest"
	"github.com/statedoctor/statedoctor/internal/step"
)

const web = nodetest.WebID

// does is a step of which the gate knows only the effect.
type does struct {
	step.Step
	effect step.Effect
}

func (d does) Effects() []step.Effect { return []step.Effect{d.effect} }

// row is what the gate must make of some steps, on a healthy node that was changed.
type row struct {
	name string
	node []change
	// acts are tried one by one, on the allocation. Without them, steps is the fix.
	acts  step.Act
	steps step.List
	want  level
	// says is a part of the refusal or of a warning.
	says string
}

// mistakes lists where the gate disagrees with the row.
func (r row) mistakes() (found []string) {
	n := nodetest.Healthy()
	for _, apply := range r.node {
		apply(scene{n, n.State.Alloc(web), nodeCopy(n)})
	}
	n.Link()
	fixes := map[string]step.List{r.name: r.steps}
	if r.acts != 0 {
		clear(fixes)
		for act := range bits(r.acts) {
			fixes[fmt.Sprintf("%s, act %#x", r.name, act)] = step.List{does{effect: step.Effect{Act: act, AllocID: web}}}
		}
	}
	for name, steps := range fixes {
		d, got := judge(n, Propose(name, steps))
		words := d.Refusal + strings.Join(d.Warnings, "; ")
		if got != r.want || !strings.Contains(words, r.says) || (d.Fix == nil) != (got == never) || d.Fix != nil && (d.Fix.Safety == Safe) != (got == unattended) {
			found = append(found, fmt.Sprintf("%s: level %d with %q, want %d with %q", name, got, words, r.want, r.says))
		}
	}
	return found
}

func nodeCopy(n *node.Node) *node.ServerAlloc {
	if n.Cluster == nil {
		return nil
	}
	return n.Cluster.Allocs[web]
}

func allRows() []row { return slices.Concat(permitRows, ruleRows) }

func TestTheGateDecidesAsItsRowsSay(t *testing.T) {
	for _, r := range allRows() {
		for _, mistake := range r.mistakes() {
			t.Error(mistake)
		}
	}
}

func TestEveryActHasAPermit(t *testing.T) {
	for act := range bits(step.AllActs) {
		if !slices.ContainsFunc(permits, func(p permit) bool { return p.acts&act != 0 }) {
			t.Errorf("act %#x has no permit", act)
		}
	}
}

// With this, no part of either table can be deleted, or added, without a row that says what it does.
func TestEveryPartOfTheTablesHasARow(t *testing.T) {
	noticed := func(what string, weaken func()) {
		keptRules, keptPermits := rules, permits
		defer func() { rules, permits = keptRules, keptPermits }()
		rules, permits = slices.Clone(rules), slices.Clone(permits)
		weaken()
		if !slices.ContainsFunc(allRows(), func(r row) bool { return len(r.mistakes()) > 0 }) {
			t.Errorf("no row fails without %s", what)
		}
	}
	for i, r := range rules {
		for act := range bits(r.acts) {
			noticed(fmt.Sprintf("act %#x of rule %d", act, i), func() { rules[i].acts &^= act })
		}
		for protection := range bits(r.protections) {
			noticed(fmt.Sprintf("protection %#x of rule %d", protection, i), func() { rules[i].protections &^= protection })
		}
	}
	for i, p := range permits {
		for act := range bits(p.acts) {
			noticed(fmt.Sprintf("act %#x of permit %d", act, i), func() { permits[i].acts &^= act })
		}
		if p.given != nil {
			noticed(fmt.Sprintf("the proof of permit %d, that %s", i, p.given.that), func() { permits[i].given = nil })
		}
	}
}

func TestARequestIsHeldToThePermitsToo(t *testing.T) {
	n := nodetest.Healthy()
	n.Link()
	if d := Decide(n, Requested(Propose("x", step.List{does{effect: step.Effect{Act: step.DropsRecords, AllocID: stranger}}}))); d.Fix != nil {
		t.Errorf("allowed the prune of an allocation that no source names: %+v", d)
	}
}
