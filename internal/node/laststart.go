package node

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/text"
)

// LastStart is what the hooks recorded about the agent's latest start. Its JSON form
// is the stored file, and `last_start` in a report. Its lists are cut short, and its counts are not.
type LastStart struct {
	// Version is that of the format.
	Version int `json:"version"`
	// Time is when the first hook began.
	Time time.Time `json:"time"`
	// ProgramVersion is the release of statedoctor that ran.
	ProgramVersion string `json:"program_version"`
	// DataDir is empty if the hook could not find out which client it was for.
	DataDir string `json:"data_dir,omitempty"`
	// DryRun says that a hook was only observing.
	DryRun bool `json:"dry_run"`

	// HeldSeconds is how long prestart delayed the agent.
	HeldSeconds float64 `json:"held_seconds"`
	// WaitedFor is what prestart waited for. In a dry run, WouldWaitFor has it instead.
	WaitedFor    []Awaited `json:"waited_for"`
	WouldWaitFor []Awaited `json:"would_wait_for,omitempty"`

	// Prestart and Poststart are nil if the hook has not run for this start.
	Prestart  *HookRun `json:"prestart"`
	Poststart *HookRun `json:"poststart"`

	// Agent is how poststart last saw the agent.
	Agent AgentOutcome `json:"agent"`
	// Watched is the agent that poststart saw. It is zero if it saw none, and in a record of an earlier release.
	Watched AgentProcess `json:"watched,omitzero"`
	// Outdated says that the running agent was started later, without the hooks. It is never stored: see LastStartNow.
	Outdated bool `json:"outdated,omitempty"`
	// UnconfirmedStarts counts the starts in a row, this one included, at which
	// poststart did not see the agent come up. It is 1 while an ordinary start is under way.
	UnconfirmedStarts int `json:"unconfirmed_starts"`

	Fixes            []StartFix  `json:"fixes"`
	NotSurvived      []LostAlloc `json:"not_survived"`
	NotSurvivedCount int         `json:"not_survived_count"`
	// Unsettled has the IDs of the allocations from before the start whose fate was still open when poststart ended.
	Unsettled []string `json:"unsettled,omitempty"`
}

// Current reports whether there is a record, and it is not outdated.
func (s *LastStart) Current() bool { return s != nil && !s.Outdated }

// BeingWatched reports whether poststart has yet to say how this start went.
func (s *LastStart) BeingWatched(now time.Time) bool {
	return s.Current() && s.Poststart != nil && s.Poststart.Outcome == HookUnfinished && !s.Poststart.Failed(now)
}

// Awaited is something that prestart can wait for.
type Awaited string

// What prestart can wait for.
const (
	AwaitedLeader Awaited = "leader"
	AwaitedVault  Awaited = "vault"
	AwaitedConsul Awaited = "consul"
	AwaitedDocker Awaited = "docker"
	AwaitedPodman Awaited = "podman"
)

// HookRun is one run of prestart or poststart.
type HookRun struct {
	Time    time.Time   `json:"time"`
	Seconds float64     `json:"seconds"`
	Outcome HookOutcome `json:"outcome"`
	// Error is why it failed.
	Error string `json:"error,omitempty"`
	// Run is the ID to give to undo, if it changed anything.
	Run string `json:"run,omitempty"`
}

// HookOutcome is how a hook ended.
type HookOutcome string

// The ways in which a hook can end.
const (
	HookOK HookOutcome = "ok"
	// HookFailed is a hook that could not run, could not finish, or had to ignore a setting.
	HookFailed HookOutcome = "failed"
	// HookUnfinished is a hook that is still running, or was killed.
	HookUnfinished HookOutcome = "unfinished"
)

// AgentOutcome is how far the agent got.
type AgentOutcome string

// How far an agent can get.
const (
	AgentUnknown AgentOutcome = "unknown"
	AgentExited  AgentOutcome = "exited"
	// AgentRunning has opened its HTTP port, but the servers were not seen to have the node as ready.
	AgentRunning AgentOutcome = "running"
	AgentReady   AgentOutcome = "ready"
)

// Up reports whether the agent was seen to get through its start.
func (o AgentOutcome) Up() bool { return o == AgentRunning || o == AgentReady }

// StartFix is the fixes of one check that ended in the same way.
type StartFix struct {
	// Hook is "prestart" or "poststart".
	Hook   string    `json:"hook"`
	Check  string    `json:"check"`
	Status FixStatus `json:"status"`
	Count  int       `json:"count"`
	// Summary is what the first of them does, and Detail why it failed or was held.
	Summary  string   `json:"summary"`
	Detail   string   `json:"detail,omitempty"`
	AllocIDs []string `json:"alloc_ids,omitempty"`
}

// FixStatus is what became of a fix at a start.
type FixStatus string

// What can become of a fix.
const (
	FixApplied FixStatus = "applied"
	FixFailed  FixStatus = "failed"
	// FixPlanned would have been applied, but for the dry run.
	FixPlanned FixStatus = "planned"
	FixHeld    FixStatus = "held"
)

// LostAlloc is an allocation that did not survive a start.
type LostAlloc struct {
	AllocID   string `json:"alloc_id"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Reason    string `json:"reason"`
}

// CountFixes counts the fixes with this status.
func (s *LastStart) CountFixes(status FixStatus) (count int) {
	for _, f := range s.Fixes {
		if f.Status == status {
			count += f.Count
		}
	}
	return count
}

// hookLifetime is far longer than any hook that is still at work has been running.
const hookLifetime = 10 * time.Minute

// Failed reports whether the hook failed or, as far as can be told at now, was killed. h may be nil.
func (h *HookRun) Failed(now time.Time) bool {
	return h != nil && (h.Outcome == HookFailed || h.Outcome == HookUnfinished && now.Sub(h.Time) > hookLifetime)
}

// Troubles has a clause for each reason why an operator should look at this start.
func (s *LastStart) Troubles(now time.Time) (all []string) {
	if s.NotSurvivedCount > 0 {
		var jobs []string
		for _, a := range s.NotSurvived {
			jobs = append(jobs, fmt.Sprintf("%.40s", a.Job))
		}
		slices.Sort(jobs)
		all = append(all, fmt.Sprintf("%s did not survive (%s)", text.Count(s.NotSurvivedCount, "allocation"), text.Some(slices.Compact(jobs), 3)))
	}
	if s.Prestart.Failed(now) {
		all = append(all, "prestart failed: "+cmp.Or(s.Prestart.Error, "it never finished"))
	}
	if s.Poststart.Failed(now) {
		all = append(all, "poststart failed: "+cmp.Or(s.Poststart.Error, "it never finished"))
	}
	if count := s.CountFixes(FixFailed); count > 0 {
		all = append(all, text.Count(count, "fix")+" failed")
	}
	if s.UnconfirmedStarts > 1 {
		all = append(all, fmt.Sprintf("the agent was not seen to come up at the last %d starts", s.UnconfirmedStarts))
	} else if s.Agent == AgentExited {
		all = append(all, "the agent exited as it started")
	}
	return all
}

// Troubled reports whether there is any.
func (s *LastStart) Troubled(now time.Time) bool { return len(s.Troubles(now)) > 0 }
