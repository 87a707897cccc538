package forecast

import (
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// pluginStart is allowed for a plugin to start and answer, while every other task starts too.
// On a machine with two busy cores that can take over a minute.
const pluginStart = 90 * time.Second

// csiVerdict is for the two deadlines that a CSI plugin must meet after a reboot. Both run from
// the agent's start. A job can set the plugin's own, and nothing can lengthen that of a volume.
func (st *start) csiVerdict(a *node.Alloc) verdict {
	switch {
	case !st.Reboot || a.Local == nil:
		return verdict{}
	case len(a.Local.CSIRequested) > 0:
		return verdict{fate: Unknown, why: "it fails unless the plugin of its CSI volume is back within a minute of the agent's start"}
	}
	for _, t := range a.TasksToRun() {
		// Only an exited container is followed by the restart delay, which Nomad lengthens by up to a quarter.
		needs := t.CSIPlugin.RestartDelay*5/4 + pluginStart
		if t.IsCSIPlugin && hasContainer(a, t.Name) && needs > t.CSIPlugin.HealthTimeout {
			return verdict{fate: Unknown, why: "it is a CSI plugin, and fails unless its restart delay and its start both fit in its health_timeout, " +
				"which should be " + span(roundUp(needs, time.Minute)) + " or more"}
		}
	}
	return verdict{}
}
