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
	// killedFor is why the agent killed the task, which says more than the exit that followed.
	killedFor := ""
	for i, e := range slices.Backward(events) {
		switch e.Type {
		case "Killing":
			if s := Match(e.Message); s != nil && e.FailsTask {
				if ending := endingOf(e.Message); ending == node.EndingVault || ending == node.EndingConsul {
					return ending, s.Meaning
				}
				killedFor = s.Meaning
			}
		case "Setup Failure", "Driver Failure", "Task hook failed", "Failed Restoring Task", "Failed Artifact Download":
			if s := Match(e.Message); s != nil {
				return cmp.Or(endingOf(e.Message), node.EndingSetup), s.Meaning
			}
			return node.EndingSetup, strings.ToLower(e.Type)
		case "Started":
			ending, cause = exitOf(events[i:])
			return ending, cmp.Or(killedFor, cause)
		}
	}
	return "", killedFor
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
