package step

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

var webPlace = netip.MustParseAddrPort("192.0.2.11:8080")

// servingStage has a port whose answer to a connection depends on whether a step's change is in place.
type servingStage struct {
	busyStage
	before, changed, reverted error
}

func (s *servingStage) Accepting(ports []node.MappedPort) []netip.AddrPort {
	if len(ports) == 0 || s.before != nil {
		return nil
	}
	return []netip.AddrPort{webPlace}
}

func (s *servingStage) Closed([]netip.AddrPort) map[netip.AddrPort]error {
	err := s.reverted
	if len(s.done) > 0 {
		err = s.changed
	}
	if err == nil {
		return nil
	}
	return map[netip.AddrPort]error{webPlace: err}
}

func (s *servingStage) AddressesInUse() (map[netip.Addr]node.Namespace, error) {
	return map[netip.Addr]node.Namespace{ownIP: {}}, nil
}

func TestAChangeThatClosesAPortIsReverted(t *testing.T) {
	reconnect := Reconnect{Network: reconnection("")}
	reconnect.Network.Result.Setup.Ports = []node.MappedPort{{Protocol: "tcp", HostPort: 8080}}
	remove := RemoveRules{Of: id, Rules: node.RuleGroup{
		Owner: id, Rules: []node.Rule{{Spec: "-j CNI-DN"}},
		Ports: []node.PortForward{{Protocol: "tcp", HostPort: 8080, Target: netip.AddrPortFrom(ownIP, 80)}},
	}}
	refused, silent := error(syscall.ECONNREFUSED), os.ErrDeadlineExceeded
	for name, c := range map[string]struct {
		before, changed, reverted error
		// fails is a part of the error. Without one, the change must stay.
		fails string
	}{
		"it stays open":                  {},
		"it was closed before":           {before: refused, changed: refused},
		"the change closes it":           {changed: refused, fails: "so it was reverted"},
		"the change makes it hang":       {changed: silent, fails: "so it was reverted"},
		"its task has stopped meanwhile": {changed: refused, reverted: refused},
		"the revert does not help":       {changed: silent, reverted: silent, fails: "still closed"},
	} {
		for _, s := range []Step{reconnect, remove} {
			t.Run(kindOf(s).name+"/"+name, func(t *testing.T) {
				machine := &servingStage{busyStage{holders: []string{id}, runs: []bool{true}}, c.before, c.changed, c.reverted}
				env := machine.env(t)
				env.Host = machine
				err := s.Apply(t.Context(), env)
				if stays := len(machine.done) > 0; stays != (c.fails == "") || stays != (err == nil) {
					t.Fatalf("error %v, and the change stays: %t", err, stays)
				}
				if err != nil && (!strings.Contains(err.Error(), c.fails) || errors.Is(err, fsutil.ErrChanged)) {
					t.Fatalf("want a failure with %q, got %v", c.fails, err)
				}
			})
		}
	}

	t.Run("a dead rule that leads to the next holder of its address", func(t *testing.T) {
		machine := &servingStage{busyStage: busyStage{holders: []string{otherID}}, changed: refused}
		env := machine.env(t)
		env.Host = machine
		if err := remove.Apply(t.Context(), env); err != nil || len(machine.done) == 0 {
			t.Fatalf("error %v, done %q", err, machine.done)
		}
	})
}
