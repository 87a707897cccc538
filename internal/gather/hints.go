package gather

import (
	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// hints tells the host what state.db remembers.
func (g *Gatherer) hints(state *boltstate.State) []machine.Hint {
	hints := make([]machine.Hint, len(state.Allocs))
	for i, a := range state.Allocs {
		hint := &hints[i]
		const perTask = 3
		hint.AllocID, hint.Processes = a.ID, make([]machine.ProcessHint, 0, perTask*len(a.Tasks))
		hint.Tasks, hint.TasksUnknown = taskHints(a), !a.Usable
		for j := range a.Tasks {
			t := &a.Tasks[j]
			hint.Podman = hint.Podman || node.DriverNamed(t.Driver).Runtime == node.InPodman
			add := func(role node.Role, p boltstate.Plugin) {
				if p.PID > 0 {
					hint.Processes = append(hint.Processes, machine.ProcessHint{Task: t.Name, Role: role, PID: p.PID, Socket: g.stored(p.Socket)})
				}
			}
			add(node.RoleLogShipper, t.Logmon)
			if h := t.Handle; h != nil {
				add(node.RoleExecutor, h.Executor)
				add(node.RoleDockerLogger, h.DockerLogger)
				add(node.RoleTask, boltstate.Plugin{PID: h.TaskPID})
				if h.NetnsPath != "" {
					hint.NetNS = g.stored(h.NetnsPath)
				}
			}
		}
	}
	return append(hints, g.pluginHints(state)...)
}

// taskHints names the tasks whose directories matter: those of an allocation that the agent will restore.
func taskHints(a *boltstate.Alloc) (hints []machine.TaskHint) {
	if !a.WillRestore() {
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
