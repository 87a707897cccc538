package host

import (
	"strings"
	"testing"
)

func TestBlindness(t *testing.T) {
	for name, c := range map[string]struct {
		from vantage
		want string
	}{
		"a machine":                          {vantage{sharesHostname: true, borrowedState: true, engineMounts: true}, ""},
		"a system container with a disk":     {vantage{nestedPIDs: true, borrowedState: true}, ""},
		"a client inside its own container":  {vantage{nestedPIDs: true, engineMounts: true, initIsTask: true}, ""},
		"only the network differs":           {vantage{otherNetwork: true}, ""},
		"a container with the host's state":  {vantage{nestedPIDs: true, engineMounts: true, borrowedState: true}, "in a container"},
		"an exec task with the host's state": {vantage{nestedPIDs: true, initIsTask: true, borrowedState: true}, "Nomad task"},
		"a container's only process":         {vantage{nestedPIDs: true, isInit: true}, "PID namespace of its own"},
		"a shell under unshare":              {vantage{nestedPIDs: true, sharesHostname: true}, "PID namespace of its own"},
		"a chroot":                           {vantage{otherRoot: true}, "another root"},
		"private mounts":                     {vantage{otherMounts: true}, "mount namespace"},
		"the parent's proc":                  {vantage{nestedPIDs: true, foreignProc: true}, "/proc"},
	} {
		got := sourceOf(c.from.blindness())
		if got.Known() != (c.want == "") || !strings.Contains(got.Detail, c.want) {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}
