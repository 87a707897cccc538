package cluster

// This file finds out whether the servers accept the node's secret and its identity token. Most calls
// cannot tell: with no ACLs they take any credential, and from Nomad 2.0.1 some refuse a sound one.

import (
	"context"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

// clientAllocs is the node's list: the index of each of its allocations, by ID.
type clientAllocs struct {
	Allocs map[string]uint64
	Index  uint64
}

// listWithSecret reads the node's list, and so judges the secret of a node that the servers know. Every release
// refuses any secret but the node's own here, with ACLs or without: up to 2.0.0 it compares the SecretID argument,
// and from 2.0.1 the caller. The call is marked as forwarded, so that the server does not send the node's
// log and exec requests here. Should a release ignore the mark, the connection is closed at once.
func (c *Client) listWithSecret(ctx context.Context, nodeID, secret string) (clientAllocs, error) {
	conn := c.conn.Sibling(c.conn.Address())
	defer conn.Close()
	reply, err := call[clientAllocs](ctx, c.overRPC(secret).over(conn), "Node.GetClientAllocs", rpc.Args{NodeID: nodeID, SecretID: secret, Forwarded: true})
	c.options.self.heard(secret, err)
	return reply, err
}

// judgeCredentials asks about each credential of which no earlier call has told.
func (g *gathering) judgeCredentials(ctx context.Context) node.Credentials {
	self := &g.options.self
	own := self.credentials()
	judge := func(credential string, try func() error) (acceptedAt time.Time, refused bool) {
		acceptedAt, refused = self.standing(credential)
		if refused || !acceptedAt.IsZero() || credential == "" || g.Brief || !g.agentsServer {
			return acceptedAt, refused
		}
		return self.heard(credential, try())
	}
	var said node.Credentials
	if g.view.Node != nil {
		acceptedAt, _ := judge(own.Secret, func() error {
			_, err := g.listWithSecret(ctx, g.NodeID, own.Secret)
			return err
		})
		said.SecretAccepted = !acceptedAt.IsZero()
	}
	// Only a node may fetch whole records, and no pool owns this one.
	said.TokenAcceptedAt, said.TokenRefused = judge(own.Token, func() error {
		_, err := allocs[struct{}](ctx, g.overRPC(own.Token), []string{noSuchID})
		return err
	})
	return said
}
