package result

import (
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// PastRun describes a run that is still kept.
type PastRun struct {
	ID      string    `json:"id"`
	Command string    `json:"command,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Status is "applied", "interrupted", "undone" or "unreadable".
	Status string   `json:"status"`
	Fixes  []string `json:"fixes"`
	// Checks and Allocations are the IDs of those that the run acted on, sorted. Repairs has an entry
	// for each of Fixes. A run by the first release has only Allocations, as far as its steps name them.
	Checks      []string  `json:"checks"`
	Allocations []string  `json:"allocations"`
	Repairs     []PastFix `json:"repairs"`
	// UntilReboot says that the disk had no room for its journal, which is under /run.
	UntilReboot bool `json:"until_reboot,omitempty"`
}

// PastFix is one fix of a run. Check is empty for a change that no finding led to.
type PastFix struct {
	Check   string `json:"check"`
	AllocID string `json:"alloc_id,omitempty"`
	Job     string `json:"job,omitempty"`
	Summary string `json:"summary"`
}

// UndoPlan is what an undo would do.
type UndoPlan struct {
	Run     string    `json:"run"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	// NeedsStop says that the run can be undone only while the agent is stopped.
	NeedsStop bool `json:"needs_stop"`
	// Actions are in the imperative, in the order in which they would be taken.
	Actions []string `json:"actions"`
	// CannotRevert lists the run's changes that would stay, each with the reason.
	CannotRevert []string `json:"cannot_revert"`
	// Warnings are sentences that say what the undo would cost.
	Warnings []string `json:"warnings"`
}

// Undone is what an undo did.
type Undone struct {
	Run string `json:"run"`
	// Reverted has the undo's own actions, in the past tense.
	Reverted []string `json:"reverted"`
	// NotReverted lists the run's changes that stay, each with the reason.
	NotReverted []string `json:"not_reverted"`
}

// Undo is what came of the undo command.
type Undo struct {
	// Agent is as the command found it.
	Agent node.AgentStatus
	Plan  *UndoPlan
	// Notes are what the operator must know about the plan.
	Notes []string
	// Undone is nil after a no or a dry run, and Restart unless the unit was started.
	Undone  *Undone
	Restart *Restarted
}
