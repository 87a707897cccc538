package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/symptom"
	"github.com/statedoctor/statedoctor/internal/text"
)

type checkList struct {
	Schema int            `json:"schema"`
	Checks []checks.Check `json:"checks"`
}

func (p *program) explainCommand() *cli.Command {
	return &cli.Command{
		Name: "explain", Usage: "explain a Nomad error message, or a check", ArgsUsage: "[CHECK | TEXT | -]",
		Description: "With no argument, lists the checks. With a check's ID, describes it.\n" +
			"With an error line, or with - and a log on standard input, names the checks\n" +
			"that apply and the next command:\n\n" +
			"journalctl -u nomad -b | statedoctor explain -",
		Flags:  []cli.Flag{formatFlag()},
		Action: p.action(p.explain),
	}
}

func (p *program) explain(_ context.Context, o *options) error {
	argument := strings.Join(o.args, " ")
	check, unknown := findCheck(argument)
	switch {
	case len(o.args) == 0:
		return present(p, checkList{report.Schema, checks.All()}, func(l checkList) { p.page(o).Checks(l.Checks) })
	case unknown == nil:
		return present(p, checkList{report.Schema, []checks.Check{check}}, func(checkList) { p.page(o).Check(check) })
	case argument == "-":
		seen, err := symptom.ReadLog(p.stdin)
		if err != nil {
			return fmt.Errorf("cannot read the log on standard input: %w", err)
		}
		return present(p, report.NewExplanation(seen), p.page(o).Explanation)
	}
	// An error only says that the text is no log. A line that a terminal has wrapped is tried again as one.
	seen, _ := symptom.ReadLog(strings.NewReader(argument))
	words := strings.Fields(argument)
	if len(seen) == 0 {
		seen, _ = symptom.ReadLog(strings.NewReader(strings.Join(words, " ")))
	}
	switch {
	case len(seen) > 0:
		return present(p, report.NewExplanation(seen), p.page(o).Explanation)
	case isFile(argument):
		return fmt.Errorf("to explain the log in a file, use `statedoctor explain - < %s`", text.Command(argument))
	case len(words) > 1:
		// The text is not repeated, since a log line can hold a secret.
		return errors.New("that is neither a check nor an error that statedoctor knows; `statedoctor scan` examines the node itself")
	}
	return unknown
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func findCheck(id string) (checks.Check, error) {
	all := checks.All()
	i := slices.IndexFunc(all, func(c checks.Check) bool { return c.ID == id })
	if i < 0 {
		return checks.Check{}, fmt.Errorf("there is no check %q; `statedoctor explain` lists them", id)
	}
	return all[i], nil
}
