package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// learnt is what the servers have said since a Connect, and need not be asked again.
type learnt struct {
	// mu guards servers, and is held while they are asked for.
	mu      sync.Mutex
	servers *serverList

	// listDenial is set once the node's list has been denied to a caller with no token.
	listDenial atomic.Pointer[error]

	node    recent[nodeAnswer]
	claim   recent[claim]
	volumes recent[volumeList]
}

// nodeAnswer is the node's record, with how its allocations had ended when that was read.
type nodeAnswer struct {
	record *wireNode
	ended  map[ending]bool
}

// ending is an allocation that is not simply wanted. One that the servers have forgotten has no status.
type ending struct {
	id     string
	status node.ClientStatus
}

func (g *gathering) endings() map[ending]bool {
	all := map[ending]bool{}
	for id := range g.view.Gone {
		all[ending{id: id}] = true
	}
	for id, a := range g.view.Allocs {
		if !a.Wanted() || a.ClientStatus == node.StatusUnknown {
			all[ending{id, a.ClientStatus}] = true
		}
	}
	return all
}

func (g *gathering) hasEndingsBeyond(known map[ending]bool) bool {
	for e := range g.endings() {
		if !known[e] {
			return true
		}
	}
	return false
}

// recent is an answer that may stand in for another for a short time. It is safe for concurrent use.
type recent[T any] struct{ last atomic.Pointer[dated[T]] }

type dated[T any] struct {
	answer T
	at     time.Time
}

// within returns the last answer if it is younger than maxAge.
func (r *recent[T]) within(maxAge time.Duration) (answer T, ok bool) {
	if last := r.last.Load(); last != nil && time.Since(last.at) < maxAge {
		return last.answer, true
	}
	return answer, false
}

func (r *recent[T]) keep(answer T) { r.last.Store(&dated[T]{answer, time.Now()}) }

func (r *recent[T]) forget() { r.last.Store(nil) }
