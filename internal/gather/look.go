package gather

import (
	"cmp"
	"context"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Access is how a look stands to the lock on state.db.
type Access int

const (
	// Beside takes no lock, since the agent may be running.
	Beside Access = iota
	// Shared takes the shared lock, only while state.db is read. The look fails with boltstate.ErrLocked if it cannot.
	Shared
	// Held says that the caller holds the exclusive lock or, if there is no state.db, has seen
	// no agent. It allows the calls that stand in for the agent's connection.
	Held
)

// Services is how much of the service catalogs a look reads.
type Services int

const (
	// WholeCatalog searches all of Nomad's catalog in the first look, and then follows what it found.
	WholeCatalog Services = iota
	// OwnServices asks only for the service names of this node's allocations.
	OwnServices
	// NoServices leaves Nomad's catalog and Consul's unread.
	NoServices
)

// DefaultRequestTimeout bounds one request while a person is waiting.
const DefaultRequestTimeout = 5 * time.Second

// Request says how to take one look.
type Request struct {
	Access Access
	// File is the locked state.db if Access is Held, or nil if there is none.
	File *boltstate.File
	// Starting says that the agent starts as soon as the look has been acted on.
	Starting bool
	// Hurried says that the look is one of a few in quick succession, all under the lock. What the last one learnt of the
	// node as a whole is not asked again, and of its own services only those of finished allocations are asked for.
	Hurried bool
	// Watching says that the look is one of many beside an agent that has just started. It takes the first server that answers,
	// and asks only for what a start changes: the node's status, and its allocations with their jobs and services.
	Watching bool
	// NodeIsBack says that such a look has seen the node ready, and registered by this agent. Its
	// record is then read only every 10 s, or when an allocation has ended.
	NodeIsBack bool
	// Agent is copied into Node.AgentStatus.
	Agent node.AgentStatus

	// Budget bounds the look. Reading state.db counts towards it, but only the context ends that.
	Budget time.Duration
	// SlowHost gives the host nearly all of the budget, in place of half.
	SlowHost bool
	// RequestTimeout bounds each request. Zero stands for DefaultRequestTimeout.
	RequestTimeout time.Duration

	Services Services
	// Registered has allocations whose services need not be asked for again, unless they have finished.
	Registered map[string]bool
	// Follow are allocations to ask about even if nothing on the node names them. The job of each that is this node's is read too.
	Follow []string
	// CopyOf, if set, is the start of the ID of an allocation to fetch whole, however sound its record looks.
	CopyOf string
	// Progress, if set, is told how far long work has come.
	Progress func(what string, done, total int)
}

// counter returns a function that reports the progress of one kind of work, or nil.
func (r Request) counter(what string) func(done, total int) {
	if r.Progress == nil {
		return nil
	}
	return func(done, total int) { r.Progress(what, done, total) }
}

// look is one Request in progress.
type look struct {
	*Gatherer
	Request
	// config is the Gatherer's as the look began.
	config *agentconf.Config
	// records are those of the allocations that the agent will run, to compare with
	// the servers' copies. They are kept apart from the Node, which holds no secret.
	records boltstate.AllocRecords
}

func (g *Gatherer) begin(r Request) *look {
	r.RequestTimeout = cmp.Or(r.RequestTimeout, DefaultRequestTimeout)
	return &look{Gatherer: g, Request: r, config: g.Config()}
}

// Look reads the client's own files, the host and the servers. A source that is late or panics is unknown,
// like one that cannot be reached. If ctx ends after the files were read, the Node comes with the error.
func (g *Gatherer) Look(ctx context.Context, r Request) (*node.Node, error) {
	l, deadline := g.begin(r), time.Now().Add(r.Budget)
	n, err := l.readOwnFiles(ctx)
	if err != nil {
		return nil, err
	}
	l.gather(ctx, deadline, n, sources)
	return n, context.Cause(ctx)
}

// ReadState reads only the client's own files.
func (g *Gatherer) ReadState(ctx context.Context, r Request) (*node.Node, error) {
	n, err := g.begin(r).readOwnFiles(ctx)
	if err == nil {
		n.Link()
	}
	return n, err
}
