package cluster

import (
	"cmp"
	"context"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
)

// rpcRoute asks one server over RPC, with one credential.
type rpcRoute struct {
	conn    *rpc.Conn
	region  string
	token   string
	timeout time.Duration
}

// over returns the same credential on another connection.
func (c *rpcRoute) over(conn *rpc.Conn) *rpcRoute {
	other := *c
	other.conn = conn
	return &other
}

func call[Reply any](ctx context.Context, c *rpcRoute, method string, args rpc.Args) (Reply, error) {
	return callUpTo[Reply](ctx, c, method, args, maxReplyBytes)
}

func callUpTo[Reply any](ctx context.Context, c *rpcRoute, method string, args rpc.Args, limit int64) (Reply, error) {
	// RequestTimeout is for each part of the reply; a long one may take several times that.
	ctx, cancel := context.WithTimeout(ctx, 6*c.timeout)
	defer cancel()
	args.Region, args.AuthToken, args.Namespace = c.region, c.token, cmp.Or(args.Namespace, defaultNamespace)
	reply, err := rpc.Call[Reply](ctx, c.conn, rpc.Request{Method: method, Args: args, MaxBytes: limit, Timeout: c.timeout})
	return reply, explainCall(err, args)
}

// send is call for a method whose reply says nothing that is needed.
func send(ctx context.Context, c *rpcRoute, method string, args rpc.Args) error {
	_, err := call[struct{}](ctx, c, method, args)
	return err
}

func (c *rpcRoute) leader(ctx context.Context, stale bool) (string, error) {
	return call[string](ctx, c, "Status.Leader", rpc.Args{AllowStale: stale})
}

func (c *rpcRoute) members(ctx context.Context) (wireMembers, error) {
	return call[wireMembers](ctx, c, "Status.Members", rpc.Args{})
}

func (c *rpcRoute) raftPeers(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, c, "Status.Peers", rpc.Args{})
}

func (c *rpcRoute) node(ctx context.Context, id string) (*wireNode, error) {
	reply, err := call[struct{ Node *wireNode }](ctx, c, "Node.GetNode", rpc.Args{NodeID: id})
	return reply.Node, err
}

func (c *rpcRoute) nodes(ctx context.Context, next string) ([]wireNodeStub, string, error) {
	reply, err := call[struct {
		Nodes     []wireNodeStub
		NextToken string
	}](ctx, c, "Node.List", rpc.Args{PerPage: pageSize, NextToken: next})
	return reply.Nodes, reply.NextToken, err
}

func (c *rpcRoute) stats(ctx context.Context, nodeID string) error {
	return send(ctx, c, "ClientStats.Stats", rpc.Args{NodeID: nodeID})
}

// allocsReply is the answer about many allocations.
type allocsReply[Alloc any] struct {
	Allocs []Alloc
	Index  uint64
}

func (c *rpcRoute) nodeAllocs(ctx context.Context, nodeID string, visit func(*wireAlloc)) (uint64, error) {
	reply, err := callUpTo[allocsReply[slimAlloc]](ctx, c, "Node.GetAllocs", rpc.Args{NodeID: nodeID}, maxListBytes)
	if err != nil {
		return 0, err
	}
	for i := range reply.Allocs {
		visit(&reply.Allocs[i].wireAlloc)
	}
	return reply.Index, nil
}

func (c *rpcRoute) alloc(ctx context.Context, id string) (allocReply, error) {
	reply, err := call[struct {
		Alloc *slimAlloc
		Index uint64
	}](ctx, c, "Alloc.GetAlloc", rpc.Args{AllocID: id})
	switch {
	case says(err, "Unknown allocation"):
		return allocReply{}, errHidden
	case err != nil:
		return allocReply{}, err
	case reply.Alloc == nil:
		return allocReply{Index: reply.Index}, nil
	case reply.Alloc.wireAlloc.ID != id:
		return allocReply{}, errOtherAlloc
	}
	return allocReply{Alloc: &reply.Alloc.wireAlloc, Index: reply.Index}, nil
}

func (c *rpcRoute) allocsIndex(ctx context.Context) (uint64, error) {
	reply, err := c.alloc(ctx, noSuchID)
	return reply.Index, err
}

// allocs fetches whole records, as only a node may. Before Nomad 2.0.1, one ID
// that the server does not have empties the reply.
func allocs[Alloc any](ctx context.Context, c *rpcRoute, ids []string) (allocsReply[Alloc], error) {
	return callUpTo[allocsReply[Alloc]](ctx, c, "Alloc.GetAllocs", rpc.Args{AllocIDs: ids}, maxListBytes)
}

func (c *rpcRoute) job(ctx context.Context, namespace, id string) (*wireJob, error) {
	reply, err := call[struct{ Job *wireJob }](ctx, c, "Job.GetJob", rpc.Args{Namespace: namespace, JobID: id})
	return reply.Job, err
}

func (c *rpcRoute) jobAllocs(ctx context.Context, namespace, id string) ([]wireAlloc, error) {
	reply, err := call[struct{ Allocations []wireAlloc }](ctx, c, "Job.Allocations", rpc.Args{Namespace: namespace, JobID: id})
	return reply.Allocations, err
}

func (c *rpcRoute) evaluateJob(ctx context.Context, namespace, id string, force bool) error {
	args := rpc.Args{Namespace: namespace, JobID: id}
	args.EvalOptions.ForceReschedule = force
	return send(ctx, c, "Job.Evaluate", args)
}

func (c *rpcRoute) collectGarbage(ctx context.Context) error {
	return send(ctx, c, "System.GarbageCollect", rpc.Args{})
}

func (c *rpcRoute) serviceNames(ctx context.Context, namespace string) ([]wireNames, error) {
	reply, err := call[struct{ Services []wireNames }](ctx, c, "ServiceRegistration.List", rpc.Args{Namespace: namespace})
	return reply.Services, err
}

type registrationsReply struct {
	Services  []wireRegistration
	NextToken string
}

func (c *rpcRoute) service(ctx context.Context, namespace, name, nodeID, next string) ([]wireRegistration, string, error) {
	reply, err := call[registrationsReply](ctx, c, "ServiceRegistration.GetService",
		rpc.Args{Namespace: namespace, ServiceName: name, Filter: onNode(nodeID), PerPage: pageSize, NextToken: next})
	return reply.Services, reply.NextToken, err
}

func (c *rpcRoute) allocServices(ctx context.Context, namespace, allocID string) ([]wireRegistration, error) {
	reply, err := call[registrationsReply](ctx, c, "Alloc.GetServiceRegistrations", rpc.Args{Namespace: namespace, AllocID: allocID})
	return reply.Services, err
}

func (c *rpcRoute) deleteService(ctx context.Context, namespace, _, id string) error {
	return send(ctx, c, "ServiceRegistration.DeleteByID", rpc.Args{Namespace: namespace, ID: id})
}
