package machine

import (
	"github.com/statedoctor/statedoctor/internal/node"
)

// Hint is what state.db remembers of one allocation. Give one for every allocation,
// even with the ID alone: a chain that lost its comments is found by the ID's hash.
type Hint struct {
	// AllocID is empty for the plugins of the agent itself.
	AllocID string
	// NetNS is the stored path of the network namespace, if any.
	NetNS     string
	Processes []ProcessHint
	// Tasks are those whose directories are to be looked at. With TasksUnknown, the folders on the disk name them.
	Tasks        []TaskHint
	TasksUnknown bool
	// Podman says that one of its tasks has the Podman driver.
	Podman bool
}

// TaskHint is what state.db says of a task's directory.
type TaskHint struct {
	Name string
	// Chroot says that its driver builds one. With GuessChroot, the directory shows that.
	Chroot, GuessChroot bool
	// Unbuilt says that state.db does not have the directory as built.
	Unbuilt bool
	// FetchedSecrets says that the agent has fetched an artifact into its secrets folder, and will not again.
	FetchedSecrets bool
	// PID is the stored PID of its process, if any.
	PID int
	// SecretFiles are the paths of the templates that belong in memory.
	SecretFiles []string
}

// ProcessHint is one stored PID.
type ProcessHint struct {
	Task string
	Role node.Role
	PID  int
	// Socket is the stored plugin socket of an executor or log shipper, if any.
	Socket string
}

// Hinted is the set of the hints' allocations.
func Hinted(hints []Hint) map[string]bool {
	hinted := make(map[string]bool, len(hints))
	for _, hint := range hints {
		hinted[hint.AllocID] = true
	}
	return hinted
}
