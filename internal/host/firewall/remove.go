package firewall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Remove removes the groups' rules and own chains. Each table is listed once and changed in one
// transaction. A group whose chains have gained a rule or a jump since is left whole (ErrChanged),
// and the others still go. The errors are in the order of groups.
// Established connections stay, but for UDP flows that a group had sent to its own ports.
//
// A group of accept rules serves whoever holds its address now: the caller must know that nobody does.
func Remove(ctx context.Context, h *machine.Host, groups []node.RuleGroup) []error {
	errs := make([]error, len(groups))
	r := newRemoval(groups, errs)
	if !h.Live() {
		for i := range errs {
			errs[i] = cmp.Or(errs[i], machine.ErrUnavailable)
		}
		return errs
	}
	invalid := slices.Clone(errs)
	if refused := r.run(ctx); refused {
		// One group that changes after the listing fails the transaction of all. A new listing tells which.
		copy(errs, invalid)
		r.run(ctx)
	}
	var ports []node.PortForward
	for i, g := range groups {
		if errs[i] == nil {
			ports = append(ports, g.Ports...)
		}
	}
	forgetUDPFlows(ports)
	return errs
}

// removal is a set of groups that are to go, indexed so that a table is planned in one pass.
type removal struct {
	// errs has, for each group, the reason why it stays.
	errs []error
	// These name the groups that have each table, chain and rule.
	tables map[table]claimants
	chains map[node.Chain]claimants
	rules  map[node.Rule]claimants
}

// claimants are indexes of groups. There are several only if a group was given twice.
type claimants []int

func newRemoval(groups []node.RuleGroup, errs []error) *removal {
	r := &removal{errs, map[table]claimants{}, map[node.Chain]claimants{}, map[node.Rule]claimants{}}
	for i, g := range groups {
		var tables []table
		if tables, errs[i] = tablesOf(g); errs[i] != nil {
			continue
		}
		for _, t := range tables {
			r.tables[t] = append(r.tables[t], i)
		}
		for _, chain := range g.Chains {
			r.chains[chain] = append(r.chains[chain], i)
		}
		for _, rule := range g.Rules {
			r.rules[rule] = append(r.rules[rule], i)
		}
	}
	return r
}

// run reports whether a transaction was refused, with time left to try again.
func (r *removal) run(ctx context.Context) (refused bool) {
	tables := distinctTables(slices.Collect(maps.Keys(r.tables)))
	kernel := watchKernel(tables)
	defer kernel.close()
	// A group may be in several tables, and must be unchanged in all before it leaves any.
	listings := list(ctx, tables)
	for i, now := range listings {
		r.hold(r.tables[tables[i]], now.err)
		r.holdChanged(now.Ruleset)
	}
	for i, t := range tables {
		c := r.plan(listings[i].Ruleset)
		if c.empty() || t.backend == node.IPTablesNFT && ctx.Err() == nil && kernel.remove(t, c, listings[i].lengths) == nil {
			continue
		}
		err := t.commit(ctx, c)
		r.hold(r.tables[t], err)
		if _, exited := errors.AsType[*exec.ExitError](err); exited {
			refused = true
		}
	}
	return refused && ctx.Err() == nil
}

func (r *removal) hold(groups claimants, why error) {
	for _, i := range groups {
		r.errs[i] = cmp.Or(r.errs[i], why)
	}
}

// holdChanged keeps each group whose chains have a rule, or a jump to them, that the group lacks.
func (r *removal) holdChanged(now Ruleset) {
	for _, rule := range now.rules {
		for _, i := range slices.Concat(r.chains[rule.Chain], r.chains[rule.jumpChain()]) {
			if r.errs[i] == nil && !slices.Contains(r.rules[rule.Rule], i) {
				r.errs[i] = fmt.Errorf("chain %s has another rule, %q: %w", rule.Chain.Name, rule.Spec, fsutil.ErrChanged)
			}
		}
	}
}

// goes reports whether something belongs to a group, and to none that stays.
func (r *removal) goes(groups claimants) bool {
	return len(groups) > 0 && !slices.ContainsFunc(groups, func(i int) bool { return r.errs[i] != nil })
}

func (r *removal) plan(now Ruleset) change {
	var c change
	for _, chain := range now.chains {
		if r.goes(r.chains[chain]) {
			c.removeChains = append(c.removeChains, chain)
		}
	}
	for _, rule := range now.rules {
		if r.goes(r.rules[rule.Rule]) && !r.goes(r.chains[rule.Chain]) {
			c.remove = append(c.remove, rule)
		}
	}
	return c
}
