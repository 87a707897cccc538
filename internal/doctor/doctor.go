// Package doctor runs the loop that every repair follows: gather evidence, run the checks, plan, apply, and
// gather and check again.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/node"
)

// ErrAgentRunning is the refusal to work on a node whose agent has not stopped.
var ErrAgentRunning = errors.New("the Nomad agent is running")

// Doctor examines and repairs one client.
type Doctor struct {
	*gather.Gatherer
	gather.Request
}

func (d *Doctor) reader(live bool) gather.Request {
	r := d.Request
	if r.Access = gather.Shared; live {
		r.Access = gather.Beside
	}
	return r
}

// Read reads the client's own files, with state.db open.
func (d *Doctor) Read(file *boltstate.File) (*node.Node, error) {
	return d.ReadState(context.Background(), gather.Request{Access: gather.Held, File: file, Progress: d.Progress})
}

// Result is the state of a node, and what was done to it.
type Result struct {
	Node      *node.Node
	Findings  []checks.Finding
	Unchecked []checks.Unchecked
	// Repairs is nil unless a repair was asked for.
	Repairs []Repair
	// Run is the ID under which the changes can be undone, if there were any.
	Run string
	// Notes are what the operator must know before approving the plan.
	Notes []string
	// Restart is nil unless the agent's unit was started.
	Restart *Restarted
}

// Judge runs the checks.
func Judge(n *node.Node) *Result {
	findings, unchecked := checks.Run(n)
	return &Result{Node: n, Findings: findings, Unchecked: unchecked}
}

// open locks state.db. It returns nil if there is none.
func (d *Doctor) open(mode boltstate.Mode) (*boltstate.File, error) {
	file, err := boltstate.Open(d.Layout.StateDB, mode)
	switch {
	case errors.Is(err, boltstate.ErrLocked):
		return nil, fmt.Errorf("%w, or another statedoctor is: %s is locked", ErrAgentRunning, d.Layout.StateDB)
	case errors.Is(err, fs.ErrNotExist) && mode == boltstate.Live:
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, d.refuseAgent(true, mode == boltstate.Exclusive)
	case err != nil:
		return nil, err
	case mode == boltstate.Exclusive:
		// An agent may be holding a file that has since been replaced.
		if err := d.refuseAgent(false, true); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

// refuseAgent looks for the agent among the processes. With no lock to rely on,
// one that is still on its way to opening state.db counts too.
func (d *Doctor) refuseAgent(unlocked, writing bool) error {
	agents, err := d.Host.Agents()
	for _, agent := range agents {
		if d.OwnedBy(agent) || unlocked && d.isConfiguredHere(agent) {
			return fmt.Errorf("%w: PID %d uses %s", ErrAgentRunning, agent.PID, d.Layout.StateDir())
		}
	}
	// If state.db exists, its lock keeps the agent out, and this search is only a second check.
	if err != nil && writing && unlocked {
		return fmt.Errorf("there is no state.db to lock, and the processes cannot be read to see whether an agent is running: %w", err)
	}
	return nil
}

func (d *Doctor) isConfiguredHere(agent node.Agent) bool {
	config, err := agentconf.Load(agent.Configs)
	if err != nil {
		config = &agentconf.Config{}
	}
	if agent.StateDir != "" {
		return fsutil.Same(agent.StateDir, d.Layout.StateDir())
	}
	layout, err := config.Locate(agent.DataDir)
	return err == nil && fsutil.Same(layout.StateDir(), d.Layout.StateDir())
}

// reading calls read with state.db open for reading, or with nil if there is none.
func (d *Doctor) reading(live bool, read func(*boltstate.File) error) error {
	mode := boltstate.Shared
	if live {
		mode = boltstate.Live
	}
	file, err := d.open(mode)
	if err != nil {
		return err
	}
	if file != nil {
		defer file.Close()
	}
	return read(file)
}

// look gathers the evidence once. The lock is gone before any network call,
// since a starting agent waits only five seconds for it.
func (d *Doctor) look(ctx context.Context, live bool) (n *node.Node, err error) {
	if err := d.reading(live, func(*boltstate.File) error { return nil }); err != nil {
		return nil, err
	}
	return d.Look(ctx, d.reader(live))
}

// Dump streams records as JSON. o.AllocID may be the start of an ID. If there is no agent, the
// output can take as long as its reader does, so it is read without keeping one from starting.
func (d *Doctor) Dump(w io.Writer, live bool, o boltstate.DumpOptions) error {
	if err := d.reading(live, func(*boltstate.File) error { return nil }); err != nil {
		return err
	}
	return d.reading(true, func(file *boltstate.File) error {
		if file == nil {
			return fmt.Errorf("%s does not exist", d.Layout.StateDB)
		}
		if o.AllocID != "" {
			n, err := d.Read(file)
			if err != nil {
				return err
			}
			n.Link()
			a, err := n.Find(o.AllocID)
			if err != nil {
				return err
			}
			o.AllocID = a.ID
		}
		return file.Dump(w, o)
	})
}

// EventMessages returns the messages of an allocation's events, by task. They can hold secrets.
func (d *Doctor) EventMessages(allocID string, live bool) (messages map[string][]string, err error) {
	err = d.reading(live, func(file *boltstate.File) error {
		if file != nil {
			messages, err = file.EventMessages(allocID)
		}
		return err
	})
	return messages, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
