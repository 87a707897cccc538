package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/report"
)

func metricsFileFlag() cli.Flag {
	return &cli.StringFlag{Name: "metrics-file", Usage: "also write Prometheus metrics to `FILE` (*.prom)", TakesFile: true}
}

// writeMetricsFile replaces the file in one step, so that node_exporter never reads half of it.
// It tries once, so that its own failure can still be printed.
func (p *program) writeMetricsFile(d *report.Document) error {
	path := p.metricsFile
	if path == "" {
		return nil
	}
	p.metricsFile = ""
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = fsutil.WriteAtomic(path, 0o644, func(w io.Writer) error { return report.Prometheus(w, d) })
	}
	if err != nil {
		return fmt.Errorf("--metrics-file: %w", err)
	}
	return nil
}
