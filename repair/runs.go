package repair

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

// PastRun describes a run that is still on disk.
type PastRun struct {
	ID      string    `json:"id"`
	Command string    `json:"command,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Status is "applied", "interrupted", "undone" or "unreadable".
	Status string   `json:"status"`
	Fixes  []string `json:"fixes"`
	// Checks and Allocations are the IDs of those that the run acted on, sorted. Repairs has an entry
	// for each of Fixes. A run by an earlier release has only Allocations, as far as its steps name them.
	Checks      []string  `json:"checks"`
	Allocations []string  `json:"allocations"`
	Repairs     []PastFix `json:"repairs"`
}

// PastFix is one fix of a run. Check is empty for a change that no finding led to.
type PastFix struct {
	Check   string `json:"check"`
	AllocID string `json:"alloc_id,omitempty"`
	Job     string `json:"job,omitempty"`
	Summary string `json:"summary"`
}

// Runs lists the past runs, oldest first. It needs no lock.
func (t *Target) Runs() ([]PastRun, error) {
	ids, err := t.runIDs()
	runs := []PastRun{}
	for _, id := range ids {
		j, err := readJournal(filepath.Join(t.runsDir(), id))
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			runs = append(runs, describe(&journal{ID: id}, "unreadable"))
		default:
			runs = append(runs, describe(j, j.status()))
		}
	}
	return runs, err
}

func (j *journal) status() string {
	switch {
	case j.Undone:
		return "undone"
	case j.Finished:
		return "applied"
	}
	return "interrupted"
}

func describe(j *journal, status string) PastRun {
	run := PastRun{ID: j.ID, Command: j.Command, Started: j.Started, Status: status, Fixes: append([]string{}, j.Fixes...), Repairs: []PastFix{}}
	for i, o := range j.Origins[:min(len(j.Origins), len(j.Fixes))] {
		run.Repairs = append(run.Repairs, PastFix{Check: o.Check, AllocID: o.AllocID, Job: o.Job, Summary: j.Fixes[i]})
		run.Checks, run.Allocations = append(run.Checks, o.Check), append(run.Allocations, o.AllocID)
	}
	if len(j.Origins) == 0 {
		for _, entry := range j.Steps {
			for _, e := range entry.Step.Effects() {
				run.Allocations = append(run.Allocations, e.AllocID)
			}
		}
	}
	run.Checks, run.Allocations = sortedSet(run.Checks), sortedSet(run.Allocations)
	return run
}

func sortedSet(ids []string) []string {
	slices.Sort(ids)
	return append([]string{}, slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })...)
}
