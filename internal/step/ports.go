package step

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"syscall"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Ports tries connections to the host's own ports.
type Ports interface {
	Accepting([]node.MappedPort) []netip.AddrPort
	Closed([]netip.AddrPort) map[netip.AddrPort]error
}

// portGuard is the last guard of a change to an allocation's network: a TCP port that accepted a connection before
// the change must accept one after it. It connects from this host and sends nothing. UDP ports are not tried.
type portGuard struct {
	env *Env
	// open are the places that accepted one before.
	open []netip.AddrPort
}

func guardPorts(env *Env, ports []node.MappedPort) portGuard {
	return portGuard{env, env.Host.Accepting(ports)}
}

// closed returns those of the ports' places that were open, and no longer are.
func (g portGuard) closed(ports []node.MappedPort) map[netip.AddrPort]error {
	places := slices.DeleteFunc(slices.Clone(g.open), func(place netip.AddrPort) bool {
		return !slices.ContainsFunc(ports, func(p node.MappedPort) bool { return p.Takes(place) })
	})
	if len(places) == 0 {
		return nil
	}
	return g.env.Host.Closed(places)
}

// verify reverts a change that has closed one of the ports, and says so in its error. If the port is refused
// without the change too, its task has stopped listening by itself, and the change is made again.
func (g portGuard) verify(ports []node.MappedPort, revert, again func() error) error {
	closed := g.closed(ports)
	if len(closed) == 0 {
		return nil
	}
	places := slices.SortedFunc(maps.Keys(closed), netip.AddrPort.Compare)
	harm := places[0].String() + " accepted connections before this change and not after it"
	err := revert()
	_, kept := errors.AsType[Kept](err)
	switch {
	case errors.Is(err, errEnded):
		return err
	case kept && allRefused(places, closed):
		return nil
	case err != nil:
		// Whatever the cause, the fix has failed, and was not merely overtaken by the agent.
		return fmt.Errorf("%s, and it could not be reverted: %s", harm, err.Error())
	}
	switch still := g.env.Host.Closed(places); {
	case allRefused(places, still):
		return again()
	case len(still) > 0:
		return errors.New(harm + "; it was reverted, but the port is still closed")
	}
	return errors.New(harm + ", so it was reverted")
}

// allRefused reports whether a connection to each place got as far as a network in which nothing listens there.
func allRefused(places []netip.AddrPort, closed map[netip.AddrPort]error) bool {
	return !slices.ContainsFunc(places, func(place netip.AddrPort) bool { return !errors.Is(closed[place], syscall.ECONNREFUSED) })
}

// verify gives the outcome of a step that has been applied with this result.
func (s Reconnect) verify(ctx context.Context, g portGuard, applied error) error {
	if errors.Is(applied, fsutil.ErrChanged) {
		return applied
	}
	ctx = context.WithoutCancel(ctx)
	again := func() error { return reconnect(ctx, g.env, []Reconnect{s})[0] }
	if applied != nil {
		again = func() error { return nil } // It would only fail again.
	}
	return errors.Join(applied, g.verify(s.ports(), func() error { return s.Revert(ctx, g.env) }, again))
}

// ports are those that the step could close. A task may end after one connection, so none is made without need.
func (s Reconnect) ports() []node.MappedPort {
	if r := s.Network; r.Interface || r.Ports || r.ClearPorts {
		return r.Result.Setup.Ports
	}
	return nil
}

// removeGuarded removes rules, and puts an allocation's back if one of its ports was being served through them.
func removeGuarded(ctx context.Context, env *Env, steps []RemoveRules) []error {
	served := servedPorts(env, steps)
	g := guardPorts(env, slices.Concat(served...))
	errs := removeRules(ctx, env, steps)
	ctx = context.WithoutCancel(ctx)
	for i, s := range steps {
		if errs[i] != nil || len(served[i]) == 0 {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(steps), func(other RemoveRules) bool { return other.Of != s.Of })
		errs[i] = g.verify(served[i], func() (err error) {
			for _, removed := range own {
				err = errors.Join(err, env.Host.RestoreRules(ctx, removed.Rules))
			}
			return err
		}, func() error { return errors.Join(removeRules(ctx, env, own)...) })
	}
	return errs
}

// servedPorts gives each step's ports that lead to an address which is in use and has not gone to
// someone else. The others lead nowhere, or to the wrong allocation, and are not worth a wait.
func servedPorts(env *Env, steps []RemoveRules) [][]node.MappedPort {
	served := make([][]node.MappedPort, len(steps))
	if !slices.ContainsFunc(steps, func(s RemoveRules) bool { return len(s.Rules.Ports) > 0 }) {
		return served
	}
	// The gate has allowed the removal on a full reading. This one goes by what it can see.
	used, _ := env.Host.AddressesInUse()
	reservations, _ := env.Host.Reservations()
	for i, s := range steps {
		for _, p := range s.Rules.Ports {
			ip := p.Target.Addr()
			if _, held := used[ip]; held && !slices.ContainsFunc(reservations, func(r node.Reservation) bool { return r.IP == ip && r.Owner != s.Of }) {
				served[i] = append(served[i], node.MappedPort{Protocol: p.Protocol, HostIP: p.HostIP, HostPort: p.HostPort})
			}
		}
	}
	return served
}
