package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// FailedToStart reports whether an event says that a hook or the driver kept its task from starting.
func FailedToStart(e boltstate.Event) bool {
	return slices.Contains([]string{"Setup Failure", "Driver Failure", "Task hook failed", "Failed Restoring Task", "Failed Artifact Download"}, e.Type)
}

// LastAttempt returns a task's events from the latest one in which it started or failed to start. With none, it returns all.
func LastAttempt(events []boltstate.Event) []boltstate.Event {
	for i, e := range slices.Backward(events) {
		if e.Type == "Started" || FailedToStart(e) {
			return events[i:]
		}
	}
	return events
}
