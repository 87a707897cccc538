package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

type wireDrain struct {
	StartedAt, UpdatedAt time.Time
	Status, AccessorID   string
	Meta                 map[string]string
}

// byShutdown goes by the agent's message. Where ACLs are on, the record also shows if a token was used.
func (w *wireDrain) byShutdown() bool {
	token, byToken := strings.CutPrefix(w.AccessorID, "token:")
	return w.Meta["message"] == "shutting down" && (!byToken || token == "acls-disabled" || token == "anonymous")
}

func (w *wireNode) drain() *node.Drain {
	last := w.LastDrain
	if last == nil {
		return nil
	}
	d := &node.Drain{ByShutdown: last.byShutdown(), Cancelled: last.Status == "canceled", Started: last.StartedAt.UTC(), Updated: last.UpdatedAt.UTC()}
	if w.DrainStrategy != nil && !w.DrainStrategy.ForceDeadline.IsZero() {
		d.Deadline = w.DrainStrategy.ForceDeadline.UTC()
	}
	return d
}

var eventKinds = map[string]node.NodeEventKind{
	"Node marked as eligible for scheduling":   node.MarkedEligible,
	"Node marked as ineligible for scheduling": node.MarkedIneligible,
	"Node drain strategy set":                  node.DrainBegan,
	"Node drain strategy updated":              node.DrainChanged,
	"Node drain disabled":                      node.DrainEnded,
	"Node drain complete":                      node.DrainEnded,
}

func (w *wireNode) eligibilityEvents() (events []node.NodeEvent) {
	for _, e := range w.Events {
		kind := eventKinds[e.Message]
		if strings.HasPrefix(e.Message, "Node marked as ineligible for scheduling due to multiple plan rejections") {
			kind = node.PlansRejected
		}
		if kind != "" {
			events = append(events, node.NodeEvent{Kind: kind, Time: e.Timestamp.UTC()})
		}
	}
	return events
}

// keptNodeEvents is how many of a node's events the servers keep.
const keptNodeEvents = 10

func (w *wireNode) eventsSince() time.Time {
	if len(w.Events) < keptNodeEvents || w.Events[0].Message == "Node registered" {
		return time.Time{}
	}
	return w.Events[0].Timestamp.UTC()
}

// MakeEligible lets the node take work again, unless it has been drained or marked since the drain that began then.
func (c *Client) MakeEligible(ctx context.Context, nodeID string, drained time.Time) error {
	w, _, err := c.readNode(ctx, nodeID)
	if err != nil {
		return fromServer(err)
	} else if w == nil {
		return fromServer(errors.New("does not know this node"))
	}
	if now := w.node(); now.Eligible || now.Draining || now.Drain == nil || !now.Drain.Started.Equal(drained) || markedSinceDrain(now.Events) {
		return fmt.Errorf("the node's eligibility or drain: %w", fsutil.ErrChanged)
	}
	// The operator's call goes first, since it leaves an event, and is refused if a drain has just begun.
	if err = c.operator().setEligible(ctx, nodeID, true); !isDenied(err) {
		return fromServer(err)
	}
	// Servers that let a node drain itself also let it end its drain, which can make it eligible.
	for _, r := range c.nodeRPC() {
		if err = send(ctx, r, "Node.UpdateDrain", rpc.Args{NodeID: nodeID, MarkEligible: true}); !isDenied(err) {
			break
		}
	}
	return fromServer(err)
}

func markedSinceDrain(events []node.NodeEvent) bool {
	return len(events) > 0 && slices.Contains([]node.NodeEventKind{node.MarkedIneligible, node.PlansRejected}, events[len(events)-1].Kind)
}

// MakeIneligible keeps new work off the node. With ACLs on, it takes a token.
func (c *Client) MakeIneligible(ctx context.Context, nodeID string) error {
	return fromServer(c.operator().setEligible(ctx, nodeID, false))
}

func (c *rpcRoute) setEligible(ctx context.Context, nodeID string, eligible bool) error {
	args := rpc.Args{NodeID: nodeID, Eligibility: api.NodeSchedulingIneligible}
	if eligible {
		args.Eligibility = api.NodeSchedulingEligible
	}
	return send(ctx, c, "Node.UpdateEligibility", args)
}

func (c *httpRoute) setEligible(ctx context.Context, nodeID string, eligible bool) error {
	return c.write(ctx, "", func(w *api.WriteOptions) error {
		_, err := c.api.Nodes().ToggleEligibility(nodeID, eligible, w)
		return err
	})
}
