package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Problems collects what went wrong while reading one source. It is safe for concurrent use.
type Problems struct {
	mu    sync.Mutex
	first error
	count int
}

// Add notes err, unless it is nil.
func (p *Problems) Add(err error) {
	if err == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count++; p.first == nil {
		p.first = err
	}
}

// AddUnlessMissing is Add for a file that need not exist.
func (p *Problems) AddUnlessMissing(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		p.Add(err)
	}
}

// Err is the first problem with a count of the others, or nil.
func (p *Problems) Err() error {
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

// WithHelp adds to err what the operator can do about it.
func WithHelp(err error, help string) error { return helpError{err, help} }

// Absent is the outcome of a read that found nothing to read. It says why.
type Absent string

func (a Absent) Error() string { return string(a) }

// ReadingOf turns the outcome of a read into a status.
func ReadingOf(err error) node.Reading {
	if err == nil {
		return node.Reading{Status: node.ReadOK}
	}
	if why, ok := errors.AsType[Absent](err); ok {
		return node.Reading{Status: node.ReadAbsent, Detail: string(why)}
	}
	reading := node.Reading{Status: node.ReadFailed, Detail: err.Error(), TimedOut: errors.Is(err, context.DeadlineExceeded)}
	var helpful helpError
	switch {
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		reading.Help = "run as root"
	case errors.Is(err, fs.ErrPermission):
		reading.Help = "run on the host itself, with all of root's capabilities"
	case errors.As(err, &helpful):
		reading.Help = helpful.help
	case errors.Is(err, ErrUnavailable):
		reading.Help = "run on the node itself"
	}
	return reading
}
