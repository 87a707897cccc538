package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/settings"
)

// options is a command line, read once, with the settings file beneath it. A flag that the command lacks has its zero value.
type options struct {
	command string
	// args are the words that are no flags. dir is the last of them, if the command takes DIR and got it.
	args []string
	dir  string
	// given has the value of each flag that was on the command line, as it was typed there last.
	given map[string]string

	format           string
	verbose, noColor bool
	metricsFile      string
	output           string
	showSecrets      bool

	// These say which node, and how to look at it.
	configs                    []string
	unit, bundle               string
	live, offline, ownServices bool
	timeout                    time.Duration
	connection                 connection

	// These say what may be done to it.
	policy                            gate.Policy
	dryRun, yes, restart, noHeartbeat bool
	stop, force, list                 bool
	run                               string

	// These are the hooks' own.
	budget, hold  time.Duration
	requireServer bool
	writeServers  string

	// These are those of a forecast, and of a fleet.
	reboot, forecast   bool
	downtime           time.Duration
	to                 string
	nodePool           string
	datacenters, nodes []string
	namespace          string

	settings settings.Settings
	// settingsErr is a mistake in the settings file. The other settings still count.
	settingsErr error
}

// connection is how the servers and Consul are reached, before the NOMAD_* variables are laid beneath it.
type connection struct {
	address, region, consulAddress string
	token, tokenFile               string
	tls                            api.TLSConfig
}

func (o *options) has(flag string) bool {
	_, given := o.given[flag]
	return given
}

// readOptions is the one place that reads a command's flags and arguments.
func (p *program) readOptions(c *cli.Context, command *cli.Command) (*options, error) {
	o := &options{
		command: command.Name, args: c.Args().Slice(), given: map[string]string{},
		format: c.String("format"), verbose: c.Bool("verbose"), noColor: c.Bool("no-color"), metricsFile: c.String("metrics-file"),
		output: c.String("output"), showSecrets: c.Bool("show-secrets"),
		configs: c.StringSlice("config"), unit: c.String("unit"), bundle: c.String("bundle"),
		live: c.Bool("live"), offline: c.Bool("offline"), ownServices: c.Bool("own-services"), timeout: c.Duration("timeout"),
		connection: connection{
			address: c.String("address"), region: c.String("region"), consulAddress: c.String("consul-address"),
			token: c.String("token"), tokenFile: c.String("token-file"),
			tls: api.TLSConfig{
				CACert: c.String("ca-cert"), CAPath: c.String("ca-path"), ClientCert: c.String("client-cert"), ClientKey: c.String("client-key"),
				TLSServerName: c.String("tls-server-name"), Insecure: c.Bool("tls-skip-verify"),
			},
		},
		policy: gate.Policy{SafeOnly: c.Bool("safe-only"), AllocPrefix: c.String("alloc")},
		dryRun: c.Bool("dry-run"), yes: c.Bool("yes"), restart: c.Bool("restart"), noHeartbeat: c.Bool("no-heartbeat"),
		stop: c.Bool("stop"), force: c.Bool("force"), list: c.Bool("list"), run: c.String("run"),
		budget: c.Duration("budget"), hold: c.Duration("hold"), requireServer: c.Bool("require-server"), writeServers: c.String("write-servers"),
		reboot: c.Bool("reboot"), forecast: c.Bool("forecast"), downtime: c.Duration("downtime"), to: c.String("to"),
		nodePool: c.String("node-pool"), nodes: c.StringSlice("node"), namespace: c.String("namespace"),
		datacenters: strings.FieldsFunc(c.String("datacenters"), func(r rune) bool { return r == ',' }),
	}
	for _, f := range command.Flags {
		if name := f.Names()[0]; c.IsSet(name) {
			o.given[name] = c.String(name)
		}
	}
	for name, ids := range map[string]*[]string{"only": &o.policy.Only, "skip": &o.policy.Skip, "allow": &o.policy.Allow} {
		var err error
		if o.has(name) {
			if *ids, err = settings.CheckIDs(c.StringSlice(name)); err != nil {
				return nil, fmt.Errorf("--%s %w", name, err)
			}
		}
	}
	if err := cmp.Or(o.takeArgs(command), o.validate(command)); err != nil {
		return nil, err
	}
	if o.bundle == "" && (hasFlag(command, "config") || hasFlag(command, "unit")) {
		o.settings, o.settingsErr = settings.Read(filepath.Join(p.root, settings.Path))
		o.applySettings(p.root)
	}
	return o, nil
}

// optionsOf reads a command line that is not being run, such as a hook's in the unit.
func (p *program) optionsOf(name string, args []string) (*options, error) {
	app := p.app()
	line, command := rearrange(app, args), app.Command(name)
	if line.command != name {
		return nil, fmt.Errorf("it runs %q", line.command)
	}
	set := flag.NewFlagSet(name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, f := range command.Flags {
		if err := f.Apply(set); err != nil {
			return nil, err
		}
	}
	if err := set.Parse(line.args[1:]); errors.Is(err, flag.ErrHelp) {
		return nil, errors.New("it only prints its help")
	} else if err != nil {
		return nil, err
	}
	return p.readOptions(cli.NewContext(app, set, nil), command)
}

func hasFlag(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(f cli.Flag) bool { return f.Names()[0] == name })
}

// takeArgs refuses the arguments that a command would otherwise ignore. It goes by those that --help shows.
func (o *options) takeArgs(command *cli.Command) error {
	shown := strings.Fields(command.ArgsUsage)
	switch takesAny := strings.HasSuffix(command.ArgsUsage, "...") || strings.Contains(command.ArgsUsage, "TEXT"); {
	case len(o.args) > len(shown) && !takesAny:
		return fmt.Errorf("unexpected argument %q; see statedoctor %s --help", o.args[len(shown)], o.command)
	case len(o.args) == len(shown) && strings.HasSuffix(command.ArgsUsage, "[DIR]"):
		o.dir = o.args[len(o.args)-1]
	}
	return nil
}

// first is the first argument, or empty.
func (o *options) first() string { return cmp.Or(o.args[:min(len(o.args), 1)]...) }

func (o *options) validate(command *cli.Command) error {
	for _, f := range command.Flags {
		if values := outlineFlag(f).Values.Words; f.Names()[0] == "format" && !slices.Contains(values, o.format) {
			return fmt.Errorf("--format is %q, and must be one of %s", o.format, strings.Join(values, ", "))
		}
	}
	for name, d := range map[string]time.Duration{"timeout": o.timeout, "budget": o.budget, "hold": o.hold} {
		if o.has(name) && d <= 0 {
			return fmt.Errorf("--%s is %s, and must be above zero", name, d)
		}
	}
	switch {
	case o.has("alloc") && o.policy.AllocPrefix == "":
		return errors.New("--alloc is empty; leave it out for every allocation")
	case o.has("unit") && o.unit == "":
		return errors.New("--unit is empty; leave it out to have the agent's unit found")
	// This also keeps a slip from replacing a file such as state.db.
	case o.has("metrics-file") && filepath.Ext(o.metricsFile) != ".prom":
		return fmt.Errorf("--metrics-file is %q, and must end in .prom, as node_exporter reads no other file", o.metricsFile)
	case o.live && o.restart:
		return errors.New("--live never stops the agent and --restart does; give one of them")
	case o.bundle != "" && (o.dir != "" || o.live):
		return errors.New("--bundle is read instead of the node, so it cannot be combined with DIR or --live")
	case o.bundle != "" && o.showSecrets:
		return errors.New("a bundle holds no secrets, so --show-secrets needs the node itself")
	}
	return nil
}

// applySettings gives the flags that were not on the command line their values from the settings file.
func (o *options) applySettings(root string) {
	s := o.settings
	if !o.has("address") && os.Getenv("NOMAD_ADDR") == "" {
		o.connection.address = s.Address
	}
	if !isHook(o.command) {
		return
	}
	// No flag makes a hook repair on a node that is being observed.
	o.dryRun = o.dryRun || s.DryRun
	setUnlessGiven(o, "only", &o.policy.Only, s.Only)
	setUnlessGiven(o, "skip", &o.policy.Skip, s.Skip)
	setUnlessGiven(o, "allow", &o.policy.Allow, s.Allow)
	setUnlessGiven(o, "no-heartbeat", &o.noHeartbeat, s.NoHeartbeat && o.command == "prestart")
	if s.WriteServers != "" {
		setUnlessGiven(o, "write-servers", &o.writeServers, filepath.Join(root, s.WriteServers))
	}
	duration := func(name string, to *time.Duration, setting string) {
		// One that is not set does not parse, and one that is has been checked.
		if d, err := time.ParseDuration(setting); err == nil {
			setUnlessGiven(o, name, to, d)
		}
	}
	duration("budget", &o.budget, s.Budget)
	duration("hold", &o.hold, s.Hold)
	duration("timeout", &o.timeout, map[string]string{"prestart": s.PrestartTimeout, "poststart": s.PoststartTimeout}[o.command])
}

func setUnlessGiven[T any](o *options, flag string, to *T, value T) {
	if !o.has(flag) {
		*to = value
	}
}

// query is what the options say of where the agent is.
func (p *program) query(o *options) agent.Query {
	return agent.Query{
		Root: p.root, CapturedUnit: p.unit, Dir: o.dir, Configs: o.configs, Settings: o.settings, Unit: o.unit,
		Hook: isHook(o.command), BeforeStart: o.command == "prestart",
	}
}
