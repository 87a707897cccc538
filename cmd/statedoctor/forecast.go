package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/status"
)

func (p *program) forecastCommand() *cli.Command {
	return &cli.Command{
		Name: "forecast", Usage: "say what a restart or a reboot would do to each task", ArgsUsage: "[DIR]",
		Flags: nodeFlags(append(eventFlags(),
			switchFlag("live", "ignored: a forecast never takes the lock"),
			bundleFlag(), formatFlag(), gatherTimeoutFlag(),
		)...),
		Action: p.forecast,
	}
}

// eventFlags describe what is forecast.
func eventFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag("reboot", "forecast a reboot of the machine"),
		&cli.DurationFlag{Name: "downtime", Usage: "`TIME` until the agent is back", DefaultText: "assumed"},
		&cli.StringFlag{Name: "to", Usage: "forecast an upgrade to Nomad `RELEASE`, such as 1.11.3"},
		unitFlag(),
	}
}

func unitFlag() cli.Flag {
	return &cli.StringFlag{Name: "unit", Value: systemd.DefaultUnit, Usage: "the agent's systemd `UNIT`", DefaultText: systemd.DefaultUnit}
}

func (p *program) forecast(c *cli.Context) error {
	event, err := forecastEvent(c)
	if err = errors.Join(err, atMost(c, 1)); err != nil {
		return err
	}
	result, err := p.lookAhead(c)
	if err != nil {
		return err
	}
	d := report.NewForecast(result, forecast.Predict(result.Node, event))
	p.code = d.ExitCode
	return present(p, d, p.page(c).Forecast)
}

// releaseNumber is a whole release: a line such as 1.9 does not say which fixes it has.
var releaseNumber = regexp.MustCompile(`^\d{1,4}\.\d{1,4}\.\d{1,4}(-[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?(\+[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?$`)

func forecastEvent(c *cli.Context) (forecast.Event, error) {
	e := forecast.Event{Reboot: c.Bool("reboot"), Downtime: c.Duration("downtime"), To: strings.TrimPrefix(strings.TrimSpace(c.String("to")), "v")}
	switch {
	case e.Downtime < 0:
		return e, fmt.Errorf("--downtime is %s, and must not be below zero", e.Downtime)
	case c.IsSet("to") && !releaseNumber.MatchString(e.To):
		return e, fmt.Errorf("--to is %q, and must be a whole release of Nomad, such as 1.11.3 or 1.8.11+ent", c.String("to"))
	}
	return e, nil
}

// lookAhead reads a bundle, or the node with no lock, so that it does not matter whether the agent runs.
func (p *program) lookAhead(c *cli.Context) (*doctor.Result, error) {
	if c.String("bundle") != "" {
		_, result, err := p.examine(c, c.Args().First())
		return result, err
	}
	d, err := p.doctor(c, c.Args().First(), fatal)
	if err != nil {
		return nil, err
	}
	d.Services = gather.OwnServices
	result, err := d.Scan(c.Context, true)
	if err != nil {
		return nil, err
	}
	p.addOutlook(c, d, result.Node)
	return result, c.Err()
}

// addOutlook adds the facts that only a forecast needs. It reads prestart's line and settings as that would.
func (p *program) addOutlook(c *cli.Context, d *doctor.Doctor, n *node.Node) {
	var h status.Hook
	p.parseHook(c.Context, d.LookAhead(c.Context, d.Request, n, c.String("unit")), laststart.Prestart, &h)
	// A shell's line cannot be parsed, and may still show the flag.
	observes := h.DryRun || h.Opaque && strings.Contains(strings.Join(h.Line.Args, " "), "-dry-run")
	n.Outlook.Prestart = node.HookLimits{Broken: h.Err != nil, Observes: observes, Offline: h.Offline, Only: h.Only, Skip: h.Skip, Allow: h.Allow}
}
