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

// confirmTimeout bounds the wait for a fault to be confirmed or go, as with a task that keeps restarting.
// It outlasts the time for which the checks hold back after a task or the agent has started.
const confirmTimeout = 2 * node.SettleTime

// A fault is why an allocation that runs may not work.
type fault struct {
	checks.Finding
	// since is when the allocation first seemed to have a fault.
	since time.Time
	// confirmed says that the checks no longer hold it back, and that the look before showed it too.
	confirmed bool
	// fixTried says that the network fixes were made since it was confirmed.
	fixTried bool
}

func (f fault) reason() string { return strings.TrimSuffix(f.Message, ".") + " (" + f.Check + ")" }

// hasNetworkFix reports whether poststart itself may mend it.
func (f fault) hasNetworkFix() bool {
	return f.Fix != nil && f.Fix.Safety == gate.Safe && slices.Contains(networkChecks, f.Check)
}

// suspects runs the fault checks, once for each look. It leaves out the allocations that are ending, which the watch follows
// in another way. One that only lacks Nomad services has survived, so those findings come apart, by allocation.
func (w *watch) suspects(s *snapshot) (faults []checks.Suspect, unregistered map[string]checks.Finding) {
	unregistered = map[string]checks.Finding{}
	for _, suspect := range checks.Suspects(s.Node) {
		switch a := s.Alloc(suspect.AllocID); {
		case a.Server == nil || !a.Server.Wanted() || a.Server.ClientStatus != node.Running || a.Alive() == node.No || w.dying[a.ID]:
		case checks.LacksNomadServices(a, suspect.Finding):
			unregistered[a.ID] = suspect.Finding
		default:
			faults = append(faults, suspect)
		}
	}
	return faults, unregistered
}

// noteFaults keeps each running allocation's worst fault. It reports whether one needs another look, and whether
// the network fixes are due before that. A node that seems to have no fault is not kept waiting.
func (w *watch) noteFaults(s *snapshot, suspects []checks.Suspect) (unconfirmed, fixDue bool) {
	before := w.faults
	w.faults = map[string]fault{}
	for _, suspect := range suspects {
		if _, noted := w.faults[suspect.AllocID]; noted {
			continue
		}
		earlier := before[suspect.AllocID]
		f := fault{Finding: suspect.Finding, since: cmp.Or(earlier.since, s.at), confirmed: !suspect.Early && earlier.Check == suspect.Check, fixTried: earlier.fixTried}
		if f.confirmed && !f.fixTried && f.hasNetworkFix() {
			f.fixTried, fixDue = true, true
		}
		w.faults[suspect.AllocID] = f
		unconfirmed = unconfirmed || !f.confirmed && s.at.Sub(f.since) < confirmTimeout
	}
	return unconfirmed || fixDue, fixDue
}
