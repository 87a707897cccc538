package afterstart

import (
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/symptom"
	"github.com/statedoctor/statedoctor/internal/text"
)

// prestartSpan is how long before the agent's start prestart may have rewritten a
// lost allocation as stopped: systemd's default timeout.
const prestartSpan = 90 * time.Second

// EndedSince reports whether an allocation from before the agent's start has ended since, or is about to.
func EndedSince(a *node.Alloc, since time.Time) bool {
	s := a.Server
	if s.Wanted() || s.Created.After(since) {
		return false
	}
	if s.WasLost {
		since = since.Add(-prestartSpan)
	}
	return !a.Finished() || slices.ContainsFunc(s.Tasks, func(t node.ServerTask) bool { return t.FinishedAt.After(since) }) ||
		a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.FinishedAt.After(since) })
}

// IsWorkDone reports whether its tasks ended by themselves, and none failed.
func IsWorkDone(s *node.ServerAlloc) bool {
	return s.ClientStatus == node.Complete && s.DesiredStatus == node.DesiredRun
}

// FailureCauses says why an allocation's tasks have failed, as far as the servers know.
func FailureCauses(a *node.Alloc) string {
	var causes []string
	for _, t := range a.Server.Tasks {
		if t.Failed && t.Cause != "" {
			cause := "task " + t.Name + ": " + t.Cause
			if check := symptom.CheckFor(t.Ending); check != "" {
				cause += " (" + check + ")"
			}
			causes = append(causes, cause)
		}
	}
	return strings.Join(causes, "; ")
}

// WhyEnded is for an allocation that did not end on purpose.
func WhyEnded(a *node.Alloc) string {
	switch s, causes := a.Server, FailureCauses(a); {
	case s.WasLost:
		return "the servers marked it lost while the node was away"
	case causes != "":
		return causes
	case s.ClientStatus == node.Failed:
		return "it failed; see " + text.Command("nomad", "alloc", "status", "-namespace="+s.Namespace, a.ID)
	}
	return "the scheduler stopped it as the node reconnected"
}

// SameGroup reports whether two allocations are of one job's task group.
func SameGroup(a, b *node.ServerAlloc) bool {
	return a.Namespace == b.Namespace && a.JobID == b.JobID && a.Group == b.Group
}
