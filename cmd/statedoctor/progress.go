package main

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// progressDelay keeps quick work silent.
const progressDelay = 300 * time.Millisecond

// progress shows long work on one line of a terminal, and erases it at the end.
type progress struct {
	w     io.Writer
	delay time.Duration

	mu    sync.Mutex
	next  time.Time
	shown bool
}

func newProgress(w io.Writer, delay time.Duration) *progress {
	return &progress{w: w, delay: delay, next: time.Now().Add(delay)}
}

func (p *progress) report(what string, done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch now := time.Now(); {
	case done >= total && p.shown:
		fmt.Fprint(p.w, "\r\x1b[K")
		p.shown = false
	case done < total && !now.Before(p.next):
		fmt.Fprintf(p.w, "\r%s: %d of %d\x1b[K", what, done, total)
		p.shown, p.next = true, now.Add(p.delay/3)
	}
}
