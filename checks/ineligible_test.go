package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// agentUp is an agent that started, and registered, this long ago.
func agentUp(age time.Duration) bend {
	return func(s *scene) {
		s.Live, s.Cluster.Node.StatusUpdatedAt = true, now.Add(-age)
		s.Host.Agents = []node.Agent{{PID: 50, StateDB: s.Layout.StateDB, Started: now.Add(-age)}}
	}
}

// nodeEvents gives the node these events, a second apart, and the last an hour ago.
func nodeEvents(kinds ...node.NodeEventKind) bend {
	return func(s *scene) {
		s.Cluster.Node.Events = nil
		for i, kind := range kinds {
			at := now.Add(-time.Hour - time.Duration(len(kinds)-1-i)*time.Second)
			s.Cluster.Node.Events = append(s.Cluster.Node.Events, node.NodeEvent{Kind: kind, Time: at})
		}
	}
}

func TestNodeIneligible(t *testing.T) {
	const began, ended = node.DrainBegan, node.DrainEnded
	drain := func(change func(*node.Drain)) bend { return func(s *scene) { change(s.Cluster.Node.Drain) } }
	byPerson := drain(func(d *node.Drain) { d.ByShutdown = false })
	going := both(nodeEvents(began), func(s *scene) { s.Cluster.Node.Draining = true })
	olderEventsGone := func(s *scene) { s.Cluster.Node.EventsSince = now.Add(-2 * time.Hour) }
	placedBetween := func(s *scene) { s.server.Created = now.Add(-time.Hour - 1500*time.Millisecond) }
	expect(t, nodeIneligible, both(agentUp(time.Minute), nodeEvents(began, ended), func(s *scene) {
		s.Cluster.Node.Eligible = false
		s.Cluster.Node.Drain = &node.Drain{ByShutdown: true, Started: now.Add(-time.Hour), Updated: now.Add(-time.Hour)}
	}),
		verdict{name: "its own shutdown", want: "error confirm", does: []string{"eligible"}},
		verdict{name: "after the fix", bend: func(s *scene) { s.Cluster.Node.Eligible = true }},
		verdict{name: "older events are gone", bend: olderEventsGone, want: "warning advice"},
		verdict{name: "they are gone, and it was given work since", bend: both(olderEventsGone, placedBetween), want: "error confirm"},
		verdict{name: "it may have begun ineligible", bend: release("2.0.4"), want: "warning advice"},
		verdict{name: "it may have, and was given work", bend: both(release("2.0.4"), placedBetween), want: "error confirm"},
		verdict{name: "the agent is stopped", bend: func(s *scene) { s.Live, s.Host.Agents = false, nil }},
		verdict{name: "the agent is about to exit", bend: both(agentUp(2*time.Hour), drain(func(d *node.Drain) { d.Updated = now }))},
		verdict{name: "a bundle with no drain", bend: both(nodeEvents(), func(s *scene) { s.Cluster.Node.Drain = nil })},
		verdict{name: "a person's drain", bend: byPerson},
		verdict{name: "cancelled and kept ineligible", bend: drain(func(d *node.Drain) { d.Cancelled = true })},
		verdict{name: "marked before", bend: nodeEvents(node.MarkedIneligible, began, ended)},
		verdict{name: "marked after", bend: nodeEvents(began, ended, node.MarkedEligible, node.MarkedIneligible)},
		verdict{name: "marked and unmarked before", bend: nodeEvents(node.MarkedIneligible, node.MarkedEligible, began, ended), want: "error confirm"},
		verdict{name: "drained before", bend: nodeEvents(began, ended, began, ended), want: "warning advice", says: "another drain"},
		verdict{name: "drained before, and given work since", bend: both(nodeEvents(began, ended, began, ended), placedBetween), want: "error confirm"},
		verdict{name: "stopped during a drain", bend: nodeEvents(began, node.DrainChanged, ended), want: "warning advice"},
		verdict{name: "rejected plans", bend: both(byPerson, nodeEvents(node.PlansRejected)), want: "warning advice", says: "rejecting plans"},
		verdict{name: "rejected plans, and then a shutdown", bend: nodeEvents(node.PlansRejected, began, ended), want: "warning advice", says: "rejecting plans"},
		verdict{name: "rejected plans, and then a person's drain", bend: both(byPerson, nodeEvents(node.PlansRejected, began, ended))},
		verdict{name: "its own drain goes on", bend: going, want: "warning advice", says: "still going"},
		verdict{name: "the agent is still stopping", bend: both(going, agentUp(2*time.Hour))},
		verdict{name: "a person's drain goes on", bend: both(going, byPerson)},
		verdict{name: "past its deadline", bend: both(going, byPerson, drain(func(d *node.Drain) { d.Deadline = now.Add(-time.Hour) })), want: "warning advice", says: "should have ended"},
		verdict{name: "nothing left to move", bend: both(going, byPerson, finished), want: "warning advice", says: "should have ended"},
		verdict{name: "the last has just ended", bend: both(going, byPerson, finished, func(s *scene) { s.server.Modified = now })},
	)
}
