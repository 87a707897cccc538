package doctor

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestOnlyARegistrationShowsAStart(t *testing.T) {
	agentStarted := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		status           node.NodeStatus
		registered, want time.Time
	}{
		"ready":                       {node.NodeReady, agentStarted.Add(-time.Hour), agentStarted.Add(-time.Hour)},
		"marked down":                 {"down", agentStarted.Add(-time.Hour), time.Time{}},
		"the servers' clock is ahead": {node.NodeReady, agentStarted.Add(time.Hour), agentStarted},
	} {
		n := &node.Node{Cluster: &node.Cluster{Node: &node.ServerNode{Status: c.status, StatusUpdatedAt: c.registered}}}
		if got := LastRegistered(n, agentStarted); !got.Equal(c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
