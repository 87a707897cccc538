package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Recheck gives, for each step, an error if a running agent has since started or ended its allocation, so that it must not be applied.
func Recheck(env *Env, steps List) []error {
	errs := make([]error, len(steps))
	if env.Running == nil {
		return errs
	}
	var running map[string]bool
	for i, s := range steps {
		owner, mustRun := networkOwner(s)
		if owner == "" {
			continue
		}
		if running == nil {
			var err error
			if running, err = env.Running(); err != nil {
				return slices.Repeat([]error{err}, len(steps))
			}
		}
		switch runs, known := running[owner]; {
		case mustRun && known && !runs:
			errs[i] = errEnded
		case !mustRun && runs:
			errs[i] = fmt.Errorf("the agent runs the allocation now: %w", fsutil.ErrChanged)
		}
	}
	return errs
}

// networkOwner names the allocation whose network a step takes from, or else whose address it reserves.
func networkOwner(s Step) (allocID string, reserves bool) {
	if reserve, ok := s.(Reserve); ok {
		return reserve.Reservation.Owner, true
	}
	for _, e := range s.Effects() {
		if e.Act&(RemovesNetwork|RemovesContainer) != 0 {
			return e.AllocID, false
		}
	}
	return "", false
}

// removeRulesBeside removes rules while the agent may be starting allocations.
//
// Accept rules name only an address. If the firewall plugin finds them when that address is given out again, it writes
// no new ones. So they are removed under host-local's lock, and stay if the address has a new owner.
func removeRulesBeside(ctx context.Context, env *Env, steps []RemoveRules) []error {
	fail := func(err error) []error { return slices.Repeat([]error{err}, len(steps)) }
	unlock, err := env.Host.LockAddresses(ctx)
	if err != nil {
		return fail(err)
	}
	defer unlock()
	before, err := env.Host.Reservations()
	if err != nil {
		return fail(err)
	}
	groups := make([]node.RuleGroup, len(steps))
	for i, s := range steps {
		if !s.areForAnother(before) {
			groups[i] = s.Rules
		}
	}
	errs := env.Host.RemoveRules(ctx, groups)
	// A network's first allocation makes its directory, so there was no lock to hold it back.
	after, err := env.Host.Reservations()
	for i, s := range steps {
		if errs[i] == nil && s.Rules.Owner == "" && len(groups[i].Rules) > 0 && (err != nil || s.areForAnother(after)) {
			errs[i] = env.Host.RestoreRules(context.WithoutCancel(ctx), s.Rules)
		}
	}
	return errs
}

// areForAnother reports whether these are accept rules for an address that someone else has reserved.
func (s RemoveRules) areForAnother(reservations []node.Reservation) bool {
	return s.Rules.Owner == "" && slices.ContainsFunc(reservations, func(r node.Reservation) bool {
		return slices.Contains(s.Rules.Addresses, r.IP) && (r.Owner == "" || r.Owner != s.Of)
	})
}
