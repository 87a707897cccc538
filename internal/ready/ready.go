// Package ready waits until all that should run on a node works, for status --wait. It changes nothing.
// This file does the looking. A waiter judges each look, and does no I/O.
package ready

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/internal/result"
)

// lookBudget bounds one look, so that a source that hangs is reported long before the wait is over.
const lookBudget = 20 * time.Second

// Options say how to wait.
type Options struct {
	Timeout time.Duration
	// AllowIneligible lets a node pass although it takes no work.
	AllowIneligible bool
	// Find wires up a doctor. It is called again for as long as no agent runs, since a running one shows where its files are.
	Find func(context.Context) (*doctor.Doctor, error)
	// Progress is told what is being waited for, whenever that changes.
	Progress func(elapsed time.Duration, awaited []result.WaitItem)
}

// Wait returns once the node has passed, waiting cannot help, the time is over or ctx has ended.
// The error says that the node could not be looked at.
func Wait(ctx context.Context, o Options) (*result.Readiness, error) {
	limited, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	w, eyes := newWaiter(time.Now(), o.AllowIneligible), looker{find: o.Find}
	for next := w.firstMove(); !next.done && pause.For(limited, next.pause) == nil; {
		l, err := eyes.look(limited, next)
		if limited.Err() != nil {
			break // This look was cut short, so the one before it counts.
		} else if err != nil {
			return nil, err
		}
		if next = w.decide(l); !next.done && len(next.news) > 0 {
			o.Progress(l.at.Sub(w.began), next.news)
		}
	}
	return w.conclude(time.Now(), ctx.Err() != nil), nil
}

type looker struct {
	find func(context.Context) (*doctor.Doctor, error)
	// doctor is nil unless the last look saw an agent.
	doctor *doctor.Doctor
}

// look asks no server while no agent runs.
func (k *looker) look(ctx context.Context, asked move) (l *look, err error) {
	l = &look{followed: asked.follow, withServices: asked.services}
	defer func() { l.at = time.Now() }()
	d, connected := k.doctor, k.doctor != nil
	if k.doctor = nil; d == nil {
		if d, err = k.find(ctx); errors.Is(err, agentconf.ErrNoClient) {
			// The agent makes its directory at its first start.
			l.unreadable = err
			return l, nil
		} else if err != nil {
			return l, err
		}
	}
	if l.agent = d.Agent.Status(ctx); l.agent.State != node.StateRunning {
		if l.agent.State == "" {
			// The processes may be hidden from a user who cannot read the node either.
			_, err = d.ReadState(ctx, gather.Request{Access: gather.Beside})
		}
		if errors.Is(err, fs.ErrPermission) {
			return l, err
		}
		return l, nil
	}
	k.doctor = d
	r := gather.Request{Access: gather.Beside, Watching: true, Agent: l.agent.AgentStatus, Budget: lookBudget, Follow: asked.follow, Services: gather.NoServices}
	if asked.services {
		r.Services = gather.OwnServices
	}
	if asked.reconnect && connected {
		d.Connect(ctx, r)
	}
	if l.Node, l.unreadable = d.Look(ctx, r); errors.Is(l.unreadable, fs.ErrPermission) {
		return l, l.unreadable
	}
	l.taskAPIs = processes.TaskAPIs(&d.Host.Host, l.agent.PID)
	return l, nil
}
