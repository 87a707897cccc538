package step

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// ReleaseNetwork removes all that an allocation's network left on the host:
// pause container, namespace, firewall rules, cached result and addresses. It
// stands in for a CNI DEL, which leaves the nat rules once the namespace is gone.
func ReleaseNetwork(net node.Network) List {
	steps := RemoveContainers(net.Containers, false)
	for _, ns := range net.Namespaces {
		steps = append(steps, RemoveNamespace{Namespace: ns})
	}
	for _, group := range net.Rules {
		steps = append(steps, RemoveRules{Rules: group, Of: net.AllocID})
	}
	for _, result := range net.Results {
		steps = append(steps, RemoveResult{Result: result})
	}
	for _, r := range net.Reservations {
		steps = append(steps, Release{Reservation: r})
	}
	return steps
}

// RemoveNamespace removes a vacant network namespace.
type RemoveNamespace struct {
	final
	Namespace node.Namespace `json:"namespace"`
}

var _ = declare[RemoveNamespace]("remove-namespace", agentMayRun)

func (s RemoveNamespace) String() string    { return "remove namespace " + s.Namespace.Path }
func (RemoveNamespace) Phase() Phase        { return phaseNamespaces }
func (s RemoveNamespace) Effects() []Effect { return effect(RemovesNetwork, s.Namespace.AllocID) }

func (s RemoveNamespace) Apply(ctx context.Context, env *Env) error { return applyAlone(ctx, env, s) }

// ApplyAll shares one look for occupants.
func (RemoveNamespace) ApplyAll(ctx context.Context, env *Env, fixes []List) []error {
	return inOneCall(ctx, fixes, func(s RemoveNamespace) node.Namespace { return s.Namespace }, env.Host.RemoveNamespaces)
}

// RemoveRules removes a group of firewall rules.
type RemoveRules struct {
	Rules node.RuleGroup `json:"rules"`
	// Of is the allocation whose network is being released. Accept rules do not name it.
	Of string `json:"of,omitempty"`
}

var _ = declare[RemoveRules]("remove-rules", agentMayRun)

func (s RemoveRules) String() string {
	if s.Rules.Owner == "" && len(s.Rules.Addresses) > 0 {
		return fmt.Sprintf("remove the accept rules for %s", s.Rules.Addresses[0])
	}
	return fmt.Sprintf("remove the firewall rules of %s on network %s", s.Rules.Owner, s.Rules.Network)
}

func (RemoveRules) Phase() Phase        { return phaseRules }
func (s RemoveRules) Effects() []Effect { return effect(RemovesNetwork, cmp.Or(s.Rules.Owner, s.Of)) }

func (s RemoveRules) Apply(ctx context.Context, env *Env) error { return applyAlone(ctx, env, s) }

// ApplyAll changes each firewall table once.
func (RemoveRules) ApplyAll(ctx context.Context, env *Env, fixes []List) []error {
	return inOneCall(ctx, fixes, func(s RemoveRules) RemoveRules { return s },
		func(ctx context.Context, steps []RemoveRules) []error { return removeGuarded(ctx, env, steps) })
}

func removeRules(ctx context.Context, env *Env, steps []RemoveRules) []error {
	if env.Running != nil {
		return removeRulesBeside(ctx, env, steps)
	}
	groups := make([]node.RuleGroup, len(steps))
	for i, s := range steps {
		groups[i] = s.Rules
	}
	return env.Host.RemoveRules(ctx, groups)
}

func (s RemoveRules) Reversal(env *Env) Reversal {
	r := Reversal{Verb: verbRestore, Object: fmt.Sprintf("the firewall rules of %s on network %s", env.name(s.Rules.Owner), s.Rules.Network)}
	if s.Rules.Owner == "" && len(s.Rules.Addresses) > 0 {
		r.Object = fmt.Sprintf("the accept rules for %s", s.Rules.Addresses[0])
	}
	var ports []string
	for _, port := range s.Rules.Ports {
		// The user may be their own allocation, whose network has been set up again.
		if user := env.PortsInUse[int(port.HostPort)]; user != "" {
			r.Refusal = Kept(fmt.Sprintf("allocation %s uses port %d now", text.ShortID(user), port.HostPort))
		}
		ports = append(ports, fmt.Sprint(port.HostPort))
	}
	if len(ports) > 0 {
		r.Cost, r.CostTo = "Rules come back that send a port's traffic to an old address, whoever has the port: %s.", slices.Compact(ports)
	}
	return r
}

func (s RemoveRules) Revert(ctx context.Context, env *Env) error {
	if err := s.Reversal(env).Refusal; err != nil {
		return err
	}
	// After a reboot the chains that they hung from are gone too.
	if err := env.Host.RestoreRules(ctx, s.Rules); err != nil && ctx.Err() == nil {
		return Kept(err.Error())
	}
	return ctx.Err()
}

// RemoveResult removes the CNI library's record of an allocation's network.
type RemoveResult struct {
	Result node.CachedResult `json:"result,omitzero"`
	Saved  fsutil.SavedFile  `json:"saved,omitzero"`
}

var _ = declare[RemoveResult]("remove-result", agentMayRun)

func (s RemoveResult) String() string    { return "remove " + s.Result.Path }
func (RemoveResult) Phase() Phase        { return phaseResults }
func (s RemoveResult) Effects() []Effect { return effect(RemovesNetwork, s.Result.Owner) }
func (s RemoveResult) MayBeMade() bool   { return !surelyExists(s.Saved.Path) }

func (s RemoveResult) Prepare(*Env) (_ Step, err error) {
	s.Saved, err = fsutil.ReadSmall(s.Result.Path)
	return s, err
}

func (s RemoveResult) Apply(ctx context.Context, env *Env) error { return applyAlone(ctx, env, s) }

// ApplyAll syncs the directory once.
func (RemoveResult) ApplyAll(ctx context.Context, env *Env, fixes []List) []error {
	return inOneCall(ctx, fixes, func(s RemoveResult) node.CachedResult { return s.Result },
		func(_ context.Context, results []node.CachedResult) []error { return env.Host.RemoveResults(results) })
}

func (s RemoveResult) Revert(context.Context, *Env) error { return fsutil.RestoreFile(s.Saved) }

func (s RemoveResult) Reversal(*Env) Reversal {
	return restoring(s.Saved, "the cached CNI result "+s.Saved.Path)
}

// Release frees a reserved address.
type Release struct {
	Reservation node.Reservation `json:"reservation,omitzero"`
	Saved       fsutil.SavedFile `json:"saved,omitzero"`
}

var _ = declare[Release]("release-address", agentMayRun)

func (s Release) String() string  { return "release " + s.Reservation.Path() }
func (Release) Phase() Phase      { return phaseRelease }
func (s Release) MayBeMade() bool { return !surelyExists(s.Saved.Path) }

func (s Release) Effects() []Effect {
	switch r := s.Reservation; {
	case r.Owner != "":
		return effect(RemovesNetwork|Releases, r.Owner)
	case r.Network == node.BridgeNetwork:
		return effect(Releases, "")
	}
	return effect(ReleasesShared, "")
}

func (s Release) Prepare(*Env) (_ Step, err error) {
	s.Saved, err = fsutil.ReadSmall(s.Reservation.Path())
	return s, err
}

func (s Release) Apply(ctx context.Context, env *Env) error { return applyAlone(ctx, env, s) }

// ApplyAll locks and syncs each directory once.
func (Release) ApplyAll(ctx context.Context, env *Env, fixes []List) []error {
	return inOneCall(ctx, fixes, func(s Release) node.Reservation { return s.Reservation }, env.Host.ReleaseAll)
}

func (s Release) Revert(ctx context.Context, env *Env) error {
	return env.Host.RestoreReservation(ctx, s.Saved)
}

func (s Release) Reversal(env *Env) Reversal {
	object := fmt.Sprintf("the reservation of %s on network %s", filepath.Base(s.Saved.Path), filepath.Base(filepath.Dir(s.Saved.Path)))
	owner := s.Reservation.Owner
	if owner == "" {
		return restoring(s.Saved, object)
	}
	r := restoring(s.Saved, object+" for "+env.name(owner))
	if env.Running != nil {
		if running, _ := env.Running(); running[owner] {
			r.Cost, r.CostTo = "A stale address comes back, which can fail its allocation at the agent's next start: %s.", []string{env.name(owner)}
		}
	}
	return r
}

// Reserve records an address that is in use.
type Reserve struct {
	Reservation node.Reservation `json:"reservation"`
	// Replaces is a dead allocation's or an empty reservation of the same address, if there is one.
	Replaces *node.Reservation `json:"replaces,omitempty"`
}

var _ = declare[Reserve]("reserve-address", agentMayRun)

func (s Reserve) String() string {
	return "reserve " + s.Reservation.Path() + " for " + s.Reservation.Owner
}

func (Reserve) Phase() Phase      { return phaseReserve }
func (s Reserve) MayBeMade() bool { return mayExist(s.Reservation.Path()) }

func (s Reserve) Effects() []Effect {
	effects := effect(Reserves, s.Reservation.Owner)
	if s.Replaces != nil && s.Replaces.Owner != "" {
		effects = append(effects, effect(RemovesNetwork, s.Replaces.Owner)...)
	}
	return effects
}

func (s Reserve) Apply(ctx context.Context, env *Env) error {
	if s.Replaces != nil {
		return env.Host.HandOver(ctx, s.Reservation, s.Replaces.Owner)
	}
	return env.Host.Reserve(ctx, s.Reservation)
}

// Revert leaves the address reserved for as long as any namespace has it.
func (s Reserve) Revert(ctx context.Context, env *Env) error {
	if err := applyAlone(ctx, env, Release{Reservation: s.Reservation}); err != nil && ctx.Err() == nil {
		return Kept(err.Error())
	}
	return ctx.Err()
}

func (s Reserve) Reversal(env *Env) Reversal {
	held := s.Reservation
	r := Reversal{Verb: verbRelease, Object: fmt.Sprintf("%s on network %s from %s", held.IP, held.Network, env.name(held.Owner))}
	used, _ := env.Host.AddressesInUse()
	if ns, inUse := used[held.IP]; inUse {
		r.Refusal = Kept(fmt.Sprintf("%s is in use in %s", held.IP, ns.Name()))
	}
	return r
}
