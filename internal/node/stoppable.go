package node

import "slices"

// Intruders are the processes that count as its tasks though Nomad did not start them,
// such as a shell in its directory.
func (a *Alloc) Intruders() []Process {
	return slices.DeleteFunc(a.TaskProcesses(""), func(p Process) bool { return p.Strong })
}

// Stoppable reports whether all that is alive of it can be seen, and was started by Nomad.
func (a *Alloc) Stoppable() bool {
	return a.BlindSpot() == "" && len(a.Intruders()) == 0 && len(a.OwnContainers("")) == len(a.TaskContainers(""))
}
