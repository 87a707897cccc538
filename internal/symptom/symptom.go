// Package symptom recognizes the errors that Nomad prints, in an agent's log and in a
// task's events. Those can repeat a secret, so it answers only in its own words.
package symptom

import (
	"cmp"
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
	// general says that it wraps other errors, and so gives way to any of causes.
	general bool
	// crash says that it begins a panic, and inStack that it is a function in one's stack, which says more.
	crash, inStack bool
	// plainExit says that it adds nothing to an exit code.
	plainExit bool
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

// Match returns the most specific symptom that a line shows, or nil.
func Match(line string) *Symptom {
	m := newMessage(line)
	if s := m.first(lookalikes); s != nil {
		return s
	}
	s := m.first(primary)
	if s != nil && !s.general {
		return s
	}
	if s = cmp.Or(m.first(causes), s); s != nil {
		return s
	}
	return m.first(wrappers)
}

// endingOf is the ending that an event's message shows, if any. poststart acts on that, so only the
// primary table decides it. Adding a row to another table changes an explanation, and never what a hook does.
func endingOf(line string) node.Ending {
	if s := newMessage(line).first(primary); s != nil {
		return s.ending
	}
	return ""
}

// A message is a line that is ready to be searched for many phrases.
type message struct {
	text string
	// seen is true at the hash of each four bytes of the text, which rules out most phrases at once.
	seen [1 << 12]bool
}

func hashOf(four string) uint32 {
	return (uint32(four[0]) | uint32(four[1])<<8 | uint32(four[2])<<16 | uint32(four[3])<<24) * 2654435761 >> 20
}

func newMessage(line string) *message {
	m := &message{text: strings.ToLower(unescape.Replace(line))}
	for i := range len(m.text) - 3 {
		m.seen[hashOf(m.text[i:])] = true
	}
	return m
}

func (m *message) lacks(phrase string) bool {
	if len(phrase) >= 4 && (!m.seen[hashOf(phrase)] || !m.seen[hashOf(phrase[len(phrase)-4:])]) {
		return true
	}
	return !strings.Contains(m.text, phrase)
}

func (m *message) first(table []Symptom) *Symptom {
	for i := range table {
		for _, s := range table[i].signs {
			if !slices.ContainsFunc(s, m.lacks) {
				return &table[i]
			}
		}
	}
	return nil
}

// CheckFor names the check that foresees a task's ending, or is empty.
func CheckFor(ending node.Ending) string {
	i := slices.IndexFunc(primary, func(s Symptom) bool { return s.ending == ending && s.Next == Prevent })
	if i < 0 || ending == "" {
		return ""
	}
	return primary[i].Checks[0]
}
