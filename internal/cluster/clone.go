package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sourcegraph/conc/iter"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

// answerTime is how long an agent gets to answer, on top of what the way to the
// server takes. A connection that a power loss left behind never does.
const answerTime = time.Second

const hangUpTime = 100 * time.Millisecond

// verdict says whether another agent answers for the node's ID, and how that is known.
type verdict struct {
	other  node.OtherAgent
	detail string
}

var noOtherAgent = verdict{other: node.OtherAgentNone}

func unknownVerdict(address string, err error) verdict {
	return verdict{node.OtherAgentUnknown, "asked whether another agent is connected under this node's ID, " + address + " " + err.Error()}
}

// nodeConn is a connection that a server holds under a node's ID.
type nodeConn struct {
	server      string
	established int64
}

// otherAgent asks whether an agent is connected under the ID, and answers. The
// caller knows that this machine's agent is not running.
//
// A hostname would prove nothing: a host can be renamed, and a clone can keep the name. Nomad 1.4 with ACLs refuses the
// node's secret for this question, so without a token the verdict is unknown while a server holds a connection for the node.
func (c *Client) otherAgent(ctx context.Context, nodeID string) verdict {
	if c.conn == nil {
		return c.askAgent(ctx, c.http, c.address, nodeID, false, 0).verdict
	}
	list, err := c.listServers(ctx)
	if err != nil {
		return unknownVerdict(c.address, err)
	}
	conns := []*rpc.Conn{c.conn}
	for _, addr := range list.reached {
		if addr != list.asked && addr != c.conn.Address() {
			conns = append(conns, cmp.Or(c.opened[addr], c.conn.Sibling(addr)))
		}
	}
	verdicts := iter.Mapper[*rpc.Conn, verdict]{MaxGoroutines: maxServers}.Map(conns, func(conn **rpc.Conn) verdict {
		v := c.otherAgentAt(ctx, *conn, list, nodeID)
		// A server takes a moment to notice that the agent, or an earlier call from here, has hung up.
		for range 2 {
			if v.other == node.OtherAgentUnknown && list.reader == nil && ctx.Err() == nil {
				time.Sleep(hangUpTime)
				v = c.otherAgentAt(ctx, *conn, list, nodeID)
			}
		}
		return v
	})
	// The first server can ask those that this machine cannot.
	missed := slices.ContainsFunc(list.unreached, func(addr string) bool { return addr != list.asked }) || slices.Contains(verdicts, verdict{})
	if missed {
		verdicts = append(verdicts, c.askAgentOver(ctx, c.conn, list, nodeID, 0).verdict)
	}
	for _, other := range []node.OtherAgent{node.OtherAgentAnswers, node.OtherAgentUnknown} {
		if i := slices.IndexFunc(verdicts, func(v verdict) bool { return v.other == other }); i >= 0 {
			return verdicts[i]
		}
	}
	return noOtherAgent
}

// otherAgentAt asks one server about its own connections. The verdict is zero
// if a server other than the first could not be asked.
func (c *Client) otherAgentAt(ctx context.Context, conn *rpc.Conn, list serverList, nodeID string) verdict {
	began, r := time.Now(), c.overRPC("").over(conn)
	if conn != c.conn {
		r.timeout = min(r.timeout, answerTime)
	}
	reply, err := call[struct {
		Connected   bool
		Established time.Time
	}](ctx, r, "Status.HasNodeConn", rpc.Args{NodeID: nodeID})
	switch {
	case err != nil && conn == c.conn:
		return unknownVerdict(c.address, err)
	case err != nil:
		return verdict{}
	}
	self, held, known := &c.options.self, nodeConn{conn.Address(), reply.Established.UnixNano()}, false
	self.update(func(s *speaker) { known = slices.Contains(s.silent, held) })
	if !reply.Connected || known {
		return noOtherAgent
	}
	answer := c.askAgentOver(ctx, conn, list, nodeID, time.Since(began))
	if answer.silent {
		self.update(func(s *speaker) { s.silent = append(s.silent, held) })
	}
	return answer.verdict
}

// agentReply is the outcome of having a server ask the agent.
type agentReply struct {
	verdict
	silent bool
}

func (c *Client) askAgentOver(ctx context.Context, conn *rpc.Conn, list serverList, nodeID string, roundTrip time.Duration) agentReply {
	reader, allowed := list.reader.(*rpcRoute)
	if !allowed {
		reader = c.operatorRPC()
	}
	return c.askAgent(ctx, reader.over(conn), rpcAddress(conn), nodeID, allowed, roundTrip)
}

// askAgent has the server pass a request on to the agent. If the server is known
// to allow the route, a denial is the agent's, and as good an answer as any.
func (c *Client) askAgent(ctx context.Context, r route, address, nodeID string, allowed bool, roundTrip time.Duration) agentReply {
	// The agent may have to ask a server about the token before it answers.
	limit := min(answerTime+4*roundTrip, c.options.RequestTimeout*9/10)
	moment, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch err := r.stats(moment, nodeID); {
	case err == nil, allowed && isDenied(err):
		return agentReply{verdict: verdict{node.OtherAgentAnswers, "an agent answered for this node's ID through " + address + ", while none runs on this host"}}
	case errors.Is(err, errSilent) && moment.Err() != nil && ctx.Err() == nil:
		// The silence is the agent's only if the server itself is quick enough to have passed an answer on.
		probe, cancel := context.WithTimeout(ctx, limit/2)
		defer cancel()
		if _, err := r.leader(probe, true); errors.Is(err, errSilent) {
			return agentReply{verdict: unknownVerdict(address, err)}
		}
		return agentReply{noOtherAgent, true}
	case says(err, "No path to node", "EOF", "session", "stream closed", "connection reset", "connection refused", "broken pipe"):
		// There is no connection, or it has just turned out to be dead, or its server has.
		return agentReply{verdict: noOtherAgent}
	default:
		return agentReply{verdict: unknownVerdict(address, err)}
	}
}
