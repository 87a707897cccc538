package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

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

func (m *metrics) hooks(h *node.Hooks) {
	m.gauge("hooks_mode", "What the hooks would do at the next start: repair, observe, off or unknown.")
	for _, mode := range node.HookModes {
		m.sample(oneIf(h.Mode == mode), "mode", string(mode))
	}
	if h.Mode == node.HooksUnknown {
		return
	}
	m.gauge("unprotected", "Whether the next restart of the agent is unprotected for this reason.")
	for _, gap := range node.Gaps {
		m.sample(oneIf(slices.Contains(h.Unprotected, gap)), "reason", string(gap))
	}
}

var fixStatuses = []node.FixStatus{node.FixApplied, node.FixFailed, node.FixPlanned, node.FixHeld}

// lastStart writes the metrics of the last start. Each series is there even at zero, so that an alert can clear.
// An outdated record counts as none: nothing would ever replace it, and so end its alerts.
func (m *metrics) lastStart(s *node.LastStart, now time.Time) {
	m.gauge("last_start_recorded", "Whether the hooks have left a record of the agent's last start.")
	if m.sample(oneIf(s.Current())); !s.Current() {
		return
	}
	m.gauge("last_start_info", "The version of statedoctor that ran at the last start, and how far the agent got.")
	m.sample(1, "version", s.ProgramVersion, "agent", string(s.Agent))
	m.gauge("last_start_timestamp_seconds", "When the last start began.")
	m.sample(s.Time.Unix())
	m.gauge("last_start_dry_run", "Whether the hooks only observed the last start.")
	m.sample(oneIf(s.DryRun))
	m.gauge("last_start_held_seconds", "How long prestart delayed the agent.")
	fmt.Fprintf(m, "%s %g\n", m.name, s.HeldSeconds)
	m.gauge("last_start_waited", "Whether prestart waited for this.")
	for _, what := range []node.Awaited{node.AwaitedLeader, node.AwaitedVault, node.AwaitedConsul, node.AwaitedDocker, node.AwaitedPodman} {
		m.sample(oneIf(slices.Contains(s.WaitedFor, what)), "for", string(what))
	}
	m.gauge("last_start_fixes", "Fixes at the last start: applied, failed, planned (in a dry run) or held.")
	for _, status := range fixStatuses {
		m.sample(int64(s.CountFixes(status)), "status", string(status))
	}
	m.gauge("last_start_not_survived", "Allocations that did not survive the last start.")
	m.sample(int64(s.NotSurvivedCount))
	m.gauge("last_start_hook_failed", "Whether a hook could not run, could not finish or had to ignore a setting.")
	m.sample(oneIf(s.Prestart.Failed(now)), "hook", "prestart")
	m.sample(oneIf(s.Poststart.Failed(now)), "hook", "poststart")
	m.gauge("last_start_unconfirmed_starts", "Starts in a row at which poststart did not see the agent come up; 1 during an ordinary start.")
	m.sample(int64(s.UnconfirmedStarts))
}
