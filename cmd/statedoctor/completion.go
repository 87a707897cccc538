package main

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"
)

//go:embed completion/*.tmpl
var completionTemplates embed.FS

var shells = []string{"bash", "zsh", "fish"}

func (p *program) completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a completion script for bash, zsh or fish", ArgsUsage: "SHELL",
		Description: `The package installs these scripts. Otherwise, have the shell source the
output as it starts.`,
		Action: p.action(func(_ context.Context, o *options) error {
			shell := o.first()
			if !slices.Contains(shells, shell) {
				return fmt.Errorf("the shell is %q, and must be one of %s", shell, strings.Join(shells, ", "))
			}
			script, err := template.New(shell+".tmpl").Funcs(template.FuncMap{
				"join":     strings.Join,
				"quote":    strings.NewReplacer(`'`, `'\''`).Replace,
				"brackets": strings.NewReplacer(`[`, `\[`, `]`, `\]`).Replace,
			}).ParseFS(completionTemplates, "completion/"+shell+".tmpl")
			if err != nil {
				return err
			}
			return script.Execute(p.stdout, outline(p.app()))
		}),
	}
}
