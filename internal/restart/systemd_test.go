package restart

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
)

// service is the facts about a captured node's unit, at first those of one that may be restarted.
type service struct {
	*doctortest.Node
	agent.Status
	next *systemd.Launch
}

func (s *service) configure(name, content string, at time.Time) {
	path := filepath.Join(s.Config().Paths[0], name)
	s.Must(os.WriteFile(path, []byte(content), 0o600))
	s.Must(errors.Join(os.Chtimes(path, at, at), os.Chtimes(filepath.Dir(path), at, at)))
}

func TestWhenAUnitIsNotRestarted(t *testing.T) {
	const drains = "leave_on_interrupt = true\nclient {\n drain_on_shutdown { deadline = \"5s\" }\n}\n"
	started := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	before, after := started.Add(-time.Hour), started.Add(time.Hour)
	crashes := func(s *service) { s.State, s.Unit.ActiveState = node.StateCrashLoop, "activating" }
	retries, content, _ := node.Settings{Templates: &node.TemplateConfig{}, ConfigDir: "/"}.ForRelease("1.11.3").TemplateRetriesFile()
	servers, _ := node.ServersFile("servers.hcl", []string{doctortest.FirstServer})
	for name, c := range map[string]struct {
		bend    func(*service)
		refusal string
	}{
		"nothing is in the way": {func(*service) {}, ""},
		"it has no unit":        {func(s *service) { s.Unit, s.UnitErr = nil, systemd.ErrNoUnit }, "name its unit with --unit"},
		"a script runs it":      {func(s *service) { s.Unit.MainPID++ }, "is not its main process"},
		"the unit is masked":    {func(s *service) { s.Unit.LoadState = "masked" }, "load state is masked"},
		"it is being stopped":   {func(s *service) { s.Unit.ActiveState = "deactivating" }, "being stopped already"},
		"it refuses that":       {func(s *service) { s.Unit.RefusesManual = true }, "RefuseManualStart"},
		"no root":               {func(s *service) { s.PID, s.Unseen = 0, os.ErrPermission }, "needs root"},

		"the default KillMode":         {func(s *service) { s.Unit.Stop.KillMode = "control-group" }, "would kill the tasks"},
		"the same, in a crash loop":    {func(s *service) { crashes(s); s.Unit.Stop.KillMode = "control-group" }, ""},
		"ExecStop drains":              {func(s *service) { s.Unit.Stop.DrainCommand = true }, "would drain the node"},
		"a drain, in a crash loop":     {func(s *service) { crashes(s); s.Unit.Stop.DrainCommand = true }, ""},
		"a dependent, in a crash loop": {func(s *service) { crashes(s); s.Unit.Stop.Dependents = []string{"app.service"} }, "app.service"},
		"a drain, and it has stopped":  {func(s *service) { s.State, s.Unit.Stop.DrainCommand = node.StateStopped, true }, ""},
		"its config drains":            {func(s *service) { s.configure("drain.hcl", drains, before) }, "would drain the node"},
		"another unit would stop":      {func(s *service) { s.Unit.Stop.Dependents = []string{"app.service"} }, "app.service"},

		"its config does not parse": {func(s *service) { s.configure("new.hcl", "client {", before) }, "would not start again"},
		"it would start elsewhere":  {func(s *service) { s.next.Flags.DataDir = "/srv/other" }, "would not start as this node"},
		"its config has changed":    {func(s *service) { s.configure("new.hcl", `datacenter = "dc2"`, after) }, "only the agent knows"},
		"statedoctor's retries":     {func(s *service) { s.configure(retries, content, after) }, ""},
		"the same, edited":          {func(s *service) { s.configure(retries, content+drains, after) }, "only the agent knows"},
		"statedoctor's servers":     {func(s *service) { s.configure("servers.hcl", string(servers), after) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			doctortest.Run(t, func(n *doctortest.Node) {
				flags := agentconf.Flags{Configs: []string{agentconf.DefaultPath}, Complete: true}
				s := &service{Node: n, next: &systemd.Launch{Flags: flags}}
				s.State, s.PID, s.Process = node.StateRunning, 77, node.Agent{PID: 77, Started: started}
				s.Unit = &systemd.Unit{
					Name: "nomad.service", LoadState: "loaded", ActiveState: "active", MainPID: 77, Agent: flags,
					Stop: node.UnitStop{Unit: "nomad.service", KillMode: "process", Signals: []int{2}},
				}
				c.bend(s)
				u := &systemdUnit{
					Doctor: n.Doctor, status: func(context.Context) agent.Status { return s.Status },
					nextLaunch: func(context.Context, *systemd.Unit) (*systemd.Launch, error) { return s.next, nil },
				}
				u.Status(n.T.Context())
				_, err := u.Inspect(n.T.Context())
				(&scene{Node: n}).wantError(err, c.refusal)
			})
		})
	}
}

func TestWhatAStopOrAStartWaitsFor(t *testing.T) {
	for says, u := range map[string]systemd.Unit{
		"prestart may be waiting":      {ActiveState: "activating", SubState: "start-pre"},
		"own stop command":             {ActiveState: "deactivating", SubState: "stop"},
		"systemd kills it 1m30s after": {ActiveState: "deactivating", SubState: "stop-sigterm", MainPID: 7, StopTimeout: 90 * time.Second},
		"PID 7, is restoring":          {ActiveState: "active", SubState: "running", MainPID: 7},
		"list-jobs":                    {ActiveState: "inactive"},
	} {
		if got := doing(&u); !strings.Contains(got, says) {
			t.Errorf("%q is not in %q", says, got)
		}
	}
}
