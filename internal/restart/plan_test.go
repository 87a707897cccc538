package restart

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node/nodetest"
)

func TestARestartIsRefusedIfAScriptCheckWouldKillATask(t *testing.T) {
	for name, c := range map[string]struct {
		release, driver      string
		checked, v1, refused bool
	}{
		"cgroups v1":          {"1.11.3", "exec", true, true, true},
		"cgroups v2":          {"1.11.3", "exec", true, false, false},
		"cgroups v2, and old": {"1.6.3", "exec", true, false, true},
		"a corrected release": {"2.0.0", "exec", true, true, false},
		"another driver":      {"1.11.3", "raw_exec", true, true, false},
		"no script check":     {"1.11.3", "exec", false, true, false},
	} {
		n := nodetest.Healthy()
		a := n.State.Allocs[0]
		a.Tasks[0].HasScriptCheck = c.checked
		n.Cluster.Node.Version, n.Host.CgroupsV1, a.Tasks[0].Driver = c.release, c.v1, c.driver
		n.Link()
		if err := restartWouldKill(n); (err != nil) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestThePlanSaysWhenNomadWillRestartVaultTasks(t *testing.T) {
	for release, want := range map[string]bool{"2.0.4": false, "2.0.5": true, "2.0.6": false} {
		n := nodetest.Healthy()
		n.Cluster.Node.Version, n.State.Allocs[0].Tasks[0].HasVault = release, true
		n.Link()
		if note := restartNote("nomad.service", n); strings.Contains(note, "restarts 1 task with a vault block") != want {
			t.Errorf("on %s: %s", release, note)
		}
	}
}
