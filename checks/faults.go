package checks

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Faults returns the findings which say that a running allocation does not work now.
func Faults(n *node.Node) []Finding {
	least := map[string]Severity{}
	chosen := slices.DeleteFunc(All(), func(c Check) bool {
		least[c.ID] = c.breaks
		return c.breaks == ""
	})
	findings, _ := runChecks(n, chosen)
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.AllocID == "" || f.Severity.Compare(least[f.Check]) > 0 })
}

// FaultsAfter returns the Faults that a later look would have, if nothing changed meanwhile.
// It shows what the checks hold back because a task or the agent has only just started.
func FaultsAfter(n *node.Node, wait time.Duration) []Finding {
	later := *n
	later.Now = n.Now.Add(wait)
	later.Link()
	return Faults(&later)
}

// Ineligible returns the finding of node.ineligible, if there is one.
func Ineligible(n *node.Node) (Finding, bool) {
	findings, _ := runChecks(n, []Check{nodeIneligible})
	if len(findings) == 0 {
		return Finding{}, false
	}
	return findings[0], true
}
