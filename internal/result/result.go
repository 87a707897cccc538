// Package result holds what a command found and what it did, as plain values for the packages that print them.
package result

import (
	"errors"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Result is the state of a node, and what was done to it.
type Result struct {
	Node      *node.Node
	Findings  []checks.Finding
	Unchecked []checks.Unchecked
	// Repairs is nil unless a repair was asked for.
	Repairs []Repair
	// Run is the ID under which the changes can be undone, if there were any.
	Run string
	// UntilReboot says that the disk had no room for that run's journal, which is under /run.
	UntilReboot bool
	// Notes are what the operator must know before approving the plan.
	Notes []string
	// Restarts names the unit that the plan would stop and start, if it would.
	Restarts string
	// NoRestart says that a restart was needed and refused.
	NoRestart bool
	// Restart is nil unless the agent's unit was started.
	Restart *Restarted
}

// Of runs the checks.
func Of(n *node.Node) *Result {
	findings, unchecked := checks.Run(n)
	return &Result{Node: n, Findings: findings, Unchecked: unchecked}
}

// Failure is the first fix that failed, or nil.
func (r *Result) Failure() error {
	for _, repair := range r.Repairs {
		if repair.Status == Failed {
			return errors.New(repair.Fix.Summary + ": " + repair.Detail)
		}
	}
	return nil
}

// Repair is a finding that has a fix, and what became of the fix.
type Repair struct {
	checks.Finding
	Status  Status   `json:"status"`
	Actions []string `json:"actions"`
	// Detail is why it failed or was held back, or what it waits for.
	Detail string `json:"detail,omitempty"`
	// WaitsFor is set if the fix was applied, and has yet to take effect.
	WaitsFor Awaited `json:"waits_for,omitempty"`

	// Key identifies the fix as it was planned, by its steps and its warnings. An approval
	// covers only that key, and a run tries each key only once.
	Key string `json:"-"`
}

// Plan returns a finding's fix as a planned repair.
func Plan(f checks.Finding) Repair {
	return Repair{Finding: f, Status: Planned, Actions: f.Fix.Actions(), Key: KeyOf(f)}
}

// KeyOf is the Key of a finding's fix, or empty if it has none.
func KeyOf(f checks.Finding) string {
	if f.Fix == nil {
		return ""
	}
	return f.Check + "\n" + f.AllocID + "\n" + f.Fix.Key()
}

// Status is what became of a fix.
type Status string

// The statuses of a Repair.
const (
	Applied Status = "applied"
	// Failed is also for a fix that was applied, and did not end its finding.
	Failed Status = "failed"
	// Planned fixes would have been applied, had the run been approved.
	Planned Status = "planned"
	Held    Status = "held"
)

// KeptUntilReboot is said of a run whose journal is under /run.
const KeptUntilReboot = "the disk had no room for this run's journal, so it can be undone only until the next reboot"

// NotApproved is why a fix that the operator was not shown is held.
const NotApproved = "it turned up after the plan was approved"

// Awaited is what an applied fix needs in order to take effect.
type Awaited string

// The things that a fix can wait for.
const (
	AgentRestart Awaited = "restart"
	Scheduler    Awaited = "scheduler"
)

// RepairFlags are the flags with which `repair` applies a finding's fix, with or without a terminal.
func RepairFlags(f checks.Finding, agentRuns bool) (flags []string) {
	if agentRuns && f.Fix.NeedsRestart() {
		flags = []string{"--restart"}
	}
	if f.Fix.OnlyByName(agentRuns) {
		flags = append(flags, "--only="+f.Check)
	}
	return flags
}

// RepairCommand is the command line that applies a finding's fix while the node's agent runs.
func RepairCommand(n *node.Node, f checks.Finding) string {
	return n.Command(append([]string{"repair"}, RepairFlags(f, true)...)...)
}

// Restarted says what a command did to the agent's unit.
type Restarted struct {
	Unit string `json:"unit"`
	// Started says that the agent runs again.
	Started bool `json:"started"`
	// Down is the time from the stop until then, in seconds.
	Down float64 `json:"down_seconds"`
}

// Fates lists the allocations that are not simply running after a restart.
type Fates struct {
	NotSurvived []AllocFate `json:"not_survived,omitzero"`
	Starting    []AllocFate `json:"still_starting,omitzero"`
	Stopped     []AllocFate `json:"stopped_on_purpose,omitzero"`
	// Unregistered are running, but without some of their Nomad services.
	Unregistered []AllocFate `json:"services_missing,omitzero"`
}

// AllocFate is an entry in one of those lists.
type AllocFate struct {
	AllocID   string `json:"alloc_id"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Reason    string `json:"reason"`
}
