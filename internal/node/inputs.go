package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Input is something that a task's templates or secret blocks read. The agent reads it again
// when it restores the task, and waits for it or kills the task if it has been deleted since.
type Input struct {
	In Store
	// InBlock says that a secret block reads it.
	InBlock   bool
	Namespace string
	// Path is empty if it cannot be worked out, or the job fails without some key of it.
	Path string
	// IsPrefix says that any of Consul's keys beneath Path will do.
	IsPrefix bool
}

// Store is where an [Input] is kept.
type Store int

// The stores.
const (
	InVariables Store = iota
	InVault
	InConsul
	InFile
)

// MetaReads is what a job reads of the node's metadata.
type MetaReads struct {
	// Lost are the keys, in order, that only the servers still have.
	Lost []string `json:"lost,omitempty"`
	// Unknown says that it reads a key which it computes, or which the servers do not have. The
	// agent tells them of a new key only after 5 to 10 s, so that may have been set.
	Unknown bool `json:"unknown,omitempty"`
}

// MayRereadSecrets reports whether a task with a secret block has lost its tmpfs, and so the block's values.
func (a *Alloc) MayRereadSecrets() bool {
	return slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool {
		d, _ := a.TaskDir(t.Name)
		return t.HasSecrets && d.SecretsUnmounted && !a.SeenRunning(t.Name)
	})
}

// SecretGone reports whether the servers have said that the variable of one of a task's secret blocks is gone.
func (a *Alloc) SecretGone(task string) bool { return a.ServerTask(task).SecretGone }
