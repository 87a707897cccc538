package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/text"
)

// fatal tolerates no bad setting. Every command but the hooks uses it.
func fatal(err error) error { return err }

// checkSettings returns a mistake in the settings file, or only warns of it where the command can go on.
func (p *program) checkSettings(o *options) error {
	switch err := o.settingsErr; {
	case err == nil, errors.Is(err, settings.ErrNoMode):
	case o.command == "scan", errors.Is(err, fs.ErrPermission):
		// Monitoring goes on, and shows what the hooks recorded about the mistake.
		fmt.Fprintln(p.stderr, "statedoctor: warning: continuing without some settings:", text.Plain(err.Error()))
	default:
		return err
	}
	return nil
}

// strictDoctor is doctor for a command that must fail on a bad setting.
func (p *program) strictDoctor(ctx context.Context, o *options) (*doctor.Doctor, error) {
	if err := p.checkSettings(o); err != nil {
		return nil, err
	}
	return p.doctor(ctx, o, fatal)
}

// doctor finds the agent, and sets up the reading of its node. tolerate sees each setting that
// could be done without, and returns nil to go on without it.
func (p *program) doctor(ctx context.Context, o *options, tolerate func(error) error) (*doctor.Doctor, error) {
	a, err := agent.Find(ctx, p.query(o))
	if err != nil {
		return nil, err
	}
	if a.ConfigErr != nil && tolerate(a.ConfigErr) != nil {
		return nil, a.ConfigErr
	}
	usual := gather.Request{Budget: cmp.Or(o.timeout, time.Minute)}
	if o.ownServices {
		usual.Services = gather.OwnServices
	}
	if isTerminal(p.stderr) {
		usual.Progress = newProgress(p.stderr, progressDelay).report
	}
	var servers *cluster.Options
	if !o.offline && o.command != "dump" {
		if servers, err = p.clusterOptions(o, tolerate); err != nil {
			return nil, err
		}
	}
	return &doctor.Doctor{Gatherer: gather.New(a, servers, o.settings.DryRun), Agent: a, Usual: usual}, nil
}

// examine scans the node, or judges a bundle. The doctor is nil for a bundle.
func (p *program) examine(ctx context.Context, o *options) (*doctor.Doctor, *result.Result, error) {
	if o.bundle != "" {
		n, err := p.readBundle(o.bundle)
		if err != nil {
			return nil, nil, err
		}
		n.Hooks = new(n.HooksNow())
		return nil, result.Of(n), nil
	}
	d, err := p.strictDoctor(ctx, o)
	if err != nil {
		p.noteHooksForError(ctx, o)
		return nil, nil, err
	}
	agentNow := d.Agent.Status(ctx)
	found, err := d.Scan(ctx, agentNow.AgentStatus, o.live)
	if err != nil {
		p.noteHooksForError(ctx, o)
		return nil, nil, err
	}
	found.Node.Hooks = p.hooksOf(ctx, o, agentNow, found.Node.Copied != "")
	return d, found, nil
}
