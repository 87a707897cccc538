package node

import (
	"strings"
	"testing"
)

func TestStopEffect(t *testing.T) {
	drainOnInt := Shutdown{Drain: true, LeaveOnInterrupt: true}
	for name, c := range map[string]struct {
		config Shutdown
		edit   func(*UnitStop)
		want   string
	}{
		"the packaged unit":          {},
		"drain without leave":        {config: Shutdown{Drain: true}},
		"leave without drain":        {config: Shutdown{LeaveOnInterrupt: true}},
		"leave on the other signal":  {config: Shutdown{Drain: true, LeaveOnTerminate: true}},
		"SIGKILL cannot drain":       {config: drainOnInt, edit: func(u *UnitStop) { u.Signals = []int{sigKill} }},
		"drain on SIGINT":            {config: drainOnInt, want: "drain the node: the agent's config has drain_on_shutdown and leave_on_interrupt"},
		"drain on ExecStop's signal": {config: drainOnInt, edit: func(u *UnitStop) { u.Signals = []int{sigTerm, sigInt} }, want: "drain the node"},
		"drain on SIGTERM":           {config: Shutdown{Drain: true, LeaveOnTerminate: true}, edit: func(u *UnitStop) { u.Signals = []int{sigTerm} }, want: "leave_on_terminate"},
		"a drain command":            {edit: func(u *UnitStop) { u.DrainCommand = true }, want: "drain the node"},
		"systemd's default KillMode": {edit: func(u *UnitStop) { u.KillMode = "control-group" }, want: "kill the tasks: nomad.service has KillMode=control-group"},
		"KillMode=mixed":             {edit: func(u *UnitStop) { u.KillMode = "mixed" }, want: "kill the tasks"},
		"KillMode=none":              {edit: func(u *UnitStop) { u.KillMode = "none" }, want: "may not be harmless"},
		"-dev":                       {edit: func(u *UnitStop) { u.Dev = true }, want: "kill the tasks"},
		"SIGHUP":                     {edit: func(u *UnitStop) { u.Signals = []int{1} }, want: "signal 1"},
		"a script":                   {edit: func(u *UnitStop) { u.Programs = []string{"/opt/bye"} }, want: "runs /opt/bye"},
		"a dependent unit":           {edit: func(u *UnitStop) { u.Dependents = []string{"bye.service"} }, want: "stops bye.service"},
	} {
		u := &UnitStop{Unit: "nomad.service", KillMode: "process", Signals: []int{sigInt}}
		if c.edit != nil {
			c.edit(u)
		}
		if got := (Settings{Shutdown: c.config}).StopEffect(u).Harm(); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	e := Settings{IsServer: true, Shutdown: Shutdown{LeaveOnTerminate: true}}.StopEffect(nil)
	if e.Harm() != "" || !strings.Contains(e.Server, "leave_on_terminate") {
		t.Errorf("a server with no unit: %+v", e)
	}
}
