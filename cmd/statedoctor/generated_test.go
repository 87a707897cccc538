package main

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/report"
)

var updatePages = flag.Bool("update", false, "rewrite the generated files")

// manual is what the templates in testdata/generated read.
type manual struct {
	App *cli.App
	// Commands are without the NodeFlags, which NodeCommands share.
	Commands     []commandOutline
	NodeCommands []string
	NodeFlags    []flagOutline
	Checks       []checks.Check
	Exits        []exitStatus
}

type exitStatus struct {
	Code    int
	Meaning string
}

func newManual() manual {
	app := (&program{}).app()
	m := manual{App: app, Commands: outline(app), Checks: checks.All(), Exits: []exitStatus{
		{report.ExitClean, "No error or warning remains."},
		{report.ExitFindings, "An error or warning remains."},
		{report.ExitCannotRun, "It could not run: usage, no such directory, permission, a fix that failed."},
		{report.ExitIncomplete, "Nothing was found, but evidence that was wanted could not be had."},
		{report.ExitAgentRunning, "The agent is running, and the change needs a stop that was not allowed."},
	}}
	for _, flag := range nodeFlags() {
		m.NodeFlags = append(m.NodeFlags, outlineFlag(flag))
	}
	for i, command := range m.Commands {
		if own := len(command.Flags) - len(m.NodeFlags); own >= 0 && command.Flags[own].Name == m.NodeFlags[0].Name {
			m.Commands[i].Flags = slices.Clip(command.Flags[:own])
			m.NodeCommands = append(m.NodeCommands, command.Name)
		}
	}
	return m
}

var pageFuncs = template.FuncMap{
	"join":     strings.Join,
	"anchor":   strings.NewReplacer(".", "").Replace,
	"markdown": strings.NewReplacer("*", `\*`, "<", `\<`, "|", `\|`).Replace,
	"roff": func(s string) string {
		s = strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace(s)
		// A line that starts so would be a request.
		return regexp.MustCompile(`(?m)^[.']`).ReplaceAllString(s, `\&$0`)
	},
	"sentence": func(s string) string {
		// A name such as state.db keeps its case.
		if first, _, _ := strings.Cut(s, " "); !strings.Contains(first, ".") && first != "iptables" {
			s = strings.ToUpper(s[:1]) + s[1:]
		}
		return s + "."
	},
}

func TestGeneratedPagesAreCurrent(t *testing.T) {
	for _, page := range []string{"packaging/statedoctor.1", "docs/checks.md"} {
		name := filepath.Base(page) + ".tmpl"
		var want bytes.Buffer
		source := template.Must(template.New(name).Funcs(pageFuncs).ParseFiles(filepath.Join("testdata", "generated", name)))
		if err := source.Execute(&want, newManual()); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join("..", "..", page)
		if *updatePages {
			if err := os.WriteFile(path, want.Bytes(), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%s is out of date; run `make docs`", page)
		}
	}
}
