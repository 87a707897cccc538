// Package symptom recognizes the errors that Nomad prints, in an agent's log and in a
// task's events. Those can repeat a secret, so it answers only in its own words.
package symptom

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Symptom is one kind of error.
type Symptom struct {
	// Meaning says what happened, as a clause.
	Meaning string
	// Checks are the IDs of the checks that find the cause, the likeliest first.
	// A failure of the job's own making has none.
	Checks []string
	Next   Next

	// signs are the ways to recognize it. A line must have every phrase of one sign.
	signs  []sign
	ending node.Ending
}

type sign []string

// Next is what an operator does about a symptom.
type Next int

const (
	// Look is a scan beside the running agent.
	Look Next = iota
	// Repair is for an agent that does not start.
	Repair
	// RepairWithRestart is for an agent that runs, and must stop for the fix.
	RepairWithRestart
	// Prevent is for an allocation that has already failed. The hooks save it next time.
	Prevent
	// Show is for a failure that no check mends.
	Show
)

// unescape undoes the quoting that the agent, JSON and journalctl each add to a message.
var unescape = strings.NewReplacer(`\`, "")

// Match returns the symptom that a line shows, or nil.
func Match(line string) *Symptom {
	line = strings.ToLower(unescape.Replace(line))
	shown := func(s sign) bool {
		return !slices.ContainsFunc(s, func(phrase string) bool { return !strings.Contains(line, phrase) })
	}
	for i := range known {
		if slices.ContainsFunc(known[i].signs, shown) {
			return &known[i]
		}
	}
	return nil
}

// All returns every symptom. The slice is shared.
func All() []Symptom { return known }

// CheckFor names the check that foresees a task's ending, or is empty.
func CheckFor(ending node.Ending) string {
	i := slices.IndexFunc(known, func(s Symptom) bool { return s.ending == ending && s.Next == Prevent })
	if i < 0 || ending == "" {
		return ""
	}
	return known[i].Checks[0]
}
