package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) forecastCommand() *cli.Command {
	return &cli.Command{
		Name: "forecast", Usage: "say what a restart or a reboot would do to each task", ArgsUsage: "[DIR]",
		Flags:  nodeFlags(append(eventFlags(), bundleFlag(), formatFlag(), gatherTimeoutFlag(), verboseFlag(), noColorFlag())...),
		Action: p.action(p.forecast),
	}
}

// eventFlags describe what is forecast.
func eventFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag("reboot", "forecast a reboot of the machine"),
		&cli.DurationFlag{Name: "downtime", Usage: "`TIME` until the agent is back", DefaultText: "as last boot"},
		&cli.StringFlag{Name: "to", Usage: "forecast an upgrade to Nomad `RELEASE`, such as 1.11.3"},
	}
}

func (p *program) forecast(ctx context.Context, o *options) error {
	event, err := forecastEvent(o)
	if err != nil {
		return err
	}
	// With no lock, it does not matter whether the agent runs.
	o.live, o.ownServices = true, true
	d, found, err := p.examine(ctx, o)
	if err != nil {
		return err
	}
	if d != nil {
		p.addOutlook(ctx, d, found.Node)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	document := report.NewForecast(found, forecast.Predict(found.Node, event))
	p.code = document.ExitCode
	return present(p, document, p.page(o).Forecast)
}

// releaseNumber is a whole release: a line such as 1.9 does not say which fixes it has.
var releaseNumber = regexp.MustCompile(`^\d{1,4}\.\d{1,4}\.\d{1,4}(-[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?(\+[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?$`)

func forecastEvent(o *options) (forecast.Event, error) {
	e := forecast.Event{Reboot: o.reboot, Downtime: o.downtime, To: strings.TrimPrefix(strings.TrimSpace(o.to), "v")}
	switch {
	case e.Downtime < 0:
		return e, fmt.Errorf("--downtime is %s, and must not be below zero", e.Downtime)
	case o.has("to") && !releaseNumber.MatchString(e.To):
		return e, fmt.Errorf("--to is %q, and must be a whole release of Nomad, such as 1.11.3 or 1.8.11+ent", o.to)
	}
	return e, nil
}

// addOutlook adds the facts that only a forecast needs.
func (p *program) addOutlook(ctx context.Context, d *doctor.Doctor, n *node.Node) {
	d.LookAhead(ctx, d.Usual, n, cmp.Or(n.AgentStatus.Unit, d.Agent.UnitName))
}
