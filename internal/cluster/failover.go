package cluster

// A new leader gives every node five minutes for its first heartbeat, and any heartbeat replaces that
// with 20 to 30 s. No reply says how long a node has left, so this file works it out from elections
// that were seen under the lock, when the node's agent cannot have sent a heartbeat since.

import (
	"cmp"
	"context"
	"errors"
	"time"
)

const (
	defaultFailoverTTL = 5 * time.Minute
	// optionalTimeout bounds a question whose answer can be done without.
	optionalTimeout = time.Second
)

// elections is what has been seen of the leader since the node's last heartbeat.
type elections struct {
	// leader was the leader at seenAt.
	leader string
	seenAt time.Time
	// serversOut is how many servers were out at outAt, if one of them said that it had no leader.
	serversOut int
	outAt      time.Time
	// electedAfter is a time after which the leader is known to have been elected.
	electedAfter time.Time
	// failoverTTL is zero until it has been asked for.
	failoverTTL time.Duration
}

func (e *elections) sawLeader(leader string, askedAt time.Time) {
	if e.leader != "" && e.leader != leader {
		e.electedAfter = e.seenAt
	}
	e.leader, e.seenAt = leader, askedAt
}

// noteElections remembers what a search showed. Refusals alone do not count, since a firewall gives those too.
func (s *search) noteElections(outage bool) {
	if !s.Locked {
		return
	}
	out, leaderless := map[string]bool{}, false
	for _, p := range s.paths {
		if p.isRPC() && s.isOut(p) {
			out[p.address], leaderless = true, leaderless || errors.Is(p.err, errNoLeader)
		}
	}
	s.self.update(func(self *speaker) {
		if p := s.best((*path).isRPC); p != nil {
			self.sawLeader(p.leader, p.began)
		} else if outage && leaderless {
			self.serversOut, self.outAt = len(out), s.paths[0].began
		}
	})
}

// LeaderInDoubt reports whether the server no longer names the leader that was last seen. An election
// is over in seconds, so a caller that sends heartbeats asks between them, and calls Connect if it is so.
func (c *Client) LeaderInDoubt(ctx context.Context) (doubt bool) {
	if !c.mayClaim() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	leader, _ := c.overRPC("").leader(ctx, true) // a server that fails names none
	c.options.self.update(func(s *speaker) { doubt = ctx.Err() == nil && leader != s.leader })
	return doubt
}

// FailoverLeft returns how much is surely left of the time that a new leader gave the node. It is zero if that is unknown.
// An election counts as seen if another server leads, or if too few servers for a quorum had no leader.
// No reply tells of one from before the command began.
func (c *Client) FailoverLeft(ctx context.Context) time.Duration {
	if !c.mayClaim() {
		return 0
	}
	var e elections
	self, route, askedAt := &c.options.self, c.overRPC(""), time.Now()
	leader, err := route.leader(ctx, false)
	if err != nil || leader == "" {
		return 0
	}
	self.update(func(s *speaker) { s.sawLeader(leader, askedAt); e = s.elections })
	// A server may have been without a leader only because it was cut off, unless too few were left for a quorum.
	if e.outAt.After(e.electedAfter) {
		if peers, err := route.raftPeers(ctx); err == nil && 2*e.serversOut >= len(peers) {
			e.electedAfter = e.outAt
		}
	}
	if e.electedAfter.IsZero() {
		return 0
	}
	// A node that was given up before the election has no time to keep.
	if _, err := asNode(c, func(r *rpcRoute) (bool, error) { return true, checkReady(ctx, r, self.credentials().NodeID) }); err != nil {
		return 0
	}
	if e.failoverTTL == 0 {
		moment, cancel := context.WithTimeout(ctx, optionalTimeout)
		defer cancel()
		server, _ := c.serverSettings(moment) // with ACLs and no token, the default is all there is
		e.failoverTTL = cmp.Or(server.FailoverHeartbeatTTL, defaultFailoverTTL)
	}
	self.update(func(s *speaker) { s.electedAfter, s.failoverTTL = e.electedAfter, e.failoverTTL })
	return max(0, time.Until(e.electedAfter.Add(e.failoverTTL)))
}

// forgetElections follows a heartbeat, even one with no reply. Only an election after it counts.
func (c *Client) forgetElections(ctx context.Context) {
	askedAt := time.Now()
	leader, _ := c.overRPC("").leader(ctx, false) // with none, the next one is not taken for new
	c.options.self.update(func(s *speaker) {
		s.elections = elections{leader: leader, seenAt: askedAt, failoverTTL: s.failoverTTL}
	})
}
