package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

func (p *program) reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "merge many nodes' JSON reports into one table", ArgsUsage: "FILE...",
		Flags:  mergeFlags(),
		Action: p.action(p.report),
	}
}

// mergeFlags say how merged reports are shown.
func mergeFlags() []cli.Flag {
	return []cli.Flag{
		formatFlag(), switchFlag("verbose", "also show each node's findings in full"), noColorFlag(),
		switchFlag("forecast", "say which nodes need a drain first"),
	}
}

func (p *program) report(_ context.Context, o *options) error {
	if len(o.args) == 0 {
		return errors.New("report needs files of `scan --format json`, or - for standard input")
	}
	fleet := report.Fleet{Forecasts: o.forecast}
	var failures []error
	for _, path := range o.args {
		file, err := p.readScans(path)
		for _, d := range file.Scans {
			fleet.Add(path, d)
		}
		// Among several reports, other text may be all that one node printed.
		if len(file.Scans) > 1 && file.SkippedLines > 0 && err == nil {
			fmt.Fprintf(p.stderr, "statedoctor: warning: %s has %s, and %s of other text; check that no node is missing\n",
				text.Plain(path), text.Count(len(file.Scans), "report"), text.Count(file.SkippedLines, "line"))
		}
		// One bad file must not hide the rest of the fleet.
		if err != nil {
			fleet.AddUnread(path, err)
			failures = append(failures, err)
		}
	}
	// An empty file stands for a node that did not answer, so it is listed even if all are empty.
	if len(failures) == len(fleet.Nodes) && !slices.ContainsFunc(failures, func(err error) bool { return errors.Is(err, report.ErrEmpty) }) {
		return failures[0]
	}
	return p.showFleet(o, &fleet, failures...)
}

func (p *program) readScans(path string) (report.ScanFile, error) {
	var raw []byte
	var err error
	if path == "-" {
		raw, err = fsutil.ReadAll(p.stdin, "standard input", report.MaxReportBytes)
	} else {
		raw, err = fsutil.ReadFile(path, report.MaxReportBytes)
	}
	if err != nil {
		return report.ScanFile{}, err
	}
	return report.ReadScans(path, raw)
}

// showFleet merges and prints the reports. Failures make the exit code 3, but hide no result.
func (p *program) showFleet(o *options, fleet *report.Fleet, failures ...error) error {
	fleet.Merge()
	if len(failures) > 0 {
		fleet.Error, fleet.ExitCode = failures[0].Error(), report.ExitCannotRun
	}
	p.code = fleet.ExitCode
	err := present(p, fleet, p.page(o).Fleet)
	for _, failure := range failures {
		fmt.Fprintln(p.stderr, "statedoctor:", text.Plain(failure.Error()))
	}
	return err
}
