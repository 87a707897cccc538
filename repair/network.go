package repair

import (
	"context"
	"fmt"

	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
)

// ReleaseNetwork removes all that an allocation's network left on the host:
// pause container, namespace, firewall rules, cached result and addresses. It
// stands in for a CNI DEL, which leaves the nat rules once the namespace is gone.
func ReleaseNetwork(net evidence.Network) Steps {
	steps := RemoveContainers(net.Containers)
	for _, ns := range net.Namespaces {
		steps = append(steps, removeNamespace{ns})
	}
	for _, group := range net.Rules {
		steps = append(steps, removeRules{group})
	}
	for _, result := range net.Results {
		steps = append(steps, removeResult{result})
	}
	for _, r := range net.Reservations {
		steps = append(steps, release{r})
	}
	return steps
}

// Release frees one address that belongs to no allocation.
func Release(r host.Reservation) Steps { return Steps{release{r}} }

// Reserve records an address that is in use.
func Reserve(r host.Reservation) Steps { return Steps{reserve{r}} }

type removeNamespace struct{ host.Namespace }

func (s removeNamespace) String() string { return "remove namespace " + s.Path }
func (removeNamespace) phase() phase     { return phaseNamespaces }

func (removeNamespace) prepare(*Run) (change, error) { return change{Kind: kindFinal}, nil }

func (s removeNamespace) apply(_ context.Context, r *Run, _ change) error {
	return r.Host.RemoveNamespace(s.Namespace)
}

type removeRules struct{ host.RuleGroup }

func (s removeRules) String() string {
	if s.Owner == "" {
		return fmt.Sprintf("remove the accept rules for %s", s.Addresses[0])
	}
	return fmt.Sprintf("remove the firewall rules of %s on network %s", s.Owner, s.Network)
}

func (removeRules) phase() phase { return phaseRules }

func (s removeRules) prepare(*Run) (change, error) {
	return change{Kind: kindRules, Rules: &s.RuleGroup}, nil
}

func (s removeRules) apply(ctx context.Context, r *Run, _ change) error {
	return r.Host.RemoveRules(ctx, s.RuleGroup)
}

type removeResult struct{ host.CachedResult }

func (s removeResult) String() string { return "remove " + s.Path }
func (removeResult) phase() phase     { return phaseResults }

func (s removeResult) prepare(*Run) (change, error) {
	saved, err := host.SaveFile(s.Path)
	return change{Kind: kindFile, File: &saved}, err
}

func (s removeResult) apply(_ context.Context, r *Run, _ change) error {
	return r.Host.RemoveResult(s.CachedResult)
}

type release struct{ host.Reservation }

func (s release) String() string { return "release " + s.Path() }
func (release) phase() phase     { return phaseRelease }

func (s release) prepare(*Run) (change, error) {
	saved, err := host.SaveFile(s.Path())
	return change{Kind: kindReleased, File: &saved}, err
}

func (s release) apply(ctx context.Context, r *Run, _ change) error {
	return r.Host.Release(ctx, s.Reservation)
}

type reserve struct{ host.Reservation }

func (s reserve) String() string { return "reserve " + s.Path() + " for " + s.Owner }
func (reserve) phase() phase     { return phaseReserve }

func (s reserve) prepare(*Run) (change, error) {
	return change{Kind: kindReserved, Reservation: &s.Reservation}, nil
}

func (s reserve) apply(ctx context.Context, r *Run, _ change) error {
	return r.Host.Reserve(ctx, s.Reservation)
}
