package poststart

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestWatchLastsUntilADeadAllocationsNetworkCanBeJudged(t *testing.T) {
	const lost = "1 did not survive"
	hasRules := func(v *view) { v.Host.RuleGroups = []node.RuleGroup{{Network: node.BridgeNetwork, Owner: watchedID}} }
	fails := endsAs(node.DesiredRun, node.Failed)
	playAll(t, twists(),
		plot{name: "the agent leaves its rules", change: twists(fails, hasRules), says: []string{lost}, from: 10, to: 15},
		plot{name: "the agent removes them", change: twists(fails, between(0, 3, hasRules)), says: []string{lost}, from: 3, to: 5},
		plot{name: "it runs on", change: hasRules, says: []string{allWell}, from: 1, to: 1},
	)
}
