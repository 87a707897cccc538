package forecast

import (
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func consulIs(state node.HealthState) bend {
	return func(m *machine) {
		m.ConsulClusters = []node.Health{{Cluster: node.DefaultConsul, State: state, Problem: "it answered 403"}}
	}
}

func logsIn(stored bool) bend {
	return func(m *machine) {
		m.local.ConsulLogins = []boltstate.ConsulLogin{{Cluster: node.DefaultConsul, Stored: stored}}
	}
}

// consulIsAJob adds an allocation whose task is the Consul agent.
func consulIsAJob(m *machine) {
	const id = "cccccccc-0000-4000-8000-000000000000"
	local, server := *m.local, *m.server
	local.ID, local.JobID, local.ConsulLogins, server.ID, server.JobID = id, "consul", nil, id, "consul"
	m.State.Allocs, m.Cluster.Allocs[id] = append(m.State.Allocs, &local), &server
	m.Host.Processes = append(m.Host.Processes, node.Process{PID: 201, Comm: "consul", AllocID: id, Task: "t", Role: node.RoleTask, Strong: true})
}

func TestFatesWithConsul(t *testing.T) {
	old, down, ready := on("1.9.7"), consulIs(node.HealthDown), consulIs(node.HealthReady)
	template := func(m *machine) { m.task.TemplatesAskConsul = true }
	for name, c := range map[string]struct {
		bends           []bend
		fate            Fate
		reason, assumed string
	}{
		"a restart":                 {[]bend{old, logsIn(false), down}, Fails, "start.consul", "Consul stays out"},
		"no leader":                 {[]bend{old, logsIn(false), consulIs(node.HealthLeaderless)}, Fails, "has no leader", ""},
		"a reboot":                  {[]bend{old, logsIn(false), down, reboot}, Fails, "Consul is down", ""},
		"the first start of 1.11":   {[]bend{old, logsIn(false), down, to("1.11.3")}, Fails, "get one try", ""},
		"a patch that forgets":      {[]bend{on("1.10.5"), logsIn(true), down, to("1.10.4")}, Fails, "start.consul", ""},
		"its token is stored":       {[]bend{logsIn(true), down}, KeepsRunning, "", ""},
		"the same, with a reboot":   {[]bend{logsIn(true), down, reboot}, Restarts, "", ""},
		"a template":                {[]bend{template, down}, Unknown, "outlasts the retries of its templates", ""},
		"Consul is well":            {[]bend{old, logsIn(false), ready}, KeepsRunning, "", ""},
		"Consul is well, for now":   {[]bend{old, logsIn(false), ready, reboot}, Restarts, "", "Consul is back"},
		"Consul does not say":       {[]bend{old, logsIn(false), consulIs(node.HealthUnknown)}, KeepsRunning, "", "not seen: it answered 403"},
		"Consul is a job":           {[]bend{old, logsIn(false), ready, consulIsAJob}, KeepsRunning, "", ""},
		"Consul is a job, rebooted": {[]bend{old, logsIn(false), ready, consulIsAJob, reboot}, Unknown, "may be job consul", ""},
	} {
		r := predict(t, c.bends...)
		got := r.Forecast[slices.IndexFunc(r.Forecast, func(a Alloc) bool { return a.AllocID == webID })]
		if got.Fate != c.fate || got.FateWithoutHooks != c.fate || !strings.Contains(got.Reason, c.reason) ||
			!strings.Contains(strings.Join(r.Basis.Assumptions, "\n"), c.assumed) {
			t.Errorf("%s: got %+v, assuming %q", name, got, r.Basis.Assumptions)
		}
	}
}
