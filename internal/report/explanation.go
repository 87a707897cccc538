package report

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/symptom"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Explanation is what the errors in a log mean. It repeats nothing of the log but allocation IDs.
type Explanation struct {
	Schema  int     `json:"schema"`
	Matches []Match `json:"matches"`
	// Checks describes each check that a match names.
	Checks []checks.Check `json:"checks"`
	// Unknown has each allocation of this node that is named by a line that matches nothing.
	Unknown []UnknownLines `json:"unknown"`
}

// UnknownLines are the lines about one allocation that statedoctor does not know.
type UnknownLines struct {
	AllocID   string   `json:"alloc_id"`
	Lines     int      `json:"lines"`
	FirstLine int      `json:"first_line"`
	Commands  []string `json:"commands"`
}

// Match is one kind of error in a log.
type Match struct {
	Meaning   string   `json:"meaning"`
	Lines     int      `json:"lines"`
	FirstLine int      `json:"first_line"`
	AllocIDs  []string `json:"alloc_ids"`
	Checks    []string `json:"checks"`
	Advice    string   `json:"advice"`
	Commands  []string `json:"commands"`
}

// NewExplanation adds the next step to what a log shows. show gives the command for an allocation of this node.
func NewExplanation(log symptom.Log, show func(allocID string) string) *Explanation {
	e := &Explanation{Schema: Schema, Matches: []Match{}, Checks: []checks.Check{}, Unknown: []UnknownLines{}}
	for _, m := range log.Mentions {
		e.Unknown = append(e.Unknown, UnknownLines{AllocID: m.AllocID, Lines: m.Lines, FirstLine: m.FirstLine, Commands: []string{show(m.AllocID)}})
	}
	for _, s := range log.Sightings {
		advice, commands := nextStep(s)
		e.Matches = append(e.Matches, Match{
			Meaning: text.Sentence(s.Meaning), Lines: s.Lines, FirstLine: s.FirstLine,
			AllocIDs: append([]string{}, s.AllocIDs...), Checks: append([]string{}, s.Checks...), Advice: advice, Commands: commands,
		})
	}
	for _, c := range checks.All() {
		if slices.ContainsFunc(e.Matches, func(m Match) bool { return slices.Contains(m.Checks, c.ID) }) {
			e.Checks = append(e.Checks, c)
		}
	}
	return e
}

const scanCommand = "statedoctor scan"

func nextStep(s symptom.Sighting) (advice string, commands []string) {
	switch s.Next {
	case symptom.Repair:
		return "Do not delete state.db. This shows a plan and asks first:", []string{"statedoctor repair"}
	case symptom.RepairWithRestart:
		return "This shows a plan and asks first, and then stops the agent only while it applies it:", []string{"statedoctor repair --restart"}
	case symptom.Prevent:
		return "An allocation that has failed stays failed. See what is left to repair, and have the hooks prevent this at later starts:",
			[]string{scanCommand, "statedoctor hooks on"}
	case symptom.Show:
		if len(s.AllocIDs) > 0 {
			return "No check repairs this. The allocation's events say more:", []string{"statedoctor show " + s.AllocIDs[0]}
		}
		return "No check repairs this. This lists the node's allocations:", []string{"statedoctor allocs"}
	}
	return "This examines the node, and changes nothing:", []string{scanCommand}
}

// Explanation writes each kind of error, the checks that apply, and what to run.
func (p *Page) Explanation(e *Explanation) {
	if len(e.Matches)+len(e.Unknown) == 0 {
		p.Say("The log has no error that statedoctor knows. Some faults log nothing, so look at the node itself:")
		p.Command("  ", scanCommand)
	}
	for i, m := range e.Matches {
		if i > 0 {
			p.Blank()
		}
		p.wrap(whichLines(m.FirstLine, m.Lines), "  ", m.Meaning)
		if len(m.AllocIDs) > 0 {
			short := make([]string, len(m.AllocIDs))
			for i, id := range m.AllocIDs {
				short[i] = text.ShortID(id)
			}
			p.wrap("  Allocations: ", "    ", text.Some(short, foldAfter))
		}
		for _, id := range m.Checks {
			p.wrap("  Check "+id+": ", "    ", titleOf(id))
		}
		p.wrap("  Next: ", "    ", m.Advice)
		for _, command := range m.Commands {
			p.Command("      ", command)
		}
	}
	for i, u := range e.Unknown[:min(len(e.Unknown), foldAfter)] {
		if i+len(e.Matches) > 0 {
			p.Blank()
		}
		p.wrap(whichLines(u.FirstLine, u.Lines), "  ", "statedoctor does not know this message, but it names allocation "+text.ShortID(u.AllocID)+" of this node.")
		p.wrap("  Next: ", "    ", "This shows its events, and what the checks find about it:")
		p.Command("      ", u.Commands[0])
	}
	if more := len(e.Unknown) - foldAfter; more > 0 {
		p.Blank()
		p.Say("Such lines name %s, which --format json lists.", text.Count(more, "more allocation"))
	}
}

func whichLines(first, count int) string {
	if count > 1 {
		return fmt.Sprintf("Line %d and %d more: ", first, count-1)
	}
	return fmt.Sprintf("Line %d: ", first)
}
