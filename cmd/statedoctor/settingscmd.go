package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/text"
)

type settingsReport struct {
	Schema   int               `json:"schema"`
	File     string            `json:"file"`
	Settings settings.Settings `json:"settings"`
}

func (p *program) settingsCommand() *cli.Command {
	return &cli.Command{
		Name: "settings", Usage: "check the settings file, and print what it sets", ArgsUsage: "[FILE]",
		Description: "FILE defaults to " + settings.Path + ". It exits 3 on a mistake.",
		Flags:       []cli.Flag{formatFlag()},
		Action:      p.action(p.showSettings),
	}
}

func (p *program) showSettings(_ context.Context, o *options) (err error) {
	r := settingsReport{Schema: report.Schema, File: filepath.Join(p.root, settings.Path)}
	if len(o.args) > 0 {
		r.File = o.first()
		if _, err := os.Stat(r.File); err != nil {
			return err
		}
	}
	if r.Settings, err = settings.Read(r.File); err != nil {
		return err
	}
	r.Settings.Address = text.WithoutPassword(r.Settings.Address)
	return present(p, r, func(r settingsReport) {
		for _, line := range r.Settings.Lines() {
			fmt.Fprintln(p.stdout, text.Plain(line))
		}
	})
}
