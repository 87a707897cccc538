package machine

import (
	"context"
	"fmt"
	"time"

	"github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/panics"
)

// Future is a read in progress. A read of a dead mount cannot be interrupted,
// so it runs apart and is abandoned when time is up.
type Future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// Start begins a read. If it panics, that is its error.
func Start[T any](read func() (T, error)) *Future[T] {
	f := &Future[T]{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.err = Try(func() (err error) {
			f.value, err = read()
			return err
		})
	}()
	return f
}

// Wait returns the result, or a zero value and an error if ctx ends first.
func (f *Future[T]) Wait(ctx context.Context) (T, error) {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return f.value, f.err
	default:
		var zero T
		return zero, WithHelp(fmt.Errorf("no answer in time: %w", ctx.Err()), "allow more time, or look for a hung mount or daemon")
	}
}

// RecheckTimeout bounds the read with which an operation checks its precondition again.
const RecheckTimeout = 10 * time.Second

// Within is a read that is given up after limit.
func Within[T any](limit time.Duration, read func() (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return Start(read).Wait(ctx)
}

// Try calls do, and turns a panic into an error of one line.
func Try(do func() error) (err error) {
	caught := panics.Try(func() { err = do() })
	if caught == nil {
		return err
	}
	// A panic that crossed goroutines is wrapped once for each, with its stack.
	for {
		inner, ok := caught.Value.(*panics.Recovered)
		if !ok {
			return WithHelp(fmt.Errorf("internal error: %v", caught.Value), "report this as a bug in statedoctor")
		}
		caught = inner
	}
}

// Share returns a context that ends after 1/parts of the time that ctx has left, and at most after limit.
func Share(ctx context.Context, parts int, limit time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/time.Duration(parts))
	}
	return context.WithTimeout(ctx, limit)
}

// Each calls do(0) to do(n-1), a few at a time. A panic in one is raised in the caller.
func Each(n int, do func(i int)) { EachWith(4, n, do) }

// EachWith is Each with a given number of calls at a time.
func EachWith(workers, n int, do func(i int)) {
	iter.Iterator[struct{}]{MaxGoroutines: workers}.ForEachIdx(make([]struct{}, n), func(i int, _ *struct{}) { do(i) })
}

// Poll calls try until it is done, fails, or the time is up.
func Poll(ctx context.Context, limit time.Duration, try func() (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if done, err := try(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}
