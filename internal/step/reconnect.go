package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Plugins is the part of the machine that the CNI plugins share with the agent.
type Plugins interface {
	Ports
	AddressesInUse() (map[netip.Addr]node.Namespace, error)
	// LockAddresses keeps the plugins from giving out or releasing an address until unlock is called.
	LockAddresses(context.Context) (unlock func(), err error)
	Reservations() ([]node.Reservation, error)
	HandOver(ctx context.Context, r node.Reservation, former string) error
	// Reconnect and RemoveInterface need that lock, and CheckNetworks needs it free.
	Reconnect(context.Context, []node.Reconnection) []error
	RemoveInterface(ctx context.Context, r node.Reconnection, earlier fsutil.SavedFile) error
	CheckNetworks(context.Context, []node.Reconnection) []error
	SameNetwork(node.CachedResult) error
	RulesOf(context.Context, node.CachedResult) ([]node.RuleGroup, error)
}

// Reconnect puts a live allocation's firewall rules back, or its interface too, with the addresses that it had.
//
// After a restart of Docker, the agent remembers the old namespace until it is restarted too. If the job is stopped
// before that, Nomad leaves the masquerade rules behind, with this step or without. cni.stale-rules finds them.
type Reconnect struct {
	Network node.Reconnection `json:"network"`
	// Interrupts says that the interface is replaced while it works.
	Interrupts bool `json:"interrupts,omitempty"`
	// Saved is the cached result as it was, if the step replaces it.
	Saved fsutil.SavedFile `json:"saved,omitzero"`
}

var _ = declare[Reconnect]("reconnect-network", agentMayRun)

func (s Reconnect) String() string {
	r := s.Network.Result
	if s.Network.Interface {
		return fmt.Sprintf("connect %s to network %s again, as %s", r.Owner, r.Network, r.Addresses[0])
	}
	return fmt.Sprintf("write the firewall rules of %s on network %s again", r.Owner, r.Network)
}

func (Reconnect) Phase() Phase { return phaseReconnect }

func (s Reconnect) Effects() []Effect {
	if s.Interrupts {
		return effect(Reconnects|InterruptsNetwork, s.Network.Result.Owner)
	}
	return effect(Reconnects, s.Network.Result.Owner)
}

func (s Reconnect) Prepare(*Env) (_ Step, err error) {
	if s.Network.Interface {
		s.Saved, err = fsutil.ReadSmall(s.Network.Result.Path)
	}
	return s, err
}

func (s Reconnect) Apply(ctx context.Context, env *Env) error { return applyAlone(ctx, env, s) }

// lockedTogether is how many allocations are reconnected under one hold of the
// lock. An allocation that is starting or stopping waits for that long.
const lockedTogether = 8

// ApplyAll works on several allocations side by side, and checks them once all are back.
func (Reconnect) ApplyAll(ctx context.Context, env *Env, fixes []List) []error {
	return inOneCall(ctx, fixes, func(s Reconnect) Reconnect { return s }, func(ctx context.Context, steps []Reconnect) (errs []error) {
		var ports []node.MappedPort
		for _, s := range steps {
			ports = append(ports, s.ports()...)
		}
		guard := guardPorts(env, ports)
		for some := range slices.Chunk(steps, lockedTogether) {
			for i, err := range reconnect(ctx, env, some) {
				errs = append(errs, some[i].verify(ctx, guard, err))
			}
		}
		forUnfailed(ctx, steps, errs, env.Host.CheckNetworks)
		return errs
	})
}

// forUnfailed calls do for the steps that have no error yet, and notes its errors.
func forUnfailed(ctx context.Context, steps []Reconnect, errs []error, do func(context.Context, []node.Reconnection) []error) {
	var places []int
	var networks []node.Reconnection
	for i, s := range steps {
		if errs[i] == nil {
			places, networks = append(places, i), append(networks, s.Network)
		}
	}
	for i, err := range do(ctx, networks) {
		errs[places[i]] = err
	}
}

func reconnect(ctx context.Context, env *Env, steps []Reconnect) []error {
	unlock, err := env.Host.LockAddresses(ctx)
	if err != nil {
		return slices.Repeat([]error{err}, len(steps))
	}
	defer unlock()
	errs := checkStillOwned(env, steps)
	refused := slices.Clone(errs)
	forUnfailed(ctx, steps, errs, env.Host.Reconnect)
	// The agent takes a network down once the last task has ended. If that began meanwhile,
	// it may have passed the rules that were just written, and they would outlive the allocation.
	for i, err := range checkStillOwned(env, steps) {
		if refused[i] == nil && errors.Is(err, fsutil.ErrChanged) {
			errs[i] = errors.Join(err, steps[i].removeRulesBut(context.WithoutCancel(ctx), env, steps[i].Network.Had))
		}
	}
	return errs
}

// checkStillOwned proves that each allocation still runs and holds its addresses. It needs the lock on them.
func checkStillOwned(env *Env, steps []Reconnect) []error {
	reservations, err := env.Host.Reservations()
	var running map[string]bool
	if err == nil && env.Running != nil {
		running, err = env.Running()
	}
	errs := make([]error, len(steps))
	for i, s := range steps {
		r := s.Network.Result
		if errs[i] = err; err == nil && env.Running != nil && !running[r.Owner] {
			errs[i] = errEnded
		}
		for _, ip := range r.Addresses {
			owns := func(held node.Reservation) bool {
				return held.Network == r.Network && held.IP == ip && held.Owner == r.Owner
			}
			if errs[i] == nil && r.Setup.HostLocal && !slices.ContainsFunc(reservations, owns) {
				errs[i] = fmt.Errorf("%s is not reserved for it: %w", ip, fsutil.ErrChanged)
			}
		}
	}
	return errs
}

var errEnded = fmt.Errorf("the allocation has ended: %w", fsutil.ErrChanged)

const errInterfaceGone = Kept("the interface that it replaced cannot be put back")

func (s Reconnect) Reversal(env *Env) Reversal {
	owner, network := env.name(s.Network.Result.Owner), s.Network.Result.Network
	r := Reversal{
		Verb: verbRemove, Object: fmt.Sprintf("the firewall rules that the run wrote for %s on network %s", owner, network),
		Cost: "A running allocation loses its traffic: %s.", CostTo: []string{owner},
	}
	if s.Network.Interface {
		r.Verb, r.Object = verbDisconnect, owner+" from network "+network
	}
	if s.Interrupts {
		r.Refusal = errInterfaceGone
	} else if err := cmp.Or(checkStillOwned(env, []Reconnect{s})[0], env.Host.SameNetwork(s.Network.Result)); errors.Is(err, fsutil.ErrChanged) {
		r.Refusal = err
	}
	return r
}

// Revert leaves the chains and rules that all allocations share.
func (s Reconnect) Revert(ctx context.Context, env *Env) error {
	if s.Interrupts {
		return errInterfaceGone
	}
	unlock, err := env.Host.LockAddresses(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := checkStillOwned(env, []Reconnect{s})[0]; err != nil {
		return err
	}
	if err := env.Host.SameNetwork(s.Network.Result); err != nil {
		return err
	}
	if s.Network.Interface {
		if err := env.Host.RemoveInterface(ctx, s.Network, s.Saved); err != nil {
			return err
		}
	}
	keep := s.Network.Had
	if s.Network.ClearPorts {
		// A rule that is put back goes last, and the first of a port's rules gets its traffic. So all are written again, in their order.
		keep = slices.DeleteFunc(slices.Clone(keep), func(g node.RuleGroup) bool { return g.Owner != "" })
	}
	if err := s.removeRulesBut(ctx, env, keep); err != nil || !s.Network.Interface && !s.Network.ClearPorts {
		return err
	}
	for _, group := range s.Network.Had {
		err = cmp.Or(err, env.Host.RestoreRules(ctx, group))
	}
	return err
}

// removeRulesBut removes the allocation's chains and rules, apart from those to keep.
func (s Reconnect) removeRulesBut(ctx context.Context, env *Env, keep []node.RuleGroup) error {
	groups, err := env.Host.RulesOf(ctx, s.Network.Result)
	if err != nil {
		return err
	}
	for i := range groups {
		g := &groups[i]
		for _, had := range keep {
			g.Chains = slices.DeleteFunc(g.Chains, func(c node.Chain) bool { return slices.Contains(had.Chains, c) })
			g.Rules = slices.DeleteFunc(g.Rules, func(r node.Rule) bool { return slices.Contains(had.Rules, r) })
		}
	}
	return errors.Join(env.Host.RemoveRules(ctx, groups)...)
}
