package restart

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node/nodetest"
)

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
