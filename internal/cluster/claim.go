package cluster

// A heartbeat makes the caller the node's connection, to which the servers send log
// and exec requests. So one is sent only under the lock, only when no other agent
// answers for the ID, and on a connection of its own that is closed at once.
// The node's list is used on the same terms, since a clone must not act on it.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Reasons for which no heartbeat is sent, and asking again will not help.
var (
	// ErrNotReady is final: a heartbeat would mark a down node ready, and cost a
	// disconnected one its time to reconnect.
	ErrNotReady = errors.New("the servers do not have the node as ready")
	// ErrCannotSpeak means that there is no RPC connection to one of the agent's
	// servers, no credential that they accept, or no lock.
	ErrCannotSpeak = errors.New("statedoctor cannot speak as the node")
)

// ErrOtherAgent means that another agent answers for the node's ID, or may.
var ErrOtherAgent = errors.New("another agent may be using this node's ID")

// Beat is the servers' reply to a heartbeat.
type Beat struct {
	// TTL is how long the servers wait for the next one, before their grace.
	TTL time.Duration
	// Token is a new identity token, if one came. It is a secret, and must be
	// stored: the servers may now discard the key that signed the old one.
	Token string
}

// mayClaim reports whether the lock and the credentials allow the calls in this file.
func (c *Client) mayClaim() bool {
	return c.options.Locked && len(c.nodeRPC()) > 0 && !c.options.SecretRefused()
}

// Heartbeat tells the servers that the node, which they have as ready, still is.
func (c *Client) Heartbeat(ctx context.Context) (Beat, error) {
	self := &c.options.self
	self.claiming.Lock()
	defer self.claiming.Unlock()
	nodeID, stopped := self.credentials().NodeID, false
	self.update(func(s *speaker) { stopped = s.notReady })
	if stopped {
		return Beat{}, ErrNotReady
	}
	if !c.mayClaim() {
		return Beat{}, ErrCannotSpeak
	}
	if v := c.otherAgent(ctx, nodeID); v.other != node.OtherAgentNone {
		c.learnt.claim.forget()
		return Beat{}, fmt.Errorf("%w: %s", ErrOtherAgent, v.detail)
	}
	conn := c.conn.Sibling(c.conn.Address())
	defer conn.Close()
	beat, err := asNode(c, func(r *rpcRoute) (Beat, error) { return heartbeat(ctx, r.over(conn), nodeID) })
	c.forgetElections(ctx)
	switch {
	case errors.Is(err, ErrNotReady):
		self.update(func(s *speaker) { s.notReady = true })
		return Beat{}, err
	case isDenied(err):
		return Beat{}, fmt.Errorf("%w: the servers refuse its credentials", ErrCannotSpeak)
	case err == nil && beat.Token != "":
		self.update(func(s *speaker) { s.issued = beat.Token })
	}
	return beat, fromServer(err)
}

func checkReady(ctx context.Context, r *rpcRoute, nodeID string) error {
	switch w, err := r.node(ctx, nodeID); {
	case err != nil:
		return err
	case w == nil || w.ID != nodeID:
		return fmt.Errorf("%w: they do not know it", ErrNotReady)
	case w.Status != node.NodeReady:
		return fmt.Errorf("%w: it is %.20q", ErrNotReady, w.Status)
	}
	return nil
}

func heartbeat(ctx context.Context, r *rpcRoute, nodeID string) (Beat, error) {
	if err := checkReady(ctx, r, nodeID); err != nil {
		return Beat{}, err
	}
	reply, err := call[struct {
		HeartbeatTTL   time.Duration
		SignedIdentity string
	}](ctx, r, "Node.UpdateStatus", rpc.Args{NodeID: nodeID, Status: string(node.NodeReady)})
	return Beat{TTL: reply.HeartbeatTTL, Token: reply.SignedIdentity}, err
}

// claim is the node's list, as it was read while no other agent answered for the ID.
type claim struct {
	ids   []string
	index uint64
}

// claimList asks whether another agent answers for the ID and, if none does and
// the lock is held, reads the IDs of all the node's allocations. No ACL filters them.
func (g *gathering) claimList(ctx context.Context) (ids []string, listed bool, err error) {
	if last, ok := g.learnt.claim.within(g.MaxAge); ok && g.mayClaim() {
		g.view.OtherAgent = node.OtherAgentNone
		g.sawIndex(last.index)
		return last.ids, true, nil
	}
	g.learnt.claim.forget()
	self := &g.options.self
	self.claiming.Lock()
	defer self.claiming.Unlock()
	v := g.otherAgent(ctx, g.NodeID)
	g.view.OtherAgent, g.view.OtherAgentDetail = v.other, v.detail
	own := self.credentials()
	if v.other != node.OtherAgentNone || own.Secret == "" || !g.mayClaim() {
		return nil, false, nil
	}
	reply, err := g.listWithSecret(ctx, g.NodeID, own.Secret)
	if isDenied(err) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	g.sawIndex(reply.Index)
	ids = slices.Sorted(maps.Keys(reply.Allocs))
	g.learnt.claim.keep(claim{ids, reply.Index})
	return ids, true, nil
}
