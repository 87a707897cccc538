package main

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/report"
)

func (o outcome) forecast() (d report.ForecastDocument) {
	o.t.Helper()
	must(o.t, json.Unmarshal([]byte(o.stdout), &d))
	if d.ExitCode != o.code || d.Node.ID == "" || len(d.Sources) == 0 {
		o.t.Fatalf("not a whole report, for exit code %d:\n%s", o.code, o.stdout)
	}
	return d
}

// fates gives each allocation's fate with the hooks on and without, sorted as the report is.
func fates(d report.ForecastDocument) (all []string) {
	for _, a := range d.Forecast {
		all = append(all, string(a.FateWithHooksOn+"/"+a.FateWithoutHooks))
	}
	return all
}

func TestForecastOfTheDemo(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		before := b.files()
		for _, source := range [][]string{nil, {"--bundle", firstBundle}} {
			run := func(args ...string) outcome {
				return b.run(append(append([]string{"forecast"}, source...), args...)...)
			}
			d := run("--reboot", "--downtime=5s", "--format=json").exits(report.ExitFindings).forecast()
			if diff := cmp.Diff([]string{"restarts/fails", "reruns/reruns"}, fates(d)); diff != "" {
				t.Errorf("%v: %s", source, diff)
			}
			text := run("--reboot", "--downtime=5s").exits(report.ExitFindings, "after a reboot", "FAILS without the hooks, RESTARTS with them on", "(cni.stale-reservation)", "default heartbeat_grace (10s)")
			for line := range strings.Lines(text.stdout) {
				if len(line) > 81 {
					t.Errorf("too wide: %s", line)
				}
			}
			run("--reboot").exits(report.ExitFindings, "outlasts the node's heartbeat", "With the hooks: 2 lost", "The reboot takes 1m30s", `max_client_disconnect = "1h"`)
			run("--downtime=5m").exits(report.ExitFindings, "With the hooks: 2 lost")
			run("--to=v1.9.5").exits(report.ExitFindings, "into Nomad 1.9.5", "Without the hooks: 1 reruns, 1 restarts")
		}
		b.untouched(before)
	})
}

func TestForecastGoesByTheHooksSettings(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		b.setSettings("dry_run = false\nskip = [\"cni.stale-reservation\"]")
		file := b.path("node.json.gz")
		b.run("bundle", "-o", file).exits(0)
		for _, source := range [][]string{nil, {"--bundle", file}} {
			d := b.run(append([]string{"forecast", "--reboot", "--downtime=5s", "--format=json"}, source...)...).forecast()
			if diff := cmp.Diff([]string{"fails/fails", "reruns/reruns"}, fates(d)); diff != "" {
				t.Errorf("%v: %s", source, diff)
			}
		}
	})
}

func TestForecastOfABundleIsThatOfItsNode(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for _, name := range fixtures.Names() {
			b := newBench(t, name)
			file := b.path("node.json.gz")
			b.run("bundle", "-o", file).exits(0)
			here, there := b.run("forecast", "--reboot", "--format=json"), b.run("forecast", "--reboot", "--format=json", "--bundle", file)
			if diff := cmp.Diff(here.forecast().Result, there.forecast().Result); diff != "" || here.code != there.code || len(here.forecast().Forecast) == 0 {
				t.Errorf("%s exits %d and %d (-node +bundle):\n%s", name, here.code, there.code, diff)
			}
		}
	})
}

func TestForecastReadsTheHeartbeatSettings(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for self, want := range map[string]forecast.Fate{
			`{"config": {"Server": {"Enabled": true, "HeartbeatGrace": 600000000000}}}`:  forecast.Reruns,
			`{"config": {"Server": {"Enabled": false, "HeartbeatGrace": 600000000000}}}`: forecast.Lost,
			`<html>`: forecast.Lost,
		} {
			b := newBench(t, "demo")
			b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path != "/v1/agent/self" {
					return false
				}
				_, _ = io.WriteString(w, self)
				return true
			})
			if d := b.run("forecast", "--downtime=5m", "--format=json").forecast(); !slices.ContainsFunc(d.Forecast, func(a forecast.Alloc) bool { return a.Fate == want }) || d.Basis.HeartbeatsAssumed != (want == forecast.Lost) {
				t.Errorf("%s: %+v, %+v", self, d.Forecast, d.Basis)
			}
		}
	})
}

func TestForecastRefusesBadInput(t *testing.T) {
	b := newBench(t, "demo")
	for args, says := range map[string]string{
		"--to=1.11":                     "a whole release",
		"--to=":                         "a whole release",
		"--to=99999999999999999999.1.1": "a whole release",
		"--downtime=-1s":                "below zero",
		"--downtime=30":                 "downtime",
		"--format=prometheus":           "--format",
		"one two":                       "unexpected argument",
		"dir --bundle=" + firstBundle:   "with DIR or --live",
	} {
		b.run(append([]string{"forecast"}, strings.Fields(args)...)...).exits(report.ExitCannotRun, says)
	}
}
