package node

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
)

func TestAdviceAsksForNoFlagThatWasGiven(t *testing.T) {
	helpWith := func(given Given) (all string) {
		n := &Node{Identity: Identity{ID: "node"}, State: &boltstate.State{}, Given: given, Copied: "it is a copy"}
		n.Link()
		for _, s := range n.Sources() {
			all += s.Help + "\n"
		}
		return all + n.TokenHelp("node read")
	}
	for flag, given := range map[string]Given{
		"--address": {Address: true}, "--token-file": {Token: true}, "--consul-address": {ConsulAddress: true},
		"--config": {Config: true, ConfigPaths: []string{"/opt/nomad"}},
	} {
		if help := helpWith(given); strings.Contains(help, flag) || !strings.Contains(helpWith(Given{}), flag) {
			t.Errorf("%s:\n%s", flag, help)
		}
	}
}

func TestSuggestedCommandsReachTheSameNode(t *testing.T) {
	n := &Node{Layout: Layout{DataDir: "/srv/my nomad"}, Given: Given{ConfigPaths: []string{"/opt/a.hcl"}}}
	if got := n.Command("prestart"); got != "statedoctor prestart '/srv/my nomad' --config=/opt/a.hcl" {
		t.Error(got)
	}
}
