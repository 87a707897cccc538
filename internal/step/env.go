package step

import (
	"context"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Env is what steps act on.
type Env struct {
	Host Host
	// Nomad and Consul are nil if they cannot be reached.
	Nomad  Nomad
	Consul Consul
	// Run is nil during an undo.
	Run Run
	// MayReplace reports whether a config file holds nothing that an operator would miss.
	MayReplace func(content []byte) bool
	// PortsInUse, during an undo, maps each host port of an unfinished allocation to its ID.
	PortsInUse map[int]string
	// Untouched, during an undo, says that no agent has used state.db since the run.
	Untouched bool
	// Jobs, during an undo, has the name of each allocation's job, where that is known.
	Jobs map[string]string
	// Running says, for each allocation in state.db, whether the agent runs it.
	// It is set where the agent may have moved on since the plan: beside it, and during an undo.
	Running func() (map[string]bool, error)
}

// Host is the machine. Each operation checks its precondition again as it acts.
type Host interface {
	Plugins
	Results
	StopProcess(context.Context, node.Process) error
	ResumeProcess(context.Context, node.Process) error
	StopTasks(ctx context.Context, allocID string, running []node.Container) error
	EndStrays(ctx context.Context, allocID string, roots []node.Process) error
	RemoveContainer(ctx context.Context, c node.Container, stop bool) error
	RemoveNamespaces(context.Context, []node.Namespace) []error
	RemoveRules(context.Context, []node.RuleGroup) []error
	RestoreRules(context.Context, node.RuleGroup) error
	RemoveResults([]node.CachedResult) []error
	ReleaseAll(context.Context, []node.Reservation) []error
	Reserve(context.Context, node.Reservation) error
	RestoreReservation(context.Context, fsutil.SavedFile) error
	SetAside(d node.Directory, dest string) error
	MoveBack(d node.Directory, dest string) error
	RemoveEmptyTree(path string) error
	MountShared(node.TaskDir) error
	MountSecrets(node.SecretsMount) error
	UnmountTaskDir(d node.TaskDir, folders ...string) error
	MakeAllocDir(path string) error
	RemoveEmptyCgroup(path string) error
}

// Nomad is the cluster.
type Nomad interface {
	DeleteService(context.Context, node.Registration) error
	EvaluateJob(ctx context.Context, namespace, id string, force bool) error
	CollectGarbage(context.Context) error
	AwaitRetired(ctx context.Context, allocID string) error
	MakeEligible(ctx context.Context, nodeID string, drained time.Time) error
	MakeIneligible(ctx context.Context, nodeID string) error
}

// Consul is the local Consul agent.
type Consul interface {
	Deregister(ctx context.Context, id string) error
	LogOut(context.Context, boltstate.ConsulToken) error
}

// Run is the run under way, which guards state.db with a backup and its journal.
type Run interface {
	// BackUp copies state.db into the run, once. sound is false for a damaged file.
	BackUp(sound bool) error
	// Commit makes edits in one transaction.
	Commit([]boltstate.Edit) error
	// Rebuild replaces state.db; see boltstate.File.Rebuild.
	Rebuild(keep []string) error
	// Aside returns the place to which the run can move a directory.
	Aside(path string) string
}
