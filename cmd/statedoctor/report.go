package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

func (p *program) reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "merge many nodes' JSON reports into one table", ArgsUsage: "FILE...",
		Flags:  []cli.Flag{formatFlag(), switchFlag("no-color", "never use colour")},
		Action: p.report,
	}
}

func (p *program) report(c *cli.Context) error {
	if !c.Args().Present() {
		return errors.New("report needs files of `scan --format json`, or - for standard input")
	}
	var fleet report.Fleet
	var unread []report.FleetNode
	for _, path := range c.Args().Slice() {
		raw, err := p.readReports(path)
		if err == nil {
			err = fleet.Add(path, raw)
		}
		if err != nil {
			unread = append(unread, report.FleetNode{File: path, ExitCode: report.ExitCannotRun, Problem: err.Error()})
		}
	}
	if len(fleet.Nodes) == 0 {
		return errors.New(unread[0].Problem)
	}
	// One bad file must not hide the rest of the fleet.
	fleet.Nodes = append(fleet.Nodes, unread...)
	fleet.Merge()
	for _, bad := range unread {
		fmt.Fprintln(p.stderr, "statedoctor:", text.Plain(bad.Problem))
		fleet.ExitCode = report.ExitCannotRun
	}
	p.code = fleet.ExitCode
	return present(p, &fleet, p.page(c).Fleet)
}

func (p *program) readReports(path string) ([]byte, error) {
	if path != "-" {
		return fsutil.ReadFile(path, report.MaxReportBytes)
	}
	return fsutil.ReadAll(p.stdin, "standard input", report.MaxReportBytes)
}
