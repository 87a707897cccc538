package forecast

import (
	"slices"
	"testing"
)

func TestHazardsGoByTheReleaseThatWillStart(t *testing.T) {
	secret := func(m *machine) { m.task.HasSecrets, m.task.SecretsRead = true, true }
	exec := func(m *machine) { m.task.Driver = "exec" }
	script := func(m *machine) { m.task.RunsScripts = true }
	scriptCheck := func(m *machine) { m.task.Driver, m.task.HasScriptCheck, m.Host.CgroupsV1 = "exec", true, true }
	for name, c := range map[string]struct {
		change func(*machine)
		event  Event
		want   []string
	}{
		"a plain task":                    {func(*machine) {}, Event{}, nil},
		"a secret":                        {secret, Event{}, []string{"secret-placeholder"}},
		"an upgrade that corrects it":     {secret, Event{To: "2.0.5"}, nil},
		"a reboot":                        {secret, Event{Reboot: true}, nil},
		"an executor outlives an upgrade": {exec, Event{To: "2.0.5"}, []string{"exec-kills-task"}},
		"a script check":                  {scriptCheck, Event{}, []string{"exec-kills-task", "script-check-kills-task"}},
		"a script":                        {script, Event{}, nil},
		"a script that is missed":         {script, Event{To: "1.7.7"}, []string{"change-script-missed"}},
		"a script that panics":            {script, Event{To: "1.8.4"}, []string{"change-script-panics"}},
	} {
		m := newMachine()
		c.change(m)
		m.Link()
		var got []string
		for _, h := range Predict(m.Node, c.event).Hazards {
			if got = append(got, h.ID); !slices.Equal(h.Tasks, []ExposedTask{{webID, "web", "t"}}) {
				t.Errorf("%s: %s concerns %+v", name, h.ID, h.Tasks)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
