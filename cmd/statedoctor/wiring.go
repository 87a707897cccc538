package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/settings"
)

// requestTimeout bounds one request while a person is waiting.
const requestTimeout = gather.DefaultRequestTimeout

// fatal is the attitude to a bad setting of every command but the hooks.
func fatal(err error) error { return err }

// doctor wires up a doctor for the node in dir. tolerate sees each setting that
// could be done without, and returns nil to go on without it.
func (p *program) doctor(c *cli.Context, dir string, tolerate func(error) error) (*doctor.Doctor, error) {
	config, err := p.agentConfig(c)
	if err != nil {
		if dir == "" || tolerate(err) != nil {
			return nil, err
		}
		config = &agentconf.Config{}
		p.setDirs(config, settings.Settings{})
	}
	layout, err := config.Locate(dir)
	if err != nil {
		return nil, err
	}
	r := gather.Request{Budget: cmp.Or(c.Duration("timeout"), time.Minute)}
	if c.Bool("own-services") {
		r.Services = gather.OwnServices
	}
	if isTerminal(p.stderr) {
		r.Progress = newProgress(p.stderr, progressDelay).report
	}
	var options *cluster.Options
	if !c.Bool("offline") {
		if options, err = p.clusterOptions(c, tolerate); err != nil {
			return nil, err
		}
	}
	return &doctor.Doctor{Gatherer: gather.New(layout, config, gather.HostOf(layout, config, p.root), options, p.settings.DryRun), Request: r}, nil
}

func (p *program) agentConfig(c *cli.Context) (*agentconf.Config, error) {
	return p.loadConfig(c.StringSlice("config"), p.settings)
}

// clusterOptions lays the flags over the NOMAD_* variables.
func (p *program) clusterOptions(c *cli.Context, tolerate func(error) error) (*cluster.Options, error) {
	env := api.DefaultConfig()
	o := &cluster.Options{
		Address:  cmp.Or(c.String("address"), os.Getenv("NOMAD_ADDR")),
		Region:   cmp.Or(c.String("region"), env.Region),
		HTTPAuth: os.Getenv("NOMAD_HTTP_AUTH"),
		TLS: api.TLSConfig{
			CACert:        cmp.Or(c.String("ca-cert"), env.TLSConfig.CACert),
			CAPath:        cmp.Or(c.String("ca-path"), env.TLSConfig.CAPath),
			ClientCert:    cmp.Or(c.String("client-cert"), env.TLSConfig.ClientCert),
			ClientKey:     cmp.Or(c.String("client-key"), env.TLSConfig.ClientKey),
			TLSServerName: cmp.Or(c.String("tls-server-name"), env.TLSConfig.TLSServerName),
			Insecure:      c.Bool("tls-skip-verify") || env.TLSConfig.Insecure,
		},
		ConsulAddress: c.String("consul-address"),
		Dial:          p.dial,
	}
	source, typed := "--token", c.String("token")
	if typed == "" {
		source, typed = "NOMAD_TOKEN", env.SecretID
	}
	var err error
	if o.Token, err = settings.CleanToken(typed); err != nil {
		if err = fmt.Errorf("%s %w", source, err); tolerate(err) != nil {
			return nil, err
		}
	}
	if path := c.String("token-file"); path != "" && !c.IsSet("token") {
		token, err := settings.ReadToken(path)
		if err != nil && tolerate(err) != nil {
			return nil, err
		}
		o.Token = cmp.Or(token, o.Token)
	} else if o.Token == "" && !c.IsSet("token") {
		// Only root may read the usual file, and any user may scan a copy.
		token, err := settings.ReadToken(filepath.Join(p.root, settings.TokenPath))
		if err != nil && !errors.Is(err, settings.ErrNoTokenFile) && !errors.Is(err, fs.ErrPermission) && tolerate(err) != nil {
			return nil, err
		}
		o.Token = token
	}
	if err := o.Validate(); err != nil {
		if tolerate(err) != nil {
			return nil, err
		}
		o.Address, o.TLS = "", api.TLSConfig{}
	}
	return o, nil
}

// examine scans the node in dir, or judges a bundle. The doctor is nil for a bundle.
func (p *program) examine(c *cli.Context, dir string) (*doctor.Doctor, *doctor.Result, error) {
	if path := c.String("bundle"); path != "" {
		if dir != "" || c.Bool("live") {
			return nil, nil, errors.New("--bundle is read instead of the node, so it cannot be combined with DIR or --live")
		}
		n, err := p.readBundle(path)
		if err != nil {
			return nil, nil, err
		}
		return nil, doctor.Judge(n), nil
	}
	d, err := p.doctor(c, dir, fatal)
	if err != nil {
		return nil, nil, err
	}
	result, err := d.Scan(c.Context, c.Bool("live"))
	return d, result, suggestLive(err)
}

func suggestLive(err error) error {
	if errors.Is(err, doctor.ErrAgentRunning) {
		return fmt.Errorf("%w; add --live to read the node while it runs", err)
	}
	return err
}
