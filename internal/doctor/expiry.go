package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// ExpiryInAHurry is how long a hook that is short of time waits for Expire. Being cut off at any point is safe.
const ExpiryInAHurry = 500 * time.Millisecond

// Expire deletes old runs, for as long as ctx lasts. What is left is deleted next time.
// agentStarted is a time by which the agent is known to have started, or zero.
func (d *Doctor) Expire(ctx context.Context, agentStarted time.Time) error {
	done := make(chan error, 1)
	go func() { done <- d.Target().Expire(time.Now(), agentStarted) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return nil
	}
}

// UpSince is a time at which the agent had state.db open and its API up, or zero if that is not so now.
func (d *Doctor) UpSince(ctx context.Context) time.Time {
	if now := time.Now(); d.Cluster != nil && d.Agent.Runs(ctx) && d.Caller(d.Usual).AgentListens(ctx) {
		return now
	}
	return time.Time{}
}

// LastRegistered is when the agent last registered, or zero if the servers do not show that. Their
// clock may be ahead, so it is never later than the time at which this command began to look.
func LastRegistered(n *node.Node, began time.Time) time.Time {
	if n.Distrust() != "" || n.Cluster.Node.Status != node.NodeReady {
		return time.Time{}
	}
	return slices.MinFunc([]time.Time{n.Cluster.Node.StatusUpdatedAt, began}, time.Time.Compare)
}
