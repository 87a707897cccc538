package cluster

import (
	"context"
	"errors"
	"strconv"
)

const (
	// maxRequests bounds the requests in flight. Nomad allows an address 100 connections.
	maxRequests = 8
	// maxReplyBytes bounds a reply, and maxListBytes one with many allocations,
	// of which only the fields in wireAlloc are kept.
	maxReplyBytes = 64 << 20
	maxListBytes  = 2 << 30
	pageSize      = 500
	maxPages      = 1000
)

// A route is one way to ask: a protocol, an address and a credential. Every
// read is consistent unless it says otherwise. What Nomad itself says that it
// does not have is nil, with no error. A paged list takes and returns a page's token.
type route interface {
	leader(ctx context.Context, stale bool) (string, error)
	members(ctx context.Context) (wireMembers, error)
	raftPeers(ctx context.Context) ([]string, error)

	node(ctx context.Context, id string) (*wireNode, error)
	nodes(ctx context.Context, next string) ([]wireNodeStub, string, error)
	setEligible(ctx context.Context, nodeID string, eligible bool) error
	// stats has the server ask the agent that is connected under the ID.
	stats(ctx context.Context, nodeID string) error

	// nodeAllocs leaves out, without a word, what the credential may not see.
	nodeAllocs(ctx context.Context, nodeID string, visit func(*wireAlloc)) (index uint64, err error)
	alloc(ctx context.Context, id string) (allocReply, error)
	// allocsIndex is the Raft index of the whole allocations table.
	allocsIndex(ctx context.Context) (uint64, error)

	job(ctx context.Context, namespace, id string) (*wireJob, error)
	jobAllocs(ctx context.Context, namespace, id string) ([]wireAlloc, error)
	evaluateJob(ctx context.Context, namespace, id string, force bool) error
	collectGarbage(ctx context.Context) error

	hasVariable(ctx context.Context, namespace, path string) (bool, error)

	// nodeVolumes lists dynamic host volumes, and leaves out what the credential may not see.
	nodeVolumes(ctx context.Context, nodeID string) ([]wireVolume, error)
	volume(ctx context.Context, namespace, id string) (*wireVolume, error)

	// serviceNames refuses a namespace that the credential may not see, but
	// leaves such namespaces out of "*".
	serviceNames(ctx context.Context, namespace string) ([]wireNames, error)
	service(ctx context.Context, namespace, name, nodeID, next string) ([]wireRegistration, string, error)
	allocServices(ctx context.Context, namespace, allocID string) ([]wireRegistration, error)
	deleteService(ctx context.Context, namespace, name, id string) error
}

// allocReply is the answer about one allocation.
type allocReply struct {
	Alloc *wireAlloc
	Index uint64
	// json is the HTTP API's whole reply.
	json []byte
}

// noSuchID is the ID of no allocation. Asking for it gives the table's index.
const noSuchID = "00000000-0000-0000-0000-000000000000"

func onNode(nodeID string) string { return "NodeID == " + strconv.Quote(nodeID) }

// ask tries each route until one is not denied.
func ask[T any](routes []route, question func(route) (T, error)) (answer T, err error) {
	for _, r := range routes {
		if answer, err = question(r); !isDenied(err) {
			break
		}
	}
	return answer, err
}

// do is ask for a request that has no answer.
func do(routes []route, request func(route) error) error {
	_, err := ask(routes, func(r route) (struct{}, error) { return struct{}{}, request(r) })
	return err
}

func allPages[T any](page func(token string) ([]T, string, error)) ([]T, error) {
	var all []T
	token := ""
	for range maxPages {
		items, next, err := page(token)
		if err != nil {
			return nil, err
		}
		if all = append(all, items...); next == "" {
			return all, nil
		}
		if next == token {
			break
		}
		token = next
	}
	return nil, errors.New("sent a list that does not end")
}
