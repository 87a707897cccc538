package symptom

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Event is a task's event with its message.
type Event struct {
	boltstate.Event
	Message string
}

// Ending tells from a task's events why it last stopped or did not start. Both results
// are empty if it has not stopped. The cause is a clause that holds none of the messages.
func Ending(events []Event) (ending node.Ending, cause string) {
	bare := make([]boltstate.Event, len(events))
	for i, e := range events {
		bare[i] = e.Event
	}
	attempt := events[len(events)-len(node.LastAttempt(bare)):]
	// killedFor is why the agent killed the task, which says more than the exit that followed.
	killedFor := ""
	for _, e := range slices.Backward(attempt) {
		switch {
		case e.Type == "Killing" && e.FailsTask:
			if s := Match(e.Message); s != nil {
				if ending := endingOf(e.Message); ending == node.EndingVault || ending == node.EndingConsul {
					return ending, s.Meaning
				}
				killedFor = s.Meaning
			}
		case node.FailedToStart(e.Event):
			if s := Match(e.Message); s != nil {
				return cmp.Or(endingOf(e.Message), node.EndingSetup), s.Meaning
			}
			return node.EndingSetup, strings.ToLower(e.Type)
		case e.Type == "Started":
			ending, cause = exitOf(attempt)
		}
	}
	return ending, cmp.Or(killedFor, cause)
}

// exitOf describes the last exit among the events of one run.
func exitOf(run []Event) (node.Ending, string) {
	for _, e := range slices.Backward(run) {
		if e.Type != "Terminated" {
			continue
		}
		how := fmt.Sprintf("exit code %d", e.ExitCode)
		if e.Signal != 0 {
			how = fmt.Sprintf("ended by signal %d", e.Signal)
		}
		if s := Match(e.Message); s != nil && !s.plainExit {
			how = s.Meaning + " (" + how + ")"
		}
		return node.EndingExit, how
	}
	return "", ""
}
