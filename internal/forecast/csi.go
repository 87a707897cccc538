package forecast

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// pluginWait is how long the agent waits for the plugin of a volume that it restores.
	pluginWait = time.Minute
	// pluginStart is allowed for a plugin to start and answer, while every other task starts too.
	pluginStart = 30 * time.Second
)

// csiVerdict is for the two deadlines that a CSI plugin must meet after a reboot. Both run from the agent's start.
func (st *start) csiVerdict(a *node.Alloc) verdict {
	if !st.Reboot || a.Local == nil {
		return verdict{}
	}
	for _, request := range a.Local.CSIRequested {
		i := slices.IndexFunc(a.Local.CSIMounted, func(v boltstate.CSIVolume) bool { return v.Request == request })
		if i < 0 || !st.pluginReturns(a.Local.CSIMounted[i].PluginID) {
			return verdict{fate: Unknown, why: "it fails unless the plugin of its CSI volume is back within a minute of the agent's start"}
		}
	}
	for _, t := range a.TasksToRun() {
		// With no exited container, the health_timeout begins only once the task has started.
		if t.IsCSIPlugin && hasContainer(a, t.Name) && pluginBackAfter(a, t) > t.CSIPlugin.HealthTimeout {
			return verdict{fate: Unknown, why: "it is a CSI plugin, and fails unless its restart delay and its start both fit in its health_timeout, " +
				"which should be " + span(roundUp(pluginBackAfter(a, t), time.Minute)) + " or more"}
		}
	}
	return verdict{}
}

// pluginBackAfter includes the restart delay after an exit, which Nomad lengthens by up to a quarter.
func pluginBackAfter(a *node.Alloc, t *boltstate.Task) time.Duration {
	if !hasContainer(a, t.Name) {
		return pluginStart
	}
	return t.CSIPlugin.RestartDelay + t.CSIPlugin.RestartDelay/4 + pluginStart
}

// pluginReturns reports whether this node has a plugin that will run again before the agent stops waiting for it.
func (st *start) pluginReturns(id string) bool {
	return id != "" && slices.ContainsFunc(st.now.Allocs(), func(was *node.Alloc) bool {
		a := st.facts.Alloc(was.ID)
		if a == nil || a.Local == nil || len(a.Local.CSIRequested) > 0 || !atStake(was) {
			return false
		}
		inTime := func(t *boltstate.Task) bool { return t.CSIPlugin.ID == id && pluginBackAfter(a, t) <= pluginWait }
		return slices.ContainsFunc(a.TasksToRun(), inTime) && !st.outcome(was).fate().Harmful()
	})
}
