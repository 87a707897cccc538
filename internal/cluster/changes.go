package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// This file has the requests by which a fix changes the cluster.

// DeleteService removes a registration. One that is already gone is no error.
func (c *Client) DeleteService(ctx context.Context, s node.Registration) error {
	err := do(c.routes(), func(r route) error { return r.deleteService(ctx, s.Namespace, s.Name, s.ID) })
	// From Nomad 2.0.1, a node is denied the deletion of one that is not there.
	if says(err, "service registration not found") || isDenied(err) && c.isUnlisted(ctx, s) {
		return nil
	}
	return fromServer(err)
}

// isUnlisted reports whether the servers show the node's registrations of that name, and this one is not among them.
func (c *Client) isUnlisted(ctx context.Context, s node.Registration) bool {
	nodeID := c.options.self.credentials().NodeID
	listed, err := registrations(ctx, c.routes(), s.Namespace, s.Name, nodeID)
	return nodeID != "" && err == nil && !slices.ContainsFunc(listed, func(w wireRegistration) bool { return w.ID == s.ID })
}

// EvaluateJob has the scheduler look at a job. With force, failed allocations
// of all its groups are replaced at once, whatever their delay and attempts.
// With ACLs on, it takes a token.
func (c *Client) EvaluateJob(ctx context.Context, namespace, id string, force bool) error {
	return fromServer(c.operator().evaluateJob(ctx, namespace, id, force))
}

// CollectGarbage has the servers forget, at once and for the whole region,
// everything that has ended. It takes a management token.
func (c *Client) CollectGarbage(ctx context.Context) error {
	return fromServer(c.operator().collectGarbage(ctx))
}

// AwaitRetired waits until the servers have stopped or forgotten an allocation.
func (c *Client) AwaitRetired(ctx context.Context, allocID string) error {
	routes := c.routes()
	for giveUp := time.Now().Add(2 * c.options.RequestTimeout); time.Now().Before(giveUp); time.Sleep(200 * time.Millisecond) {
		reply, err := ask(routes, func(r route) (allocReply, error) { return r.alloc(ctx, allocID) })
		if err != nil || reply.Alloc == nil || reply.Alloc.DesiredStatus != node.DesiredRun {
			return fromServer(err)
		}
	}
	return errors.New("the servers took the request, but still count the allocation")
}
