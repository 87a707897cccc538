package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/report"
)

// forecasts writes a file of reports that differ from a real one as edit says.
func (b *bench) forecasts(count int, edit func(i int, d *report.NodeReport)) string {
	captured := b.run("forecast", "--reboot", "--downtime=5m", "--format=json")
	var all strings.Builder
	for i := range count {
		d := decoded[report.NodeReport](captured)
		d.Node.ID, d.Node.Name = fmt.Sprintf("%08x", i), fmt.Sprint("node", i)
		d.Forecast, d.Plan = []forecast.Alloc{}, &forecast.Plan{Warnings: []forecast.Warning{}}
		edit(i, &d)
		must(b.t, report.JSON(&all, d))
	}
	b.write(b.path("forecasts.json"), all.String())
	return b.path("forecasts.json")
}

func TestAFleetsForecastFoldsWarningsAndAdvice(t *testing.T) {
	b, _ := newScans(t)
	file := b.forecasts(300, func(i int, d *report.NodeReport) {
		d.Basis.DowntimeSeconds, d.Basis.Summary = float64(60+i), fmt.Sprintf("a reboot that takes %ds", 60+i)
		d.Basis.Assumptions = append([]string{d.Basis.Summary}, d.Basis.Assumptions...)
		if i < 100 {
			d.Plan.Warnings = []forecast.Warning{{ID: forecast.WarnServersFirst, Text: "Upgrade the servers first\x1b[2J."}}
		}
		if i < 3 {
			d.Forecast = []forecast.Alloc{{Job: "web", Fate: forecast.Lost, FateWithHooksOn: forecast.Lost, FateWithoutHooks: forecast.Lost}}
			d.Plan.Disconnect = []forecast.Disconnect{{Job: "web", Group: "app", Block: "disconnect {\n  lost_after = \"1h\"\n}", Cost: "There may be two."}}
		}
	})
	got := b.run("report", "--forecast", file).isPlain().fitsTerminal().exits(report.ExitFindings,
		"before a reboot that takes 1m0s to 5m59s", "3 to drain first", "97 held back only by a warning, 200 with no need of a drain",
		"WARNING 100 nodes: Upgrade the servers first", "servers keep web.app through", "The disks keep their data")
	if blocks, lines := strings.Count(got.stdout, "lost_after"), strings.Count(got.stdout, "\n"); blocks != 1 || lines > 70 {
		t.Errorf("it has %d blocks in %d lines:\n%s", blocks, lines, got.stdout)
	}
}

func TestAFleetsForecastReadsAnEarlierReleasesReports(t *testing.T) {
	b, _ := newScans(t)
	helped := []forecast.Alloc{{Job: "web", Fate: forecast.Restarts, FateWithoutHooks: forecast.Fails}}
	for name, c := range map[string]struct {
		edit    func(*report.NodeReport)
		verdict report.Verdict
		exit    int
	}{
		"with the hooks":    {func(d *report.NodeReport) { d.Forecast, d.Basis.HooksOn = helped, true }, report.VerdictNoDrain, report.ExitClean},
		"without the hooks": {func(d *report.NodeReport) { d.Forecast, d.Basis.HooksOn = helped, false }, report.VerdictNeedsHooks, report.ExitFindings},
		"older servers": {func(d *report.NodeReport) {
			d.Plan.Advice = []forecast.Step{{Text: "Upgrade the servers first: the oldest runs Nomad 1.7.7."}}
		}, report.VerdictWarning, report.ExitIncomplete},
		"an unknown release": {func(d *report.NodeReport) { d.Basis.To = "9.9.9" }, report.VerdictWarning, report.ExitIncomplete},
	} {
		file := b.forecasts(1, func(_ int, d *report.NodeReport) {
			d.Hooks, d.Plan.Warnings = nil, nil
			c.edit(d)
		})
		if n := decoded[report.Fleet](b.run("report", "--forecast", "--format=json", file).exits(c.exit)).Nodes[0]; n.Verdict != c.verdict || n.Hooks.Mode != "unknown" {
			t.Errorf("%s: the verdict is %s, with the hooks %s", name, n.Verdict, n.Hooks.Mode)
		}
	}
}
