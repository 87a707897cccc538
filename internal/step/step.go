// Package step declares every change that statedoctor can make, each as a plain value.
//
// A step is its own identity, its journal entry and its revert. It says what it
// does to which allocation, and package gate decides from that whether it may run.
// Steps reach the machine and the cluster only through an Env, so whoever merely
// plans them links no client of either.
package step

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
)

// Step is one idempotent change. Its exported fields are a part of the journal's format.
type Step interface {
	// String says what it does, for the plan.
	String() string
	Phase() Phase
	Effects() []Effect
	Apply(context.Context, *Env) error
	// Revert takes the change back, and does nothing if it was never made. If it
	// cannot be taken back, the error is a Kept.
	Revert(context.Context, *Env) error
	// Reversal says what Revert would do now. It changes nothing.
	Reversal(*Env) Reversal
}

// List is a part of a fix.
type List []Step

// Preparer is a step that must note something before it acts.
type Preparer interface {
	// Prepare returns the step with what its Revert will need. It changes nothing on the node.
	Prepare(*Env) (Step, error)
}

// Verifier is a step that can tell, after it has failed, whether the change happened
// all the same, as when a directory was moved and the sync after it found the disk full.
type Verifier interface {
	MayBeMade() bool
}

// Kept is the reason why a change cannot be taken back.
type Kept string

func (k Kept) Error() string { return string(k) }

// final is embedded in the steps that can never be taken back.
type final struct{}

const errFinal = Kept("cannot be put back")

func (final) Revert(context.Context, *Env) error { return errFinal }
func (final) Reversal(*Env) Reversal             { return Reversal{Refusal: errFinal} }
func (final) MayBeMade() bool                    { return false }

// Phase orders the steps of all fixes. A record is removed after the things that it names, so that if a run is
// killed at any point, the next run can still find them.
type Phase int

const (
	phaseProcesses Phase = iota
	phaseContainers
	phaseLogout
	phaseNamespaces
	phaseRules
	phaseResults
	phaseRelease
	phaseReserve
	phaseReconnect
	phaseMountDirs
	phaseAllocDirs
	phaseRecords
	phaseRebuild
	// A missing mount is the only sign that its edits are needed, so it is made after them.
	phaseMounts
	phaseConfig
	phaseCluster
)

// agent says whether a kind of step can be applied beside a running agent.
type agent bool

const (
	agentStopped agent = true
	agentMayRun  agent = false
)

// kind is a type of step.
type kind struct {
	// name stands for it in journals, and so never changes.
	name   string
	agent  agent
	decode func(json.RawMessage) (Step, error)
}

var (
	kindsByName = map[string]kind{}
	kindsByType = map[reflect.Type]kind{}
)

// declare makes a type of step known to the journal. It stands beside each type.
func declare[S Step](name string, needs agent) struct{} {
	k := kind{name, needs, func(raw json.RawMessage) (Step, error) {
		var s S
		err := json.Unmarshal(raw, &s)
		return s, err
	}}
	kindsByName[name], kindsByType[reflect.TypeFor[S]()] = k, k
	return struct{}{}
}

func kindOf(s Step) kind {
	k, declared := kindsByType[reflect.TypeOf(s)]
	if !declared {
		panic(fmt.Sprintf("step type %T is not declared", s))
	}
	return k
}

// NeedsStop reports whether every step of its kind needs a stopped agent. The gate can ask for one besides.
func NeedsStop(s Step) bool { return kindOf(s).agent == agentStopped }

// Key is equal for two steps only if all their fields are.
func Key(s Step) string {
	value, err := json.Marshal(s)
	if err != nil {
		panic(fmt.Sprintf("step %q has no JSON form: %v", s, err))
	}
	return kindOf(s).name + string(value)
}
