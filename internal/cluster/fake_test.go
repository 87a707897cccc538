package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	nodeID     = "11111111-1111-1111-1111-111111111111"
	nodeSecret = "22222222-2222-2222-2222-222222222222"
	nodeToken  = "node.identity.token"
	// otherSecret is that of another node of the cluster.
	otherSecret = "44444444-4444-4444-4444-444444444444"
	aclToken    = "33333333-3333-3333-3333-333333333333"
	rpc1, api1  = "192.0.2.1:4647", "192.0.2.1:4646"
	rpc2, api2  = "192.0.2.2:4647", "192.0.2.2:4646"
	rpc3        = "192.0.2.3:4647"
	consulAPI   = "127.0.0.1:8500"
)

var errDenied = errors.New("Permission denied") //nolint:staticcheck // Nomad's words.

type object = map[string]any

// fake is a cluster of three servers with ACLs on, which allows what Nomad 1.11 does.
type fake struct {
	t       testing.TB
	network *memnet.Network
	options *Caller
	// hang ends when the test does.
	hang <-chan struct{}

	mu            sync.Mutex
	status        node.NodeStatus
	allocs        map[string]object
	registrations []wireRegistration
	// tokens are the node's credentials that the servers accept.
	tokens []string
	// release is "1.4" or "2.0" where those answer otherwise. noACLs allows anyone what an ACL token can allow.
	release string
	noACLs  bool
	// connectedAt is the server that holds a connection under the node's ID.
	connectedAt string
	// silent are the addresses that drop packets.
	silent []string
	// override answers in place of a server, by method or by "ADDRESS METHOD".
	override map[string]func(rpctest.Call) (any, error)
	calls    []rpctest.Call
}

func newFake(t testing.TB) *fake {
	f := &fake{
		t: t, network: memnet.Serve(consulAPI, nil), hang: t.Context().Done(), status: node.NodeReady, allocs: map[string]object{},
		tokens: []string{nodeSecret, nodeToken}, override: map[string]func(rpctest.Call) (any, error){},
	}
	t.Cleanup(f.network.Close)
	for _, addr := range []string{rpc1, rpc2, rpc3} {
		f.network.SetRaw(addr, rpctest.Server{Handle: func(c rpctest.Call) (any, error) { return f.handle(addr, c) }}.ServeConn)
	}
	f.options = &Caller{
		Agent:          &agentconf.Config{Paths: []string{"nomad.hcl"}, Servers: []string{rpc1, rpc2, rpc3}},
		RequestTimeout: time.Minute, Options: &Options{Dial: f.dial}, Locked: true,
	}
	f.options.SpeakAs(Credentials{NodeID: nodeID, Secret: nodeSecret, Token: nodeToken})
	return f
}

func (f *fake) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if slices.Contains(f.silent, address) {
		select {
		case <-ctx.Done():
		case <-f.hang:
		}
		return nil, context.DeadlineExceeded
	}
	return f.network.Dial(ctx, network, address)
}

// answer has a method give one answer from now on.
func (f *fake) answer(method string, reply any, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.override[method] = func(rpctest.Call) (any, error) { return reply, err }
}

func (f *fake) never(rpctest.Call) (any, error) {
	<-f.hang
	return nil, errors.New("too late")
}

func allocID(i int) string { return fmt.Sprintf("aaaaaaaa-0000-0000-0000-%012d", i) }

// place adds a running allocation with a service, which is registered unless its name has a variable.
func (f *fake) place(i int, service string) {
	f.allocs[allocID(i)] = object{
		"ID": allocID(i), "NodeID": nodeID, "Namespace": "default", "JobID": "web", "TaskGroup": "g",
		"DesiredStatus": "run", "ClientStatus": "running", "CreateIndex": 5, "ModifyIndex": 10,
		"Job": object{"Type": "service", "TaskGroups": []object{{"Name": "other"}, {
			"Name": "g", "Services": []object{{"Name": service, "Provider": "nomad"}, {"Name": "elsewhere", "Provider": "consul"}},
			"EphemeralDisk": object{"Sticky": true},
			"Tasks":         []object{{"Name": "main", "Templates": []object{{"EmbeddedTmpl": `{{ nomadVar "x" }}`}}}},
		}}},
	}
	if !hasVariable(service) {
		f.register(service, allocID(i), nodeID)
	}
}

func (f *fake) register(name, alloc, onNode string) {
	f.registrations = append(f.registrations, wireRegistration{ID: name + alloc, ServiceName: name, Namespace: "default", NodeID: onNode, AllocID: alloc})
}

func (f *fake) handle(addr string, c rpctest.Call) (any, error) {
	f.mu.Lock()
	f.calls = append(f.calls, c)
	for _, key := range []string{addr + " " + c.Method, c.Method} {
		if override := f.override[key]; override != nil {
			f.mu.Unlock()
			return override(c)
		}
	}
	defer f.mu.Unlock()
	if c.AllowStale && c.Method != "Status.Leader" {
		return nil, errors.New("a stale answer proves nothing")
	}
	isNode, isOperator := slices.Contains(f.tokens, c.AuthToken) || c.AuthToken == otherSecret, c.AuthToken == aclToken || f.noACLs
	allow := func(allowed bool, reply any) (any, error) {
		if !allowed {
			return nil, errDenied
		}
		return reply, nil
	}
	readsServices := isOperator || isNode && c.AuthToken != nodeSecret
	switch c.Method {
	case "Status.Leader":
		return rpc1, nil
	case "Status.Peers":
		return []string{rpc1, rpc2, rpc3}, nil
	case "Status.HasNodeConn":
		return object{"Connected": f.connectedAt == addr, "Established": time.Unix(1e9, 0)}, nil
	case "Status.Members":
		return allow(isNode || isOperator, members(addr))
	case "ClientStats.Stats":
		if c.AuthToken == nodeToken {
			f.t.Error("an identity token was passed on to an agent")
		}
		if (isNode || isOperator) && f.connectedAt == "" {
			return nil, errors.New("No path to node") //nolint:staticcheck // Nomad's words.
		}
		return allow(isOperator, object{})
	case "Node.GetNode":
		return allow(isNode || isOperator, object{"Node": object{"ID": nodeID, "Status": f.status, "StatusUpdatedAt": int64(1e9)}})
	case "Node.UpdateStatus":
		if c.AuthToken != nodeSecret {
			return allow(isNode, object{"HeartbeatTTL": 15 * time.Second})
		}
		f.tokens = append(f.tokens, "fresh")
		return allow(isNode, object{"HeartbeatTTL": 15 * time.Second, "SignedIdentity": "fresh"})
	case "Node.GetClientAllocs":
		allowed := isNode || f.release == "1.4"
		if f.release == "2.0" {
			allowed = slices.Contains(f.tokens, c.AuthToken)
		} else if allowed && !slices.Contains(f.tokens, c.SecretID) {
			return nil, errors.New(wrongSecret)
		}
		ids := map[string]uint64{}
		for id, a := range f.allocs {
			if a["NodeID"] == nodeID {
				ids[id] = 5
			}
		}
		return allow(allowed, object{"Allocs": ids, "Index": 10})
	case "Node.GetAllocs":
		if isNode {
			return object{"Index": 10}, nil
		}
		return allow(isOperator, object{"Allocs": slices.Collect(maps.Values(f.allocs)), "Index": 10})
	case "Alloc.GetAlloc":
		if f.inOtherPool(c.AllocID) && !isOperator {
			return nil, errors.New("Unknown allocation") //nolint:staticcheck // Nomad's words.
		}
		return allow(isNode || isOperator, object{"Alloc": f.allocs[c.AllocID], "Index": 10})
	case "Alloc.GetAllocs":
		var found []object
		for _, id := range c.AllocIDs {
			if f.allocs[id] != nil {
				found = append(found, f.allocs[id])
			}
		}
		if len(found) < len(c.AllocIDs) && f.release != "2.0" {
			found = nil
		}
		return allow(isNode && !slices.ContainsFunc(c.AllocIDs, f.inOtherPool) || f.release == "1.4", object{"Allocs": found, "Index": 10})
	case "ServiceRegistration.List":
		return allow(readsServices || c.Namespace == "*", object{"Services": []object{{"Namespace": "default", "Services": f.registrations}}})
	case "ServiceRegistration.GetService":
		return allow(readsServices, f.registered(func(r wireRegistration) bool { return r.ServiceName == c.ServiceName }))
	case "Alloc.GetServiceRegistrations":
		return allow(isOperator, f.registered(func(r wireRegistration) bool { return r.AllocID == c.AllocID }))
	case "ServiceRegistration.DeleteByID":
		there := slices.ContainsFunc(f.registrations, func(r wireRegistration) bool { return r.ID == c.ID })
		return allow(isNode && (there || f.release != "2.0") || isOperator, object{})
	}
	return allow(isOperator, object{})
}

// inOtherPool takes every other node to be in another pool, which matters from Nomad 2.0.1.
func (f *fake) inOtherPool(id string) bool {
	return f.release == "2.0" && f.allocs[id] != nil && f.allocs[id]["NodeID"] != nodeID
}

func (f *fake) registered(fits func(wireRegistration) bool) object {
	return object{"Services": slices.DeleteFunc(slices.Clone(f.registrations), func(r wireRegistration) bool { return !fits(r) })}
}

func members(asked string) object {
	var list []object
	for _, addr := range []string{rpc1, rpc2, rpc3} {
		host, port, _ := net.SplitHostPort(addr)
		list = append(list, object{
			"Name": addr + ".global", "Status": "alive", "Addr": net.ParseIP("10.0.0.1"),
			"Tags": object{"region": "global", "build": "1.11.3", "rpc_addr": host, "port": port},
		})
	}
	return object{"ServerName": asked, "ServerRegion": "global", "Members": list}
}

// received returns the calls of one method, or of all.
func (f *fake) received(method string) []rpctest.Call {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.calls), func(c rpctest.Call) bool { return method != "" && c.Method != method })
}

func (f *fake) connect() *Client {
	f.t.Helper()
	client, reach := Connect(f.t.Context(), f.options)
	if client == nil {
		f.t.Fatalf("no client: %+v", reach)
	}
	return client
}

// gather asks about a node whose agent is stopped.
func (f *fake) gather(q Question) *node.Cluster {
	f.t.Helper()
	q.NodeID, q.AgentStopped = nodeID, true
	if q.WantCopy == nil {
		q.WantCopy = func(*node.ServerAlloc) bool { return false }
	}
	view, err := f.connect().Gather(f.t.Context(), q)
	if err != nil {
		f.t.Fatal(err)
	}
	if problems := view.AllocProblem + view.JobProblem + view.ServiceProblem; problems != "" {
		f.t.Fatal(problems)
	}
	return view
}
