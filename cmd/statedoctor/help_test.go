package main

import (
	"strings"
	"testing"
)

func TestTheHelpGoesByWhatAnOperatorIsDoing(t *testing.T) {
	b := newBench(t, "demo")
	help := b.run().exits(0).fitsTerminal().stdout
	if asked := b.run("--help").exits(0).stdout; asked != help {
		t.Errorf("a bare command prints:\n%s\nand --help:\n%s", help, asked)
	}
	rest := help
	for _, next := range []string{"In an incident:", "  scan ", "  repair ", "One allocation:", "Setting up:", "  hooks ", "Run by systemd", "  prestart ", "  poststart "} {
		var found bool
		if _, rest, found = strings.Cut(rest, next); !found {
			t.Fatalf("%q is not in its place in:\n%s", next, help)
		}
	}
	b.run("scna").exits(3, "there is no command")
}

func TestAFlagThatWouldDoNothingIsRefused(t *testing.T) {
	b := newBench(t, "demo")
	for _, line := range []string{
		"scan --namespace=web", "forecast --live", "forecast --own-services", "dump --address=x", "dump --verbose", "bundle --no-color",
		"undo --own-services", "status --own-services",
	} {
		b.run(strings.Fields(line)...).exits(3, "flag provided but not defined")
	}
	b.run("undo", "--list", "--force").exits(3, "reverts nothing")
}
