package forecast_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/result"
)

func TestWordsDrainFirstAndExitCodeAgree(t *testing.T) {
	exits := map[int]int{}
	for name, c := range forecast.Combinations() {
		d := report.NewForecast(&result.Result{Node: c.Node}, forecast.Predict(c.Node, c.Event))
		var page strings.Builder
		(&report.Page{W: &page}).Forecast(d)
		words := strings.Join(strings.Fields(page.String()), " ")
		demand := func(holds bool, what string) {
			if !holds {
				t.Fatalf("%s exits %d, and %s:\n%s", name, d.ExitCode, what, &page)
			}
		}
		harmed := slices.ContainsFunc(d.Forecast, func(a forecast.Alloc) bool { return a.Fate != forecast.KeepsRunning && a.Fate != forecast.Restarts })
		demand(d.Plan.DrainFirst == harmed, "drain_first disagrees with the fates")
		demand((d.ExitCode == report.ExitFindings) == harmed, "the exit code disagrees with the fates")
		demand(strings.Contains(words, "Drain the node first") == harmed && strings.Contains(words, "nomad node drain") == harmed, "the words disagree with the fates")
		demand(harmed || len(d.Plan.Disconnect) == 0, "a disconnect block is advised for nothing")
		_, agentRuns := c.Node.Agent()
		cannotDrain := slices.ContainsFunc(d.Plan.Warnings, func(w forecast.Warning) bool { return w.ID == forecast.WarnCannotDrain })
		demand(cannotDrain == (harmed && (!agentRuns || c.Node.Reach.Outage != "")), "it is wrong about whether a drain can be made")
		for _, w := range d.Plan.Warnings {
			demand(d.ExitCode != report.ExitClean && strings.Contains(words, w.Text), "warning "+w.ID+" goes unnoticed")
		}
		demand(c.Event.To != "9.9.9" || d.ExitCode != report.ExitClean, "an unknown release passes")
		for _, a := range d.Forecast {
			demand(d.Basis.HooksOn && a.Fate == a.FateWithHooksOn || !d.Basis.HooksOn && a.Fate == a.FateWithoutHooks, "the fate is not that of this node's hooks")
			demand(strings.Contains(words, " "+strings.ToUpper(string(a.Fate))+" with"), "no heading has the fate")
			demand(c.Node.Host.Sources.Mounts.Known() || a.Fate.Harmful(), "a promise is made without evidence")
		}
		demand(!d.HooksWouldDo() || strings.Contains(words, "would help") || strings.Contains(words, "it helps"), "it does not say that the hooks would help")
		exits[d.ExitCode]++
	}
	if len(exits) != 3 {
		t.Errorf("want all three exit codes: %v", exits)
	}
}
