// Package checks turns evidence about a Nomad client into findings. It does no
// I/O: a fix is data, which package repair applies.
package checks

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/repair"
)

// Check is one rule. Its texts are the source of `explain`, the checks page and
// the manual page.
type Check struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Finds says what is wrong and what comes of it; Fixes, what is done about it.
	Finds string `json:"finds"`
	Fixes string `json:"fixes"`
	// Symptom is the line or the sign that an operator sees, if there is one.
	Symptom string `json:"symptom,omitempty"`

	needs evidence.Need
	run   func(n *evidence.Node, found func(Finding))
}

// Severity is how much a finding matters.
type Severity string

// The severities, worst first.
const (
	// Error is something that is failing, or will at the next start.
	Error Severity = "error"
	// Warning is a leak or a risk.
	Warning Severity = "warning"
	// Notice is harmless.
	Notice Severity = "notice"
)

// Compare orders severities, worst first.
func (s Severity) Compare(other Severity) int {
	order := []Severity{Error, Warning, Notice}
	return cmp.Compare(slices.Index(order, s), slices.Index(order, other))
}

// Finding is one thing that is wrong.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	AllocID  string   `json:"alloc_id"`
	// Namespace and Job are the allocation's, if they are known.
	Namespace string   `json:"namespace,omitempty"`
	Job       string   `json:"job,omitempty"`
	Subject   string   `json:"subject"`
	Message   string   `json:"message"`
	Evidence  []string `json:"evidence"`
	// Fix is nil if none could be proved right. Advice is then set.
	Fix    *repair.Fix `json:"fix"`
	Advice string      `json:"advice"`
	// Commands go with the advice, quoted for a shell.
	Commands []string `json:"commands,omitempty"`
}

// Unchecked is a check that could not run.
type Unchecked struct {
	Check string `json:"check"`
	// Needs names the source that it lacked.
	Needs string `json:"needs"`
}

// All returns every check, in the order in which findings of one severity are shown.
func All() []Check {
	return []Check{
		dbDamaged, dbBadRecord, nodeIdentity,
		allocCorrupt, allocMissing, allocStale, allocDirMissing, allocStalePID, allocOrphaned,
		noServers, slowDiscovery, systemMissing, willStop, unprovenHealth,
		staleReservation, brokenSandbox, staleRules, missingReservation, leakedReservation, leakedNamespace,
		zombieService, consulLeftover, replayedDelete,
		orphanProcess, leakedDir, dbBloated,
	}
}

// Run applies every check that has the evidence it needs. Findings come worst first.
func Run(n *evidence.Node) ([]Finding, []Unchecked) {
	findings, unchecked := []Finding{}, []Unchecked{}
	for _, check := range All() {
		if lacks := n.Lacks(check.needs); lacks != "" {
			unchecked = append(unchecked, Unchecked{check.ID, lacks})
			continue
		}
		check.run(n, func(f Finding) {
			f.Check = check.ID
			if a := n.Alloc(f.AllocID); a != nil {
				if a.InMotion() {
					return
				}
				f.Namespace, f.Job = a.Spec().Namespace, a.Spec().Job
			}
			f.Evidence = append([]string{}, f.Evidence...)
			findings = append(findings, f)
		})
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return a.Severity.Compare(b.Severity) })
	return findings, unchecked
}

// eachAlloc makes a check's function from a rule about one of this client's allocations.
func eachAlloc(rule func(n *evidence.Node, a *evidence.Alloc, found func(Finding))) func(*evidence.Node, func(Finding)) {
	return func(n *evidence.Node, found func(Finding)) {
		for _, a := range n.Allocs() {
			rule(n, a, func(f Finding) {
				f.AllocID = a.ID
				found(f)
			})
		}
	}
}

// provesDeath is what it takes to find an allocation dead and know that no record needs it.
const provesDeath = evidence.State | evidence.Server | evidence.Processes

// serverSays words the cluster's view of an allocation.
func serverSays(a *evidence.Alloc) string {
	switch {
	case a.Gone:
		return "asked by ID, the server no longer has the allocation"
	case a.Server == nil:
		return "the server's view of the allocation is unknown"
	}
	return "the server has it as " + a.Server.DesiredStatus + "/" + a.Server.ClientStatus
}

const nothingAlive = "no process, container or namespace occupant of it is on the host"

// deathEvidence is the proof behind Alloc.Dead.
func deathEvidence(a *evidence.Alloc, more ...string) []string {
	return append([]string{serverSays(a), nothingAlive}, more...)
}

// releaseNetwork is how every fix gives up an allocation's network.
func releaseNetwork(a *evidence.Alloc) repair.Steps { return repair.ReleaseNetwork(a.Network()) }
