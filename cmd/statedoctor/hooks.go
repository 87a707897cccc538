package main

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/dropin"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/status"
)

func (p *program) hooksCommand() *cli.Command {
	return &cli.Command{
		Name: "hooks", Usage: "turn the fixes at every start of the agent on or off", ArgsUsage: "on|observe|off",
		Description: "on       apply safe fixes at every start of the agent's unit\n" +
			"observe  only record what would be done at every start\n" +
			"off      start the unit without statedoctor\n\n" +
			"It never restarts Nomad. Its first word is \"changed:\" or \"unchanged:\".",
		Flags:  []cli.Flag{unitFlag(), formatFlag()},
		Action: p.action(p.setHooks),
	}
}

func (p *program) setHooks(ctx context.Context, o *options) error {
	if len(o.args) == 0 {
		return errors.New("hooks needs one of on, observe and off; `statedoctor status` says how they are now")
	}
	machine := dropin.Machine{Root: p.root, Programs: []string{dropin.PackagedProgram}}
	if p.root == "" {
		if runtime.GOOS != "linux" {
			return errors.New("the hooks need Linux and systemd")
		}
		machine = dropin.ThisMachine()
	}
	// A mistake in the settings must not keep the hooks from being turned off. on and observe report it.
	outcome, err := machine.Set(ctx, machine.FindUnit(ctx, p.query(o)), dropin.Mode(o.first()))
	if err != nil {
		return err
	}
	return present(p, report.NewHooks(outcome), func(d report.HooksDocument) {
		p.page(o).Hooks(d)
		if d.SystemdRunning && d.Mode != dropin.Off {
			p.page(o).Blank()
			// The switch has worked, whatever status finds.
			o.unit = d.Unit
			o.settings, o.settingsErr = settings.Read(filepath.Join(p.root, settings.Path))
			f := p.statusFacts(ctx, o)
			p.page(o).Status(status.Judge(f), f.Now)
		}
	})
}
