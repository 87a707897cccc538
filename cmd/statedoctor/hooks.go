package main

import (
	"errors"
	"path/filepath"
	"runtime"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/dropin"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
)

func (p *program) hooksCommand() *cli.Command {
	return &cli.Command{
		Name: "hooks", Usage: "turn the fixes at every start of the agent on or off", ArgsUsage: "on|observe|off",
		Description: "on       apply safe fixes at every start of the agent's unit\n" +
			"observe  only record what would be done at every start\n" +
			"off      start the unit without statedoctor\n\n" +
			"It never restarts Nomad. Its first word is \"changed:\" or \"unchanged:\".",
		Flags:  []cli.Flag{unitFlag(), formatFlag()},
		Action: p.setHooks,
	}
}

func (p *program) setHooks(c *cli.Context) error {
	if c.NArg() != 1 {
		return errors.New("hooks needs one of on, observe and off; `statedoctor status` says how they are now")
	}
	machine := dropin.Machine{Root: p.root, Programs: []string{dropin.PackagedProgram}}
	if p.root == "" {
		if runtime.GOOS != "linux" {
			return errors.New("the hooks need Linux and systemd")
		}
		machine = dropin.ThisMachine()
	}
	unit := c.String("unit")
	// A mistake in the settings must not keep the hooks from being turned off. on and observe report it.
	if s, _ := settings.Read(filepath.Join(p.root, settings.Path)); !c.IsSet("unit") && s.Unit != "" {
		unit = s.Unit
	}
	outcome, err := machine.Set(c.Context, unit, dropin.Mode(c.Args().First()))
	if err != nil {
		return err
	}
	return present(p, report.NewHooks(outcome), func(d report.HooksDocument) {
		p.page(c).Hooks(d)
		if d.SystemdRunning && d.Mode != dropin.Off {
			p.page(c).Blank()
			// The switch has worked, whatever status finds.
			(&program{stdout: p.stdout, stderr: p.stderr}).run(c.Context, []string{"status", "--unit", d.Unit})
		}
	})
}
