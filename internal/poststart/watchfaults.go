package poststart

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// doubtTimeout bounds the wait for a fault to stand or go, as with a task that keeps restarting.
// It outlasts the time for which the checks hold back after a task or the agent has started.
const doubtTimeout = 2 * node.SettleTime

// A fault is why an allocation that runs may not work.
type fault struct {
	checks.Finding
	// since is when the allocation first seemed to have a fault.
	since time.Time
	// stands says that the checks no longer hold it back, and that the look before showed it too.
	stands bool
	// fixTried says that the network fixes were made since it first stood.
	fixTried bool
}

func (f fault) reason() string { return strings.TrimSuffix(f.Message, ".") + " (" + f.Check + ")" }

// hasNetworkFix reports whether poststart itself may mend it.
func (f fault) hasNetworkFix() bool {
	return f.Fix != nil && f.Fix.Safety == gate.Safe && slices.Contains(networkChecks, f.Check)
}

// noteFaults keeps each running allocation's worst fault. It reports whether one needs another look, and whether
// the network fixes are due before that. A node that seems to have no fault is not kept waiting.
func (w *watch) noteFaults(s *snapshot) (inDoubt, mend bool) {
	before := w.faults
	w.faults = map[string]fault{}
	for _, suspect := range checks.Suspects(s.Node) {
		finding := suspect.Finding
		a := s.Alloc(finding.AllocID)
		if _, noted := w.faults[a.ID]; noted || !w.judgesFault(a, finding) {
			continue
		}
		earlier := before[a.ID]
		f := fault{Finding: finding, since: cmp.Or(earlier.since, s.at), stands: !suspect.Early && earlier.Check == finding.Check, fixTried: earlier.fixTried}
		if f.stands && !f.fixTried && f.hasNetworkFix() {
			f.fixTried, mend = true, true
		}
		w.faults[a.ID] = f
		inDoubt = inDoubt || !f.stands && s.at.Sub(f.since) < doubtTimeout
	}
	return inDoubt || mend, mend
}

// judgesFault leaves out what the watch follows and reports in another way.
func (w *watch) judgesFault(a *node.Alloc, f checks.Finding) bool {
	return a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == node.Running && a.Alive() != node.No && !w.dying[a.ID] &&
		(f.Check != "service.missing" || w.serviceTrouble(a) == "")
}
