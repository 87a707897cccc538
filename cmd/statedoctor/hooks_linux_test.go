package main

import (
	"os"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/dropin"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
)

func TestHooksSwitchesTheMode(t *testing.T) {
	b := newBench(t, "demo")
	b.write(b.path(dropin.PackagedProgram), "")
	must(t, os.Chmod(b.root, 0o755))
	b.write(b.path(settings.Path), "dry_run = false\nunit = \"nomad-client\"\n")
	for _, c := range []struct{ args, starts string }{
		{"observe", "changed: Every start of nomad-client.service"},
		{"observe", "unchanged: Every start"},
		{"--unit other on", "changed: Safe fixes will be applied at every start of other.service"},
		{"off", "changed: nomad-client.service starts without"},
	} {
		if o := b.run(strings.Fields("hooks " + c.args)...).exits(0).fitsTerminal(); !strings.HasPrefix(o.stdout, c.starts) {
			t.Errorf("hooks %s says:\n%s", c.args, o.stdout)
		}
	}
	// With no setting and no agent, the one unit that has the hooks is meant.
	must(t, os.Remove(b.path(settings.Path)))
	d := decoded[report.HooksDocument](b.run("hooks", "off", "--format=json"))
	if !d.Changed || d.Schema != 1 || d.Mode != dropin.Off || d.DropIn != "/etc/systemd/system/other.service.d/statedoctor.conf" {
		t.Errorf("%+v", d)
	}

	b.run("hooks", "off").exits(0, "unchanged: nomad.service")

	before := b.files()
	for _, args := range []string{"", "enable", "on off", "on --observe", "on --unit=a/b"} {
		b.run(strings.Fields("hooks " + args)...).exits(report.ExitCannotRun)
	}
	b.is(before)
}
