package gather

import (
	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// taskHints names the tasks whose directories matter: those of an allocation that the agent will restore.
func taskHints(a *boltstate.Alloc) (hints []machine.TaskHint) {
	if !a.Usable || a.TerminalAtRestore() {
		return nil
	}
	for i := range a.Tasks {
		t := &a.Tasks[i]
		hint := machine.TaskHint{
			Name: t.Name, Chroot: node.DriverNamed(t.Driver).Chroot, SecretFiles: t.SecretFiles,
			Unbuilt: !t.DirBuilt, FetchedSecrets: t.FetchesSecrets && !t.WillFetch,
		}
		if t.Handle != nil {
			hint.PID = t.Handle.TaskPID
		}
		hints = append(hints, hint)
	}
	return hints
}

// pluginHints has the stored PIDs of the agent's own plugins, which belong to no allocation.
func (g *Gatherer) pluginHints(state *boltstate.State) (hints []machine.Hint) {
	roles := map[boltstate.PIDRole]node.Role{boltstate.PIDDriverPlugin: node.RoleDriverPlugin, boltstate.PIDDevicePlugin: node.RoleDevicePlugin}
	for _, p := range state.Plugins {
		if p.PID > 0 {
			stored := machine.ProcessHint{Task: p.Name, Role: roles[p.Role], PID: p.PID, Socket: g.stored(p.Socket)}
			hints = append(hints, machine.Hint{Processes: []machine.ProcessHint{stored}})
		}
	}
	return hints
}
