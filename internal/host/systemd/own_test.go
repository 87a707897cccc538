package systemd

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOwnService(t *testing.T) {
	for cgroups, want := range map[string]*Own{
		"0::/system.slice/nomad.service\n":                                     {Name: "nomad.service"},
		"0::/system.slice/nomad.service/.control\n":                            {Name: "nomad.service"},
		"4:cpu:/other.service\n1:name=systemd:/system.slice/nomad@a.service\n": {Name: "nomad@a.service"},
		"1:name=systemd:/system.slice/nomad.service/control\n":                 {Name: "nomad.service", KillsLeftovers: true},
		"0::/user.slice/user@0.service/app.slice/nomad.service\n":              {Name: "nomad.service"},
		"0::/user.slice/user@0.service/app.slice/terminal.scope\n":             nil,
		"0::/\n": nil,
		"":       nil,
	} {
		if diff := cmp.Diff(want, ServiceIn(cgroups)); diff != "" {
			t.Errorf("%q: %s", cgroups, diff)
		}
	}
}
