package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
)

// problems collects what went wrong while reading one source. It is safe for concurrent use.
type problems struct {
	mu    sync.Mutex
	first error
	count int
}

func (p *problems) add(err error) {
	if err == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count++; p.first == nil {
		p.first = err
	}
}

func (p *problems) addUnlessMissing(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		p.add(err)
	}
}

func (p *problems) err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count > 1 {
		return fmt.Errorf("%w (and %d more)", p.first, p.count-1)
	}
	return p.first
}

// helpError is an error that knows its remedy.
type helpError struct {
	error
	help string
}

func (e helpError) Unwrap() error { return e.error }

// sourceOf turns the outcome of a read into a status.
func sourceOf(err error) Source {
	if err == nil {
		return Source{Status: OK}
	}
	source := Source{Status: Failed, Detail: err.Error()}
	var helpful helpError
	switch {
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		source.Help = "run as root"
	case errors.Is(err, fs.ErrPermission):
		source.Help = "run on the host itself, with all of root's capabilities"
	case errors.As(err, &helpful):
		source.Help = helpful.help
	case errors.Is(err, ErrUnavailable):
		source.Help = "run on the node itself"
	}
	return source
}

func absent(why string) Source { return Source{Status: Absent, Detail: why} }

// future is a source that is being read. A read of a dead mount cannot be interrupted,
// so it runs apart and is abandoned when time is up.
type future[T any] struct {
	done   chan struct{}
	value  T
	source Source
}

func start[T any](read func() (T, Source)) *future[T] {
	f := &future[T]{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.value, f.source = read()
	}()
	return f
}

// wait returns the result, or a zero value and a failure if ctx ends first.
func (f *future[T]) wait(ctx context.Context) (T, Source) {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return f.value, f.source
	default:
		var zero T
		return zero, sourceOf(helpError{
			fmt.Errorf("no answer in time: %w", ctx.Err()),
			"allow more time, or look for a hung mount or daemon",
		})
	}
}

// each calls do(0) to do(n-1), a few at a time.
func each(n int, do func(i int)) {
	const workers = 4
	var wg sync.WaitGroup
	for w := range min(workers, n) {
		wg.Go(func() {
			for i := w; i < n; i += workers {
				do(i)
			}
		})
	}
	wg.Wait()
}
