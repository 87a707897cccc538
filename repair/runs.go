package repair

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/statedoctor/statedoctor/internal/result"
)

// Runs lists the past runs, oldest first. It needs no lock.
func (t *Target) Runs() ([]result.PastRun, error) {
	ids, err := t.runIDs()
	runs := []result.PastRun{}
	for _, id := range ids {
		j, err := readJournal(t.placeOf(id))
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			runs = append(runs, describe(&journal{ID: id, place: t.placeOf(id)}, "unreadable"))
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

func describe(j *journal, status string) result.PastRun {
	run := result.PastRun{ID: j.ID, Command: j.Command, Started: j.Started, Status: status, Fixes: append([]string{}, j.Fixes...), Repairs: []result.PastFix{}}
	run.UntilReboot = j.hasSpare()
	for i, o := range j.Origins[:min(len(j.Origins), len(j.Fixes))] {
		run.Repairs = append(run.Repairs, result.PastFix{Check: o.Check, AllocID: o.AllocID, Job: o.Job, Summary: j.Fixes[i]})
		run.Checks, run.Allocations = append(run.Checks, o.Check), append(run.Allocations, o.AllocID)
	}
	if len(j.Origins) == 0 {
		run.Allocations = j.allocsOfSteps()
	}
	run.Checks, run.Allocations = sortedSet(run.Checks), sortedSet(run.Allocations)
	return run
}

// allocsOfSteps lists the allocations that the run's steps act on, sorted.
func (j *journal) allocsOfSteps() (ids []string) {
	for _, entry := range j.Steps {
		for _, e := range entry.Step.Effects() {
			ids = append(ids, e.AllocID)
		}
	}
	return sortedSet(ids)
}

func sortedSet(ids []string) []string {
	slices.Sort(ids)
	return append([]string{}, slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })...)
}
