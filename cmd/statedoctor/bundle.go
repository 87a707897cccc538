package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/bundle"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

func (p *program) bundleCommand() *cli.Command {
	return &cli.Command{
		Name: "bundle", Usage: "save the evidence, without secrets, to scan elsewhere", ArgsUsage: "[DIR]",
		Description: `It saves what a scan reads, for the --bundle flag of scan, allocs, show and
forecast. A bundle has the names of jobs, tasks, services and hosts, and
addresses and paths. It has no environment, argument, template or token.

--output is required, and - is standard output. It overwrites only an older
bundle or an empty file.`,
		Flags: nodeFlags(
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write to `FILE`, gzipped if its name ends in gz", TakesFile: true},
			liveFlag(), formatFlag(), gatherTimeoutFlag(), ownServicesFlag(),
		),
		Action: p.action(p.bundle),
	}
}

type bundleResult struct {
	Schema int    `json:"schema"`
	Bundle string `json:"bundle"`
}

func (p *program) bundle(ctx context.Context, o *options) error {
	path := o.output
	if path == "" {
		return errors.New("bundle needs --output FILE, or --output - for standard output")
	}
	if err := p.mayOverwrite(path); err != nil {
		return err
	}
	d, found, err := p.examine(ctx, o)
	if err != nil {
		return err
	}
	p.addOutlook(ctx, d, found.Node)
	write := func(w io.Writer) error { return bundle.Write(w, found.Node, strings.HasSuffix(path, "gz")) }
	if path == "-" {
		return write(p.stdout)
	}
	if err := fsutil.WriteAtomic(path, 0o600, write); err != nil {
		return err
	}
	return present(p, bundleResult{report.Schema, path}, func(bundleResult) {
		page := p.page(o)
		page.Say("Saved the evidence on %s, without secrets. To read it anywhere:", text.Count(len(found.Node.State.Allocs), "allocation"))
		page.Command("  ", text.Command("statedoctor", "scan", "--bundle="+path))
	})
}

// mayOverwrite lets a bundle replace an older bundle or an empty file, and nothing else.
func (p *program) mayOverwrite(path string) error {
	info, err := os.Lstat(path)
	switch {
	case path == "-" || errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	if info.Mode().IsRegular() {
		if _, err := p.readBundle(path); err == nil || info.Size() == 0 {
			return nil
		}
	}
	return fmt.Errorf("%s exists and is not a bundle, so it is left alone", path)
}

func (p *program) readBundle(path string) (*node.Node, error) {
	source := p.stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		source = f
	}
	n, err := bundle.Read(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}
