package forecast

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func empty(m *machine) {
	m.State.Allocs, m.Cluster.Allocs, m.Host.Processes, m.Host.StoredPIDs, m.Host.Directories = nil, nil, nil, nil, nil
}

func TestPlan(t *testing.T) {
	const drain = "nomad node drain -enable -yes " + nodeID
	off := hooks(node.HooksOff, node.GapOff)
	for name, c := range map[string]struct {
		bends      []bend
		drainFirst bool
		// says is a part of the advice, or empty if there must be none.
		says, warns string
	}{
		"a restart":             {nil, false, "", ""},
		"a reboot":              {[]bend{untimedReboot}, true, drain, ""},
		"a quick reboot":        {[]bend{reboot}, false, "", ""},
		"a reboot it waits out": {[]bend{untimedReboot, disconnect(boltstate.Disconnect{LostAfter: time.Hour, Replace: new(false)})}, false, "", ""},
		"the agent is stopped":  {[]bend{away(time.Minute), stopped}, true, "until the agent runs again", WarnCannotDrain},
		"it drains itself":      {[]bend{drainsOnStop}, true, "nomad node eligibility -enable " + nodeID, ""},
		"an outage":             {[]bend{outage, func(m *machine) { m.task.HasSecrets = true }}, true, "until the servers are back", WarnCannotDrain},
		"a harmless outage":     {[]bend{outage}, false, "", ""},
		"hooks would help":      {[]bend{reboot, driver("exec"), off}, true, "statedoctor hooks on", ""},
		"a fix is skipped":      {[]bend{reboot, driver("exec"), limited(node.Hooks{Skip: []string{"alloc.lost-mounts"}})}, true, "from fixing alloc.lost-mounts.", ""},
		"hooks would not":       {[]bend{off}, false, "", ""},
		"newer than servers":    {[]bend{to("2.0.5")}, false, "Upgrade the servers first", WarnServersFirst},
		"it is a server":        {[]bend{to("2.0.5"), onlyServer}, false, "also a server", ""},
		"servers unread":        {[]bend{to("2.0.5"), servers("")}, false, "could not be read", WarnServersUnknown},
		"the same, a patch":     {[]bend{to("1.11.4+ent"), servers("")}, false, "", ""},
		"unknown, empty node":   {[]bend{to("1.11.40"), empty}, false, "does not know Nomad 1.11.40", WarnUnknownRelease},
		"downgrade, empty node": {[]bend{to("1.9.7"), empty}, false, "downgrade", WarnDowngrade},
	} {
		plan, said, warned := predict(t, c.bends...).Plan, "", ""
		for _, step := range plan.Advice {
			said += step.Text + " " + step.Command
		}
		for _, w := range plan.Warnings {
			warned += w.ID
		}
		if plan.DrainFirst != c.drainFirst || (said == "") != (c.says == "") || !strings.Contains(said, c.says) || warned != c.warns {
			t.Errorf("%s: %+v", name, plan)
		}
	}
}

func TestOnlyHooksThatRepairProtect(t *testing.T) {
	for name, c := range map[string]struct {
		bend bend
		// advice is empty if the hooks protect.
		advice string
	}{
		"repairing":             {func(*machine) {}, ""},
		"no poststart":          {hooks(node.HooksRepair, node.GapCannotRun), ""},
		"off":                   {hooks(node.HooksOff, node.GapOff), "hooks are off"},
		"not seen":              {hooks(node.HooksUnknown), "Make sure"},
		"observing by settings": {func(m *machine) { hooks(node.HooksObserve, node.GapObserve)(m); m.Given.Observing = true }, "only observe"},
		"observing by a flag":   {hooks(node.HooksObserve, node.GapObserve), "keeps it from repairing"},
		"unable to run":         {hooks(node.HooksOff, node.GapCannotRun), "keeps it from repairing"},
		"another directory":     {hooks(node.HooksRepair, node.GapConfig), "keeps it from repairing"},
		"offline":               {limited(node.Hooks{Offline: true}), "keeps it from repairing"},
		"an older bundle, on":   {func(m *machine) { m.Hooks, m.Outlook.Hooked = nil, true }, ""},
		"an older bundle, off":  {func(m *machine) { m.Hooks = nil }, "hooks are off"},
	} {
		r := predict(t, reboot, on("1.7.7"), bridged(onDisk), c.bend)
		protects, row, want := c.advice == "", r.Forecast[0], Fails
		if protects {
			want = Restarts
		}
		advised := slices.ContainsFunc(r.Plan.Advice, func(s Step) bool { return strings.Contains(s.Text, c.advice) })
		if row.Fate != want || row.FateWithHooksOn != Restarts || row.FateWithoutHooks != Fails || r.Basis.HooksOn != protects || r.HooksWouldDo() == protects || advised == protects {
			t.Errorf("%s: %+v, %+v, %+v", name, r.Forecast, r.Basis, r.Plan)
		}
	}
}

func TestAnOlderReportGetsTodaysMeaning(t *testing.T) {
	for hooksOn, want := range map[bool]Fate{true: Restarts, false: Fails} {
		r := Result{Basis: &Basis{HooksOn: hooksOn}, Forecast: []Alloc{{Fate: Restarts, FateWithoutHooks: Fails}}}.Current().Current()
		if row := r.Forecast[0]; row.Fate != want || row.FateWithHooksOn != Restarts || r.HooksWouldDo() == hooksOn {
			t.Errorf("hooks on %t: %+v", hooksOn, row)
		}
	}
}

func TestDisconnectAdvice(t *testing.T) {
	const (
		keepOriginal = `disconnect { lost_after = "1h" reconcile = "keep_original" }`
		noReplace    = `disconnect { lost_after = "1h" replace = false }`
	)
	for name, c := range map[string]struct {
		bends []bend
		// block is empty if there must be no advice.
		block, remove, cost string
	}{
		"a service":             {nil, keepOriginal, "", "there are two"},
		"Nomad services":        {nil, keepOriginal, "", "does not defer"},
		"a long downtime":       {[]bend{away(100 * time.Minute)}, strings.Replace(keepOriginal, "1h", "4h", 1), "", ""},
		"maybe in time":         {[]bend{away(20 * time.Second)}, keepOriginal, "", ""},
		"in time":               {[]bend{away(5 * time.Second)}, "", "", ""},
		"batch work":            {[]bend{jobType("batch")}, keepOriginal, "", "starts over"},
		"a launch":              {[]bend{jobType("batch"), func(m *machine) { m.local.JobID, m.server.JobID = "web/periodic-17", "web/periodic-17" }}, keepOriginal, "", "later launches"},
		"a system job":          {[]bend{jobType("system")}, `disconnect { lost_after = "1h" }`, "", ""},
		"the same, on 1.7":      {[]bend{jobType("system"), servers("1.7.7")}, `max_client_disconnect = "1h"`, "", ""},
		"a service on 1.7":      {[]bend{servers("1.7.7")}, `max_client_disconnect = "1h" reschedule { attempts = 0 unlimited = false }`, "reschedule", "not rescheduled"},
		"a service on 1.9":      {[]bend{servers("1.9.7")}, noReplace, "", "nomad alloc stop"},
		"a service on 1.4":      {[]bend{servers("1.4.9")}, `max_client_disconnect = "1h"`, "", "may not be enough"},
		"the same, it has that": {[]bend{servers("1.4.9"), disconnect(boltstate.Disconnect{LostAfter: time.Hour, OlderForm: true})}, "", "", ""},
		"on 1.2":                {[]bend{servers("1.2.6"), on("1.2.6")}, "", "", ""},
		"too short":             {[]bend{disconnect(boltstate.Disconnect{LostAfter: time.Second})}, keepOriginal, "disconnect", ""},
		"too short, no replace": {[]bend{disconnect(boltstate.Disconnect{LostAfter: time.Second, Replace: new(false)})}, noReplace, "disconnect", ""},
		"the wrong way":         {[]bend{disconnect(boltstate.Disconnect{LostAfter: 6 * time.Hour, Reconcile: "keep_replacement"})}, strings.Replace(keepOriginal, "1h", "6h", 1), "disconnect", ""},
		"it stops by itself":    {[]bend{disconnect(boltstate.Disconnect{StopOnClientAfter: time.Minute})}, keepOriginal, "disconnect", "never run twice"},
		"an ignored older form": {[]bend{disconnect(boltstate.Disconnect{LostAfter: time.Hour, OlderForm: true})}, keepOriginal, "max_client_disconnect", ""},
		"it has one":            {[]bend{disconnect(boltstate.Disconnect{LostAfter: time.Hour, Reconcile: "keep_original"})}, "", "", ""},
		"it needs the hooks":    {[]bend{driver("exec"), hooks(node.HooksOff, node.GapOff)}, keepOriginal, "", "hooks must be on"},
		"it would fail anyway":  {[]bend{inDocker, noRetry}, "", "", ""},
		"the stop drains":       {[]bend{drainsOnStop}, "", "", ""},
		"already lost":          {[]bend{stopped, func(m *machine) { m.server.DesiredStatus, m.server.ClientStatus = "stop", node.Lost }}, "", "", ""},
	} {
		all := predict(t, append([]bend{untimedReboot}, c.bends...)...).Plan.Disconnect
		if len(all) != min(len(c.block), 1) {
			t.Errorf("%s: %+v", name, all)
		}
		for _, d := range all {
			if strings.Join(strings.Fields(d.Block), " ") != c.block || strings.Join(d.Remove, " ") != c.remove || !strings.Contains(d.Cost+strings.Join(d.Notes, " "), c.cost) || d.Job != "web" || d.Group != "g" {
				t.Errorf("%s: %+v", name, d)
			}
		}
	}
}
