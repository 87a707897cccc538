package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/status"
)

func (p *program) statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "say if the hooks protect this node, or wait for it", ArgsUsage: "[DIR]",
		Description: "It asks the servers as the hooks would, without your NOMAD_* variables,\nunless it is given DIR or a connection flag. It also shows what the hooks\ndid at the last start. It changes nothing." + waitHelp,
		Flags: nodeFlags(switchFlag("wait", "wait until all that should run here works"),
			switchFlag("allow-ineligible", "with --wait, let an ineligible node pass"), formatFlag(),
			&cli.DurationFlag{Name: "timeout", Value: statusTimeout, Usage: "give up after `TIME`", DefaultText: "30s; 5m with --wait"}, verboseFlag(), noColorFlag()),
		Action: p.action(p.status),
	}
}

const statusTimeout = 30 * time.Second

func (p *program) status(ctx context.Context, o *options) error {
	if o.given["wait"] == "true" {
		return p.statusWait(ctx, o)
	} else if o.has("allow-ineligible") {
		return errors.New("--allow-ineligible needs --wait")
	}
	f := p.statusFacts(ctx, o)
	d := report.NewStatus(status.Judge(f), programVersion())
	p.code = d.ExitCode
	return present(p, d, func(d report.StatusDocument) { p.page(o).Status(d.Status, f.Now) })
}

func (p *program) statusFacts(ctx context.Context, o *options) *status.Facts {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(o.timeout, statusTimeout))
	defer cancel()
	f, asker := p.hookFacts(ctx, o)
	p.readNodeFacts(ctx, asker, f)
	return f
}

// namesNode reports whether the command line says which node is meant, or how to reach its servers.
func namesNode(o *options) bool {
	return o.dir != "" || slices.ContainsFunc(slices.Collect(maps.Keys(o.given)), func(name string) bool {
		return !slices.Contains([]string{"unit", "format", "timeout", "verbose", "no-color", "wait", "allow-ineligible"}, name)
	})
}

// hookFacts reads the unit and the hooks. It also returns the options with which to ask the servers.
func (p *program) hookFacts(ctx context.Context, o *options) (*status.Facts, *options) {
	own := namesNode(o)
	if !own {
		forgetClusterVariables()
	}
	f := &status.Facts{Now: time.Now(), UnitName: agent.FindUnit(ctx, p.query(o)), SettingsErr: o.settingsErr}
	p.readUnitFacts(ctx, f)
	hooks := p.readHooks(f)
	p.readConfigs(ctx, f, hooks)
	// poststart is the hook that uses the token.
	asker := o
	for i, hook := range hooks {
		if !own && hook != nil && (f.Hooks[i].Line != nil || asker == o) {
			asker = hook
		}
	}
	return f, asker
}

func (p *program) readUnitFacts(ctx context.Context, f *status.Facts) {
	read := systemd.Read
	if p.root != "" {
		read = p.capturedUnit
	}
	if f.Unit, f.UnitErr = read(ctx, f.UnitName); f.UnitErr == nil {
		f.UnitName = f.Unit.Name
	}
}

// capturedUnit stands in for systemd on a node that is not this machine.
func (p *program) capturedUnit(context.Context, string) (*systemd.Unit, error) {
	if p.unit == nil {
		return nil, systemd.ErrNoUnit
	}
	return p.unit, nil
}

// readNodeFacts takes one look at the node and its servers, and reads the record of the last start.
func (p *program) readNodeFacts(ctx context.Context, o *options, f *status.Facts) {
	store := laststart.Store{Root: p.root}
	if f.AgentConfig != nil {
		store.DataDir = f.AgentConfig.DataDir
	}
	defer func() {
		if f.LastStart, f.LastStartErr = store.Read(); f.Node != nil {
			f.LastStart = cmp.Or(f.Node.LastStartNow(), f.LastStart)
		}
	}()
	d, err := p.doctor(ctx, o, func(err error) error {
		if !errors.Is(err, settings.ErrNoTokenFile) {
			f.IgnoredErr = err
		}
		return nil
	})
	if f.NodeErr = err; err != nil {
		return
	}
	store.DataDir = d.Layout.DataDir
	glance := d.Usual
	glance.Access, glance.Services = gather.Beside, gather.NoServices
	n, err := d.Look(ctx, glance)
	if f.NodeErr = err; err != nil {
		return
	}
	if f.Node = n; d.Client() == nil || n.Identity.ID == "" {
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
