package gate

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/step"
)

func TestPolicy(t *testing.T) {
	const check, other = "the.check", "another.check"
	fix := func(safety Safety, s step.Step, marks ...func(*Fix)) *Fix {
		f := &Fix{Safety: safety, steps: step.List{s}, Origin: Origin{Check: check, AllocID: "abc"}}
		for _, mark := range marks {
			mark(f)
		}
		return f
	}
	beside, edit, config := step.Reserve{}, step.Edit{Edit: boltstate.Prune("abc")}, step.WriteConfig{}
	deferral := step.Edit{Edit: boltstate.DeferServices("abc")}
	stopsTask, unowned := func(f *Fix) { f.StopsTask = true }, func(f *Fix) { f.Origin = Origin{} }
	notice := func(f *Fix) { f.ForNotice = true }
	running, restarting := Policy{AgentRuns: true}, Policy{AgentRuns: true, Restarts: true}
	for name, c := range map[string]struct {
		policy Policy
		fix    *Fix
		held   string
	}{
		"no limits":                  {Policy{}, fix(Confirm, edit), ""},
		"skipped":                    {Policy{Skip: []string{check}}, fix(Safe, edit), "--skip"},
		"another check":              {Policy{Only: []string{other}}, fix(Safe, edit), "left out by --only"},
		"another allocation":         {Policy{AllocPrefix: "b"}, fix(Safe, edit), "--alloc"},
		"no check led to it":         {Policy{Only: []string{other}, AllocPrefix: "b"}, fix(Safe, edit, unowned), ""},
		"a hook":                     {Policy{SafeOnly: true}, fix(Confirm, edit), "needs confirming"},
		"a hook that is allowed":     {Policy{SafeOnly: true, Allow: []string{check}}, fix(Confirm, edit), ""},
		"no hook stops a task":       {Policy{SafeOnly: true, Allow: []string{check}, Only: []string{check}}, fix(Confirm, edit, stopsTask), "needs confirming"},
		"it stops a task":            {Policy{}, fix(Confirm, edit, stopsTask), "needs --only"},
		"it stops a task, by name":   {Policy{Only: []string{check}}, fix(Confirm, edit, stopsTask), ""},
		"it stops a task, requested": {Policy{}, Requested(fix(Confirm, edit, stopsTask)), ""},

		"beside the agent":       {running, fix(Safe, beside), ""},
		"an edit beside it":      {running, fix(Safe, edit), HeldForStop},
		"an edit with a restart": {restarting, fix(Safe, edit), ""},

		"a notice's edit, stopped":       {Policy{}, fix(Safe, edit, notice), ""},
		"a notice's edit with a restart": {restarting, fix(Safe, edit, notice), "only a notice"},
		"a notice's fix beside":          {running, fix(Safe, beside, notice), ""},
		"a notice's config":              {Policy{}, fix(Confirm, config, notice), "only a notice"},
		"a notice's config, by name":     {Policy{Only: []string{check}}, fix(Confirm, config, notice), ""},
		"a notice's config, allowed":     {Policy{SafeOnly: true, Allow: []string{check}}, fix(Confirm, config, notice), ""},
		"a warning's config":             {running, fix(Confirm, config), ""},

		"a deferral in any restart": {Policy{Restarts: true, Only: []string{other}, AllocPrefix: "b"}, fix(Safe, deferral), ""},
		"a deferral, skipped":       {Policy{Restarts: true, Skip: []string{check}}, fix(Safe, deferral), "--skip"},
		"a deferral otherwise":      {Policy{Only: []string{other}}, fix(Safe, deferral), "left out by --only"},
	} {
		if held := c.policy.WhyHeld(c.fix); (held == "") != (c.held == "") || !strings.Contains(held, c.held) {
			t.Errorf("%s: got %q, want %q", name, held, c.held)
		}
	}
}
