package node

import "slices"

// Disagreement says how state.db, the host and the servers conflict about the
// allocation. It is empty if they do not, or were only read at different moments.
func (a *Alloc) Disagreement() string {
	alive, unreadable := a.Alive(), a.Local != nil && !a.Local.Usable
	storedRunning := !unreadable && a.LocalStatus() == Running
	switch {
	case a.InMotion() || slices.Contains(a.node.DisagreedOnce, a.ID):
	case a.node.Live && storedRunning && alive == Yes && !a.WillRestore():
		// The agent has heard of the stop. shutdown_delay and kill_timeout can be long.
	case unreadable:
		return "its record cannot be read"
	case a.Gone && a.Local != nil:
		return "the server no longer has it"
	case a.Server != nil && !a.Server.Wanted() && (a.WillRestore() || alive == Yes):
		return "the server has stopped it, and the node has not"
	case alive == Yes && !a.WillRestore():
		return "it is alive, and state.db does not have it running"
	case a.Server != nil && a.Server.ClientStatus == Running && !a.WillRestore():
		return "the server has it running, and state.db does not"
	case alive == No && storedRunning:
		return "state.db has it running, and nothing is alive"
	}
	return ""
}
