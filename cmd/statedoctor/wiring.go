package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/text"
)

// fatal is the attitude to a bad setting of every command but the hooks.
func fatal(err error) error { return err }

// checkSettings is the attitude of those commands to a mistake in the settings file.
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

// strictDoctor wires up a doctor for a command that a bad setting ends.
func (p *program) strictDoctor(ctx context.Context, o *options) (*doctor.Doctor, error) {
	if err := p.checkSettings(o); err != nil {
		return nil, err
	}
	return p.doctor(ctx, o, fatal)
}

// doctor wires up a doctor for the node. tolerate sees each setting that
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

// clusterOptions lays the flags over the NOMAD_* variables.
func (p *program) clusterOptions(o *options, tolerate func(error) error) (*cluster.Options, error) {
	env, given := api.DefaultConfig(), o.connection
	servers := &cluster.Options{
		Address:  cmp.Or(given.address, os.Getenv("NOMAD_ADDR")),
		Region:   cmp.Or(given.region, env.Region),
		HTTPAuth: os.Getenv("NOMAD_HTTP_AUTH"),
		TLS: api.TLSConfig{
			CACert:        cmp.Or(given.tls.CACert, env.TLSConfig.CACert),
			CAPath:        cmp.Or(given.tls.CAPath, env.TLSConfig.CAPath),
			ClientCert:    cmp.Or(given.tls.ClientCert, env.TLSConfig.ClientCert),
			ClientKey:     cmp.Or(given.tls.ClientKey, env.TLSConfig.ClientKey),
			TLSServerName: cmp.Or(given.tls.TLSServerName, env.TLSConfig.TLSServerName),
			Insecure:      given.tls.Insecure || env.TLSConfig.Insecure,
		},
		ConsulAddress: given.consulAddress,
		Dial:          p.dial,
	}
	var err error
	if servers.Token, err = p.token(o, env.SecretID, tolerate); err != nil {
		return nil, err
	}
	if err := servers.Validate(); err != nil {
		if tolerate(err) != nil {
			return nil, err
		}
		servers.Address, servers.TLS = "", api.TLSConfig{}
	}
	return servers, nil
}

// token is the first of --token, --token-file, the variable's and the usual file's.
func (p *program) token(o *options, variable string, tolerate func(error) error) (string, error) {
	if o.connection.token != "" {
		return typedToken("--token", o.connection.token, tolerate)
	}
	// An empty --token leaves out the files.
	if path := o.connection.tokenFile; path != "" && !o.has("token") {
		token, err := settings.ReadToken(path)
		if token != "" || err != nil && tolerate(err) != nil {
			return token, err
		}
		return typedToken("NOMAD_TOKEN", variable, tolerate)
	}
	if token, err := typedToken("NOMAD_TOKEN", variable, tolerate); token != "" || err != nil || o.has("token") {
		return token, err
	}
	token, err := settings.ReadToken(filepath.Join(p.root, settings.TokenPath))
	// Only root may read the usual file, and any user may scan a copy.
	if err == nil || errors.Is(err, settings.ErrNoTokenFile) || errors.Is(err, fs.ErrPermission) {
		return token, nil
	}
	return "", tolerate(err)
}

func typedToken(source, typed string, tolerate func(error) error) (string, error) {
	token, err := settings.CleanToken(typed)
	if err != nil {
		return "", tolerate(fmt.Errorf("%s %w", source, err))
	}
	return token, nil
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
