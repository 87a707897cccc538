package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

// version is set by the linker in a packaged build.
var version string

func programVersion() string {
	module := ""
	if build, ok := debug.ReadBuildInfo(); ok {
		module = build.Main.Version
	}
	return cmp.Or(version, module, "(devel)")
}

type versionInfo struct {
	Schema   int    `json:"schema"`
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (p *program) versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "print the version", Flags: []cli.Flag{formatFlag()},
		Action: p.action(func(context.Context, *options) error {
			info := versionInfo{report.Schema, programVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return present(p, info, func(v versionInfo) { fmt.Fprintln(p.stdout, "statedoctor", v.Version, v.Go, v.Platform) })
		}),
	}
}
