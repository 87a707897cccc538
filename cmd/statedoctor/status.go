package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/status"
)

func (p *program) statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "say whether the hooks protect this node", ArgsUsage: "[DIR]",
		Description: "It asks the servers as the hooks would, without your NOMAD_* variables,\nunless it is given DIR or a connection flag. It also shows what the hooks\ndid at the last start. It changes nothing.",
		Flags: nodeFlags(
			unitFlag(), formatFlag(), timeoutFlag(30*time.Second, "give up after `TIME`"),
		),
		Action: p.status,
	}
}

func (p *program) status(c *cli.Context) error {
	if err := atMost(c, 1); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	own := c.Args().Present() || slices.ContainsFunc(p.givenFlags, func(name string) bool {
		return !slices.Contains([]string{"unit", "format", "timeout", "verbose", "no-color"}, name)
	})
	if !own {
		forgetClusterVariables()
	}
	f := &status.Facts{Now: time.Now(), UnitName: c.String("unit"), SettingsErr: p.settingsErr}
	p.readUnitFacts(ctx, f)
	// poststart is the hook that uses the token.
	asker, flags := p, c
	for i, name := range []string{laststart.Prestart, laststart.Poststart} {
		hook, parsed := p.parseHook(ctx, f.Unit, name, &f.Hooks[i])
		if !own && parsed != nil && (f.Hooks[i].Line != nil || asker == p) {
			asker, flags = hook, parsed
		}
	}
	asker.readNodeFacts(ctx, flags, f)
	d := report.NewStatus(status.Judge(f), programVersion())
	p.code = d.ExitCode
	return present(p, d, func(d report.StatusDocument) { p.page(c).Status(d.Status, f.Now) })
}

func (p *program) readUnitFacts(ctx context.Context, f *status.Facts) {
	read := systemd.Read
	if p.root != "" {
		read = p.capturedUnit
	}
	if f.Unit, f.UnitErr = read(ctx, f.UnitName); f.UnitErr != nil {
		return
	}
	f.UnitName = f.Unit.Name
	if agent := f.Unit.Agent; agent.Complete {
		if f.AgentConfig, f.AgentConfigErr = agentconf.Load(p.rooted(agent.Configs...)); f.AgentConfigErr != nil {
			f.AgentConfig = nil
			return
		}
		p.setDirs(f.AgentConfig, settings.Settings{DataDir: agent.DataDir, StateDir: agent.StateDir, AllocDir: agent.AllocDir})
	}
}

// capturedUnit stands in for systemd on a node that is not this machine.
func (p *program) capturedUnit(context.Context, string) (*systemd.Unit, error) {
	if p.unit == nil {
		return nil, systemd.ErrNoUnit
	}
	return p.unit, nil
}

// parseHook reads a hook's line in the unit as the hook would, without running it.
// It returns the program and the flags that the hook would have, or nil if they are refused.
func (p *program) parseHook(ctx context.Context, unit *systemd.Unit, name string, h *status.Hook) (*program, *cli.Context) {
	h.Name = name
	args := []string{name}
	if unit != nil {
		h.Line = unit.Hook(name)
	}
	if line := h.Line; line != nil {
		h.Opaque = len(line.Args) < 2 || !strings.Contains(filepath.Base(line.Path), "statedoctor") || strings.Contains(strings.Join(line.Args, " "), "$")
		if !h.Opaque {
			args = line.Args[1:]
		}
		if _, err := os.Stat(filepath.Join(p.root, line.Path)); err != nil && filepath.IsAbs(line.Path) {
			h.Err = fmt.Errorf("%s does not exist", line.Path)
		}
	}
	hook := &program{stdout: io.Discard, stderr: io.Discard, root: p.root, dial: p.dial}
	var parsed *cli.Context
	app := hook.app()
	// Whatever the line says, nothing else may run.
	app.Commands = []*cli.Command{app.Command(name)}
	app.Commands[0].Action = func(c *cli.Context) (err error) {
		if h.Staging, err = stagingOf(c); cmp.Or(err, atMost(c, 1)) == nil {
			parsed = c
		}
		return cmp.Or(err, atMost(c, 1))
	}
	if err := app.RunContext(ctx, append([]string{app.Name}, rearrange(app, args).args...)); parsed == nil {
		h.Err = cmp.Or(err, errors.New("it only prints its help"))
		return nil, nil
	}
	h.Timeout, h.Offline, h.NoHeartbeat, h.RequireServer = parsed.Duration("timeout"), parsed.Bool("offline"), parsed.Bool("no-heartbeat"), parsed.Bool("require-server")
	h.Dir, h.OwnConfig = parsed.Args().First(), slices.Contains(hook.givenFlags, "config")
	h.Config, h.ConfigErr = hook.agentConfig(parsed)
	return hook, parsed
}

// readNodeFacts takes one look at the node and its servers, and reads the record of the last start.
func (p *program) readNodeFacts(ctx context.Context, c *cli.Context, f *status.Facts) {
	store := laststart.Store{Root: p.root}
	if f.AgentConfig != nil {
		store.DataDir = f.AgentConfig.DataDir
	}
	defer func() { f.LastStart, f.LastStartErr = store.Read() }()
	d, err := p.doctor(c, c.Args().First(), func(err error) error {
		if !errors.Is(err, settings.ErrNoTokenFile) {
			f.IgnoredErr = err
		}
		return nil
	})
	if f.NodeErr = err; err != nil {
		return
	}
	store.DataDir = d.Layout.DataDir
	if f.Unit != nil && f.Unit.MainPID != 0 {
		f.AgentStarted, _ = d.Host.StartedAt(f.Unit.MainPID) // It may have exited since.
	}
	if f.Node, f.NodeErr = d.Glance(ctx); f.NodeErr != nil || d.Client() == nil || f.Node.Identity.ID == "" {
		return
	}
	f.HasToken, f.OnlyThroughAgent = d.Cluster.Token != "", isLocalAgent(d, f.Node.Reach.Address)
	namespaces := map[string]bool{}
	for _, a := range f.Node.Allocs() {
		namespaces[cmp.Or(a.Spec().Namespace, "default")] = true
	}
	if len(namespaces) == 0 {
		namespaces["default"] = true
	}
	rights, err := d.Client().Rights(ctx, f.Node.Identity.ID, slices.Sorted(maps.Keys(namespaces)))
	f.Rights, f.RightsErr = &rights, err
}

func isLocalAgent(d *doctor.Doctor, address string) bool {
	u, err := url.Parse(address)
	return err == nil && slices.Contains([]string{d.Config().LocalHTTPAddr(), d.Config().LocalRPCAddr(), "127.0.0.1:4646"}, u.Host)
}
