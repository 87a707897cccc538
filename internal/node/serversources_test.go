package node

import (
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
)

func asked(c Cluster, allocs ...*boltstate.Alloc) *Node {
	c.Node = &ServerNode{Status: NodeReady}
	n := &Node{Identity: Identity{ID: "node"}, State: &boltstate.State{Allocs: allocs}, Reach: Reach{Address: "rpc://server:4647"}, Cluster: &c}
	n.Link()
	return n
}

func TestWhatWantsATokenIsSkippedAndNamed(t *testing.T) {
	for name, c := range map[string]struct {
		wants WantsToken
		need  Need
	}{
		"node-list": {WantsToken{List: true}, NodeList},
		"services":  {WantsToken{Services: true}, Services},
		"jobs":      {WantsToken{Jobs: true}, Jobs},
	} {
		n := asked(Cluster{WantsToken: c.wants})
		others := (Server | NodeList | Services | Jobs) &^ c.need
		if n.Lacks(c.need) != name || n.Lacks(others) != "" || slices.ContainsFunc(n.Sources(), func(s Source) bool { return s.Status == Unavailable }) {
			t.Errorf("%s: %+v", name, n.Sources())
		}
	}
	n := asked(Cluster{WantsToken: WantsToken{List: true}})
	n.NoStateDB = true
	n.Link()
	if !slices.ContainsFunc(n.Sources(), func(s Source) bool { return s.Name == "node-list" && s.Status == Unavailable }) {
		t.Errorf("with no state.db the list is needed: %+v", n.Sources())
	}
}

func TestRegistrationsKnown(t *testing.T) {
	for name, c := range map[string]struct {
		cluster Cluster
		want    bool
	}{
		"its namespace":     {Cluster{ServiceNamespaces: []string{"shop"}}, true},
		"another namespace": {Cluster{ServiceNamespaces: []string{"default"}}, false},
		"its names":         {Cluster{ServiceAllocs: map[string]bool{"a": true}}, true},
		"another's names":   {Cluster{ServiceAllocs: map[string]bool{"b": true}}, false},
	} {
		if got := asked(c.cluster, &boltstate.Alloc{ID: "a", Usable: true, Namespace: "shop"}).Alloc("a").RegistrationsKnown(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAnUnsettledCloneIsOnlyADoubt(t *testing.T) {
	for other, want := range map[OtherAgent][2]bool{
		OtherAgentAnswers: {true, true}, OtherAgentUnknown: {false, true}, OtherAgentNone: {}, OtherAgentNotAsked: {},
	} {
		n := asked(Cluster{OtherAgent: other, OtherAgentDetail: "why"})
		if got := [2]bool{n.Cloned(), n.MayBeClone()}; got != want || (n.CloneEvidence() == "why") != want[1] {
			t.Errorf("%s: got %v, %q", other, got, n.CloneEvidence())
		}
	}
}
