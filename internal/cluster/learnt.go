package cluster

import (
	"sync"
	"sync/atomic"
	"time"
)

// learnt is what the servers have said since a Connect, and need not be asked again.
type learnt struct {
	// mu guards servers, and is held while they are asked for.
	mu      sync.Mutex
	servers *serverList

	// listDenial is set once the node's list has been denied to a caller with no token.
	listDenial atomic.Pointer[error]

	node    recent[*wireNode]
	claim   recent[claim]
	volumes recent[volumeList]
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
