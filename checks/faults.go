package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

func faultChecks() []Check {
	return slices.DeleteFunc(All(), func(c Check) bool { return c.breaks == "" })
}

// isFault reports whether a finding says that a running allocation does not work now.
func isFault(f Finding) bool {
	return f.AllocID != "" && slices.ContainsFunc(All(), func(c Check) bool { return c.ID == f.Check && f.Severity.Compare(c.breaks) <= 0 })
}

func findingsOf(n *node.Node, chosen []Check) []Finding {
	findings, _ := runChecks(n, chosen)
	return findings
}

// A Suspect is a fault, or what will be one unless it goes by itself.
type Suspect struct {
	Finding
	// Early says that a scan would not call it a fault yet, because the agent may still be at work on the allocation.
	Early bool
}

// Suspects returns the findings which say that a running allocation does not work now, for those who watch a node after a start.
// It adds what the checks hold back because a task or the agent has only just started, so that a node with no suspect
// need not be waited for. The early ones come last.
func Suspects(n *node.Node) (suspects []Suspect) {
	later := *n
	// No check holds a fault back for longer.
	later.Now = n.Now.Add(deferralTime + node.SettleTime)
	if n.Distrust() == "" {
		// By then the agent has registered, whatever the servers' clock makes of that.
		later.Cluster = new(*n.Cluster)
		later.Cluster.Node = new(*n.Cluster.Node)
		later.Cluster.Node.StatusUpdatedAt = n.Now
	}
	later.Link()
	ahead := slices.DeleteFunc(findingsOf(&later, faultChecks()), func(f Finding) bool { return !isFault(f) && !isExcusedByShutdownDelay(n, f) })
	// Only a check that has found something need run again.
	fired := slices.DeleteFunc(faultChecks(), func(c Check) bool {
		return !slices.ContainsFunc(ahead, func(f Finding) bool { return f.Check == c.ID })
	})
	for _, f := range findingsOf(n, fired) {
		if isFault(f) {
			suspects = append(suspects, Suspect{Finding: f})
		}
	}
	for _, f := range ahead {
		if !slices.ContainsFunc(suspects, func(s Suspect) bool { return s.Check == f.Check && s.AllocID == f.AllocID && s.Subject == f.Subject }) {
			// Its evidence counts the time up to a moment that has yet to come.
			f.Evidence = []string{}
			suspects = append(suspects, Suspect{Finding: f, Early: true})
		}
	}
	return suspects
}

// isExcusedByShutdownDelay reports whether a missing service is only a notice because one look cannot tell it from a restart.
func isExcusedByShutdownDelay(n *node.Node, f Finding) bool {
	if f.Check != serviceMissing.ID || f.Severity != Notice {
		return false
	}
	a := n.Alloc(f.AllocID)
	gaps := consulGapsOf(n, a)
	return len(a.UnregisteredServices())+len(gaps.Services)+len(gaps.Proxies) > 0
}

// LacksNomadServices reports whether a finding is about the allocation's missing or deferred Nomad services, and not Consul's.
func LacksNomadServices(a *node.Alloc, f Finding) bool {
	return f.Check == serviceMissing.ID && (a.Deferred() || len(a.UnregisteredServices()) > 0)
}

// Zombies returns the findings of service.zombie.
func Zombies(n *node.Node) []Finding { return findingsOf(n, []Check{zombieService}) }

// Ineligible returns the finding of node.ineligible, if there is one.
func Ineligible(n *node.Node) (Finding, bool) {
	findings := findingsOf(n, []Check{nodeIneligible})
	if len(findings) == 0 {
		return Finding{}, false
	}
	return findings[0], true
}
