package step

import (
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

const otherID = "bbbbbbbb-0000-4000-8000-000000000000"

var (
	ownIP   = netip.MustParseAddr("10.0.0.2")
	newRule = node.Rule{Spec: "-j DNAT"}
)

func reconnection(root string) node.Reconnection {
	return node.Reconnection{Ports: true, Result: node.CachedResult{
		Path: filepath.Join(root, "results/nomad-"+id+"-eth0"), Network: "nomad", Owner: id, Addresses: []netip.Addr{ownIP}, Setup: &node.CNISetup{},
	}}
}

func (s *stage) Reconnect(_ context.Context, list []node.Reconnection) (errs []error) {
	for range list {
		errs = append(errs, s.did("reconnected"))
	}
	return errs
}

func (s *stage) CheckNetworks(_ context.Context, list []node.Reconnection) []error {
	return make([]error, len(list))
}

func (s *stage) SameNetwork(node.CachedResult) error { return nil }

func (s *stage) RulesOf(context.Context, node.CachedResult) ([]node.RuleGroup, error) {
	return []node.RuleGroup{{Owner: id, Rules: []node.Rule{newRule}}}, nil
}

func (s *stage) RemoveRules(_ context.Context, groups []node.RuleGroup) []error {
	for _, g := range groups {
		if slices.Contains(g.Rules, newRule) {
			s.done = slices.DeleteFunc(s.done, func(what string) bool { return what == "reconnected" })
		} else if len(g.Rules) > 0 {
			_ = s.did("rules")
		}
	}
	return make([]error, len(groups))
}

// busyStage is a stage on which an agent works. Each read of ownIP's holder, or
// of whether the allocation runs, takes the next answer, and the last one stays.
type busyStage struct {
	stage
	holders []string
	runs    []bool
	locked  bool
	// unlockedWrites counts changes to the firewall made without host-local's lock.
	unlockedWrites int
	checkFails     error
	// replaced comes from SameNetwork.
	replaced error
}

func next[T any](answers *[]T) T {
	first := (*answers)[0]
	if len(*answers) > 1 {
		*answers = (*answers)[1:]
	}
	return first
}

func (s *busyStage) env(t *testing.T) *Env {
	s.Host = &host.Host{Host: *hosttest.FakeHost(t)}
	t.Cleanup(func() {
		if s.locked || s.unlockedWrites > 0 {
			t.Errorf("still locked: %t; %d writes without the lock", s.locked, s.unlockedWrites)
		}
	})
	return &Env{Host: s, Running: func() (map[string]bool, error) { return map[string]bool{id: next(&s.runs)}, nil }}
}

func (s *busyStage) LockAddresses(context.Context) (func(), error) {
	s.locked = true
	return func() { s.locked = false }, nil
}

func (s *busyStage) Reservations() ([]node.Reservation, error) {
	if owner := next(&s.holders); owner != "" {
		return []node.Reservation{{Network: "nomad", IP: ownIP, Owner: owner}}, nil
	}
	return nil, nil
}

func (s *busyStage) noteWrite() {
	if !s.locked {
		s.unlockedWrites++
	}
}

func (s *busyStage) RemoveRules(ctx context.Context, groups []node.RuleGroup) []error {
	s.noteWrite()
	return s.stage.RemoveRules(ctx, groups)
}

func (s *busyStage) Reconnect(ctx context.Context, list []node.Reconnection) []error {
	s.noteWrite()
	return s.stage.Reconnect(ctx, list)
}

func (s *busyStage) CheckNetworks(_ context.Context, list []node.Reconnection) []error {
	if s.locked {
		return slices.Repeat([]error{errors.New("host-local would wait for ever")}, len(list))
	}
	return slices.Repeat([]error{s.checkFails}, len(list))
}

func (s *busyStage) SameNetwork(node.CachedResult) error { return s.replaced }

func TestUndoLeavesANetworkThatTheAgentHasMadeSince(t *testing.T) {
	machine := &busyStage{holders: []string{id}, runs: []bool{true}, replaced: fsutil.ErrChanged}
	s, env := Reconnect{Network: reconnection("")}, machine.env(t)
	if err := s.Apply(t.Context(), env); err != nil {
		t.Fatal(err)
	}
	if err := s.Revert(t.Context(), env); !errors.Is(err, fsutil.ErrChanged) || len(machine.done) == 0 {
		t.Fatalf("error %v, done %q", err, machine.done)
	}
}

func TestReconnectProvesItsGroundBeforeAndAfter(t *testing.T) {
	failedCheck := errors.New("CHECK fails")
	for name, c := range map[string]struct {
		machine busyStage
		want    error
		stays   bool
	}{
		"nothing has changed":      {busyStage{holders: []string{id}, runs: []bool{true}}, nil, true},
		"it has ended":             {busyStage{holders: []string{id}, runs: []bool{false}}, fsutil.ErrChanged, false},
		"it ends meanwhile":        {busyStage{holders: []string{id}, runs: []bool{true, false}}, fsutil.ErrChanged, false},
		"its address is free":      {busyStage{holders: []string{""}, runs: []bool{true}}, fsutil.ErrChanged, false},
		"its address is another's": {busyStage{holders: []string{otherID}, runs: []bool{true}}, fsutil.ErrChanged, false},
		"CHECK fails":              {busyStage{holders: []string{id}, runs: []bool{true}, checkFails: failedCheck}, failedCheck, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := Reconnect{Network: reconnection("")}
			s.Network.Result.Setup.HostLocal = true
			err := s.Apply(t.Context(), c.machine.env(t))
			if stays := len(c.machine.done) > 0; !errors.Is(err, c.want) || stays != c.stays {
				t.Fatalf("error %v, and the new rules stay: %t", err, stays)
			}
		})
	}
}

func TestAcceptRulesStayForTheNextHolderOfTheirAddress(t *testing.T) {
	for name, c := range map[string]struct {
		holders []string
		removed bool
	}{
		"free":                        {[]string{""}, true},
		"still the dead allocation's": {[]string{id}, true},
		"given out since the plan":    {[]string{otherID}, false},
		"given out in a new network":  {[]string{"", otherID}, false},
	} {
		t.Run(name, func(t *testing.T) {
			machine := &busyStage{holders: c.holders}
			s := RemoveRules{Of: id, Rules: node.RuleGroup{Addresses: []netip.Addr{ownIP}, Rules: []node.Rule{{Spec: "-j ACCEPT"}}}}
			if err := s.Apply(t.Context(), machine.env(t)); err != nil || len(machine.done) > 0 != c.removed {
				t.Fatalf("error %v, done %q", err, machine.done)
			}
		})
	}
}

func TestRecheckFollowsTheAgent(t *testing.T) {
	address := node.Reservation{Network: "nomad", IP: ownIP, Owner: id}
	steps := List{Release{Reservation: address}, RemoveContainer{Container: node.Container{AllocID: id}}, Reserve{Reservation: address}, Deregister{AllocID: id}}
	for runs, want := range map[bool][]bool{true: {true, true, false, false}, false: {false, false, true, false}} {
		machine := &busyStage{runs: []bool{runs}}
		for i, err := range Recheck(machine.env(t), steps) {
			if errors.Is(err, fsutil.ErrChanged) != want[i] {
				t.Errorf("runs %t: %s: %v", runs, steps[i], err)
			}
		}
	}
}
