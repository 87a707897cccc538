package main

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/settings"
)

func TestStatusWaitWithAStoppedAgent(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := protectedBench(t)
		// A mistake in the hooks' settings is shown, and does not end the wait.
		b.write(b.path(settings.Path), "no such setting")
		before, began := b.files(), time.Now()
		b.run("status", "--wait").exits(report.ExitFindings, "it was not ready after 5m0s", "The agent is not running", "mistake in the settings")
		if took := time.Since(began); took < waitTimeout || took > waitTimeout+hooksTimeout {
			t.Errorf("it took %s", took)
		}
		var d report.StatusDocument
		must(t, json.Unmarshal([]byte(b.run("status", "--wait", "--timeout", "3s", "--format", "json").exits(report.ExitFindings).stdout), &d))
		if d.Wait.Outcome != result.WaitTimedOut || d.Wait.Seconds != 3 || d.ExitCode != report.ExitFindings || d.Wait.Items[0].Kind != "agent" {
			t.Errorf("%+v", d.Wait)
		}
		b.is(before)
	})
}

func TestStatusWaitRefusesFlags(t *testing.T) {
	b := newBench(t, "1.11.3")
	b.run("status", "--wait", "--offline").exits(report.ExitCannotRun, "needs the servers")
	b.run("status", "--allow-ineligible").exits(report.ExitCannotRun, "needs --wait")
	b.run("status", "--wait", "--token-file", b.path("none")).exits(report.ExitCannotRun)
}
