package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/text"
)

// settingsState is what applySettings found.
type settingsState struct {
	settings    settings.Settings
	settingsErr error
	// givenFlags are those of the command line itself.
	givenFlags []string
}

// rooted returns where paths of the machine are.
func (p *program) rooted(paths ...string) (real []string) {
	for _, path := range paths {
		real = append(real, filepath.Join(p.root, path))
	}
	return real
}

func hasFlag(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(f cli.Flag) bool { return f.Names()[0] == name })
}

// applySettings runs before each command that works on a node. It gives the flags
// that were not on the command line their values from the settings file.
func (p *program) applySettings(c *cli.Context) error {
	if c.String("bundle") != "" {
		return nil
	}
	p.givenFlags = c.LocalFlagNames()
	s, err := settings.Read(filepath.Join(p.root, settings.Path))
	// The file's directories go with the file's config.
	if p.settings, p.settingsErr = s, err; c.IsSet("config") {
		p.settings.DataDir, p.settings.StateDir, p.settings.AllocDir = "", "", ""
	}
	values := map[string][]string{"config": p.rooted(s.Config...), "address": {s.Address}, "unit": {s.Unit}}
	switch name := c.Command.Name; {
	case isHook(name):
		values["only"], values["skip"], values["allow"], values["budget"] = s.Only, s.Skip, s.Allow, []string{s.Budget}
		values["timeout"] = []string{map[string]string{"prestart": s.PrestartTimeout, "poststart": s.PoststartTimeout}[name]}
		values["hold"], values["no-heartbeat"] = []string{s.Hold}, []string{fmt.Sprint(s.NoHeartbeat)}
		if s.WriteServers != "" {
			values["write-servers"] = p.rooted(s.WriteServers)
		}
		// No flag makes a hook repair on a node that is being observed.
		if s.DryRun {
			if err := c.Set("dry-run", "true"); err != nil {
				return err
			}
		}
	case err == nil, errors.Is(err, settings.ErrNoMode), name == "status":
	case name == "scan", errors.Is(err, fs.ErrPermission):
		// Monitoring goes on, and shows what the hooks recorded about the mistake.
		fmt.Fprintln(p.stderr, "statedoctor: warning: continuing without some settings:", text.Plain(err.Error()))
	default:
		return err
	}
	if os.Getenv("NOMAD_ADDR") != "" {
		delete(values, "address")
	}
	for name, list := range values {
		if !hasFlag(c.Command, name) || c.IsSet(name) {
			continue
		}
		for _, value := range list {
			if value == "" {
				continue
			}
			if err := c.Set(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// loadConfig reads the agent's config, from the usual place if there are no paths,
// and lays the directories that the agent gets as flags over it.
func (p *program) loadConfig(paths []string, flags settings.Settings) (*agentconf.Config, error) {
	if len(paths) == 0 {
		standard := filepath.Join(p.root, agentconf.DefaultPath)
		if _, err := os.Stat(standard); !errors.Is(err, fs.ErrNotExist) {
			paths = []string{standard}
		}
	}
	config, err := agentconf.Load(paths)
	if err != nil {
		return nil, err
	}
	p.setDirs(config, flags)
	return config, nil
}

func (p *program) setDirs(config *agentconf.Config, flags settings.Settings) {
	config.DataDir, config.StateDir, config.AllocDir = cmp.Or(flags.DataDir, config.DataDir), cmp.Or(flags.StateDir, config.StateDir), cmp.Or(flags.AllocDir, config.AllocDir)
	if p.root != "" {
		config.Rebase(p.root)
	}
}
