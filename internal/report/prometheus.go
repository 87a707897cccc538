package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// metrics is a text exposition being written.
type metrics struct {
	bytes.Buffer
	name string
}

func (m *metrics) gauge(name, help string) {
	m.name = "statedoctor_" + name
	fmt.Fprintf(m, "# HELP %s %s\n# TYPE %s gauge\n", m.name, help, m.name)
}

// sample writes a value with label names and values in turn.
func (m *metrics) sample(value int64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(text.Plain(pair[1]))+`"`)
	}
	if len(pairs) > 0 {
		fmt.Fprintf(m, "%s{%s} %d\n", m.name, strings.Join(pairs, ","), value)
	} else {
		fmt.Fprintf(m, "%s %d\n", m.name, value)
	}
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// Prometheus writes a document for node_exporter's textfile collector. Every
// check that ran has its series, at zero if it found nothing, so that an alert can clear.
func Prometheus(w io.Writer, d *Document) error {
	var m metrics
	m.gauge("exit_code", "Exit code of the last run: 0 clean, 1 findings, 3 could not run, 4 incomplete, 5 agent running.")
	m.sample(int64(d.ExitCode))
	m.gauge("build_info", "The version of statedoctor that wrote these metrics.")
	m.sample(1, "version", d.Version)
	if d.Hooks != nil {
		m.hooks(d.Hooks)
	}
	if len(d.Sources) > 0 || d.LastStart != nil {
		m.lastStart(d.LastStart, d.Node.Time)
	}
	if len(d.Sources) > 0 {
		m.node(d)
		m.checks(d)
	}
	_, err := m.WriteTo(w)
	return err
}

func (m *metrics) node(d *Document) {
	m.gauge("node_info", "The Nomad client that was scanned.")
	m.sample(1, "node_id", d.Node.ID, "node_name", d.Node.Name)
	m.gauge("scan_timestamp_seconds", "When the evidence was gathered.")
	m.sample(d.Node.Time.Unix())
	m.gauge("allocations", "Allocations in state.db.")
	m.sample(int64(d.Node.Allocations))
	m.gauge("state_db_bytes", "Size of state.db.")
	m.sample(d.Node.StateBytes)
	m.gauge("source_unavailable", "Whether a source of evidence was wanted and could not be read.")
	for _, s := range d.Sources {
		m.sample(oneIf(s.Status == node.Unavailable), "source", s.Name)
	}
}

func (m *metrics) checks(d *Document) {
	ran := func(c checks.Check) bool {
		return !slices.ContainsFunc(d.Unchecked, func(u checks.Unchecked) bool { return u.Check == c.ID })
	}
	m.gauge("check_ran", "Whether a check had the evidence that it needs.")
	for _, c := range checks.All() {
		m.sample(oneIf(ran(c)), "check", c.ID)
	}
	counts := map[[2]string]int64{}
	for _, f := range d.Findings {
		counts[[2]string{f.Check, string(f.Severity)}]++
	}
	m.gauge("findings", "Findings by check and severity.")
	for _, c := range checks.All() {
		for _, severity := range []checks.Severity{checks.Error, checks.Warning, checks.Notice} {
			if ran(c) {
				m.sample(counts[[2]string{c.ID, string(severity)}], "check", c.ID, "severity", string(severity))
			}
		}
	}
}
