package processes

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/host/machine"
)

func TestBlindness(t *testing.T) {
	for name, c := range map[string]struct {
		from Vantage
		want string
	}{
		"a machine":                          {Vantage{sharesHostname: true, borrowedState: true, engineMounts: true}, ""},
		"a system container with a disk":     {Vantage{nestedPIDs: true, borrowedState: true}, ""},
		"a client inside its own container":  {Vantage{nestedPIDs: true, engineMounts: true, initIsTask: true}, ""},
		"only the network differs":           {Vantage{OtherNetwork: true}, ""},
		"a container with the host's state":  {Vantage{nestedPIDs: true, engineMounts: true, borrowedState: true}, "in a container"},
		"an exec task with the host's state": {Vantage{nestedPIDs: true, initIsTask: true, borrowedState: true}, "Nomad task"},
		"a container's only process":         {Vantage{nestedPIDs: true, isInit: true}, "PID namespace of its own"},
		"a shell under unshare":              {Vantage{nestedPIDs: true, sharesHostname: true}, "PID namespace of its own"},
		"a chroot":                           {Vantage{otherRoot: true}, "another root"},
		"private mounts":                     {Vantage{otherMounts: true}, "mount namespace"},
		"the parent's proc":                  {Vantage{nestedPIDs: true, foreignProc: true}, "/proc"},
	} {
		got := machine.ReadingOf(c.from.Blindness())
		if got.Known() != (c.want == "") || !strings.Contains(got.Detail, c.want) {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}
