package main

import (
	"os"

	"golang.org/x/term"

	"github.com/statedoctor/statedoctor/internal/report"
)

// print writes a document in the chosen format; table writes the one for people.
func (p *program) print(d *report.Document, table func()) error {
	d.Version = programVersion()
	if err := p.writeMetricsFile(d); err != nil {
		return err
	}
	switch p.format {
	case formatJSON:
		return report.JSON(p.stdout, d)
	case formatPrometheus:
		return report.Prometheus(p.stdout, d)
	}
	table()
	return nil
}

func (p *program) page(o *options) *report.Page {
	colour := isTerminal(p.stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && !o.noColor
	return &report.Page{W: p.stdout, Colour: colour, Verbose: o.verbose}
}

// present is print for the commands that have no metrics.
func present[T any](p *program, object T, table func(T)) error {
	if p.format == formatJSON {
		return report.JSON(p.stdout, object)
	}
	table(object)
	return nil
}

func isTerminal[T any](stream T) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
