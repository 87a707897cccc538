package main

import (
	"context"
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/restart"
	"github.com/statedoctor/statedoctor/internal/result"
)

func (p *program) undoCommand() *cli.Command {
	own := []cli.Flag{
		switchFlag("list", "list past runs, and revert nothing"),
		&cli.StringFlag{Name: "run", Usage: "revert the run with this `ID`, not the last one"},
		switchFlag("force", "revert even if the agent has run since"),
	}
	return &cli.Command{
		Name: "undo", Usage: "take back the last repair", ArgsUsage: "[DIR]",
		Description: `It takes back the last run, passing over those of poststart. It puts back
records, directories, addresses and firewall rules, and names what it cannot
put back. With no terminal it does not ask.

A run that needed a stopped agent needs one again, and --force if the agent
has run since. Forcing the undo of a rebuilt state.db strands the tasks that
have started since. It exits 1 after a no.`,
		Flags:  nodeFlags(slices.Concat(own, changeFlags(), []cli.Flag{formatFlag(), verboseFlag(), noColorFlag()})...),
		Action: p.action(p.undo),
	}
}

type runList struct {
	Schema int              `json:"schema"`
	Runs   []result.PastRun `json:"runs"`
}

func (p *program) listRuns(ctx context.Context, o *options) error {
	if o.has("run") || o.force || o.restart {
		return errors.New("--list reverts nothing, so it cannot be combined with --run, --force or --restart")
	}
	d, err := p.strictDoctor(ctx, o)
	if err != nil {
		return err
	}
	runs, err := d.Target().Runs()
	if err != nil {
		return err
	}
	return present(p, runList{report.Schema, runs}, func(l runList) { p.page(o).Runs(l.Runs) })
}

func (p *program) undo(ctx context.Context, o *options) error {
	if o.list {
		return p.listRuns(ctx, o)
	}
	ctx, c, end, err := p.prepareChange(ctx, o)
	if err != nil {
		return err
	}
	talk := p.dialogue(o)
	show := func(u result.Undo) {
		talk.page.AgentState(u.Agent)
		talk.page.UndoPlan(u.Plan)
		talk.page.Notes(u.Notes)
	}
	u, err := restart.Undo(ctx, c.doctor, c.repair, c.restart, restart.Undoing{
		ID: o.run, Force: o.force,
		Approve: func(ctx context.Context, u result.Undo, restarts string) bool {
			if talk.asks {
				show(u)
			}
			return talk.ask(ctx, "Undo it", restarts)
		},
	})
	if end(); err != nil && u.Undone == nil {
		talk.page.Restarted(u.Restart)
		return err
	}
	if talk.declined {
		p.code = report.ExitFindings
	}
	table := func(report.UndoDocument) {
		switch {
		case u.Undone != nil:
			talk.page.Undone(u.Undone)
		case talk.declined:
			talk.page.Say("Nothing was changed.")
		default:
			show(u)
			talk.page.Notes([]string{"This was a dry run."})
		}
		talk.page.Restarted(u.Restart)
	}
	if err != nil {
		// The run is undone, and the agent did not start again.
		table(report.UndoDocument{})
		return err
	}
	return present(p, report.NewUndo(u), table)
}
