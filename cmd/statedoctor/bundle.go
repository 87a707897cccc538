package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

func (p *program) bundleCommand() *cli.Command {
	return &cli.Command{
		Name: "bundle", Usage: "save the evidence, without secrets, to scan elsewhere", ArgsUsage: "[DIR]",
		Flags: nodeFlags(
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "`FILE` to write; gzipped if it ends in gz", TakesFile: true},
			liveFlag(), formatFlag(), gatherTimeoutFlag(),
		),
		Action: p.bundle,
	}
}

type bundleResult struct {
	Schema int    `json:"schema"`
	Bundle string `json:"bundle"`
}

func (p *program) bundle(c *cli.Context) error {
	path := c.String("output")
	if path == "" {
		return errors.New("bundle needs --output FILE, or --output - for standard output")
	}
	if err := errors.Join(atMost(c, 1), p.mayOverwrite(path)); err != nil {
		return err
	}
	_, result, err := p.examine(c, c.Args().First())
	if err != nil {
		return err
	}
	write := func(w io.Writer) error { return result.Node.WriteBundle(w, strings.HasSuffix(path, "gz")) }
	if path == "-" {
		return write(p.stdout)
	}
	if err := fsutil.WriteAtomic(path, 0o600, write); err != nil {
		return err
	}
	return present(p, bundleResult{report.Schema, path}, func(bundleResult) {
		page := p.page(c)
		page.Say("Saved the evidence on %s, without secrets. To read it anywhere:", text.Count(len(result.Node.State.Allocs), "allocation"))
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

func (p *program) readBundle(path string) (*evidence.Node, error) {
	source := p.stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		source = f
	}
	n, err := evidence.ReadBundle(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}
