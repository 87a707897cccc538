// Package checks turns evidence about a Nomad client into findings. It does no
// I/O: a fix is data, which package repair applies. A check says what is wrong and
// which steps would mend it. Whether they are safe is decided for all checks in one place.
package checks

import (
	"cmp"
	"io"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/bundle"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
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

	needs node.Need
	// start is what its findings do to a start of the agent.
	start atStart
	// breaks, if set, is the least severity at which a finding says that a running allocation does not work now.
	breaks Severity
	// settled, if set, says when a finding is reported although a running agent may be changing its allocation.
	settled func(*node.Node, *node.Alloc) bool
	run     func(n *node.Node, found func(Finding))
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
	Namespace string `json:"namespace,omitempty"`
	Job       string `json:"job,omitempty"`
	// Task is set if the finding is about one of its tasks.
	Task     string   `json:"task,omitempty"`
	Subject  string   `json:"subject"`
	Message  string   `json:"message"`
	Evidence []string `json:"evidence"`
	// Fix is a *repair.Fix, or nil if none could be proved right. Advice is then set.
	Fix    *gate.Fix `json:"fix"`
	Advice string    `json:"advice"`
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
		agentCrashLoop, dbDamaged, dbBadRecord, nodeIdentity, nodeDown, nodeIneligible, willNotStart, diskFull,
		allocCorrupt, allocDiverged, allocMissing, allocStale, allocDirMissing, allocLostMounts, allocSecretsOnDisk, allocStalePID, allocStuck, allocOrphaned,
		taskLostFiles, taskFailing,
		allocStalled, allocOutOfSync, allocHalfDead, restartHazard, lostFingerprint,
		volumeDetached, volumeMissingRecord, volumeGhost, volumeStaleClaim,
		taskDuplicate, taskNotRunning, taskNoLogs, taskUnmanaged, taskNoLimits,
		noServers, vaultOut, consulOut, slowDiscovery, templateRetries, systemMissing, willStop, unprovenHealth,
		staleReservation, brokenSandbox, staleRules, missingRules, misroutedPort, missingResult, missingReservation, leakedReservation, leakedNamespace,
		serviceMissing, wrongAddress, extraService, failingCheck, zombieService, consulLeftover, replayedDelete,
		orphanProcess, leakedDir, hostUnreadable, dbBloated,
	}
}

// ReadBundle loads the facts about a node that `statedoctor bundle` saved, for Run.
func ReadBundle(r io.Reader) (*node.Node, error) { return bundle.Read(r) }

// Run applies every check that has the facts it needs, and has the gate judge
// each fix. Findings come worst first.
func Run(n *node.Node) ([]Finding, []Unchecked) { return runChecks(n, All()) }

func runChecks(n *node.Node, chosen []Check) ([]Finding, []Unchecked) {
	findings, unchecked := []Finding{}, []Unchecked{}
	for _, check := range chosen {
		if lacks := n.Lacks(check.needs); lacks != "" {
			unchecked = append(unchecked, Unchecked{check.ID, lacks})
			continue
		}
		check.run(n, func(f Finding) {
			f.Check = check.ID
			if a := n.Alloc(f.AllocID); a != nil {
				if a.InMotion() && (check.settled == nil || !check.settled(n, a)) {
					return
				}
				f.Namespace, f.Job = a.Spec().Namespace, a.Spec().Job
			} else if slices.Contains(n.Changing, f.InQuestion()) {
				return
			}
			f.Evidence = append([]string{}, f.Evidence...)
			if f.Fix != nil {
				check.passGate(n, &f)
			}
			findings = append(findings, f)
		})
	}
	explainCrashLoop(n, findings)
	slices.SortStableFunc(findings, func(a, b Finding) int { return a.Severity.Compare(b.Severity) })
	return findings, unchecked
}

// InQuestion names what a second look must show again before the finding counts beside a running agent: its allocation, or
// else its subject. That name is for [node.Node.Changing]. It is empty for the notices that a healthy node can have, so that
// its scan does not wait: those with no fix, and those about no allocation.
func (f Finding) InQuestion() string {
	if f.Severity == Notice && (f.Fix == nil || f.AllocID == "") {
		return ""
	}
	return cmp.Or(f.AllocID, f.Subject)
}

// passGate replaces the fix that the check proposed with the one that the gate allows, or with its advice.
func (c Check) passGate(n *node.Node, f *Finding) {
	decision := gate.Decide(n, f.Fix)
	if f.Fix = decision.Fix; f.Fix == nil {
		f.Advice = cmp.Or(f.Advice, decision.Advice)
		return
	}
	f.adopt(decision)
	if c.start.bearsOn(f.Severity) {
		f.Fix.Urgent = true
	}
}

// adopt gives the finding the fix that the gate has allowed.
func (f *Finding) adopt(decision gate.Decision) {
	f.Fix = decision.Fix
	f.Fix.Origin = gate.Origin{Check: f.Check, AllocID: f.AllocID, Job: f.Job}
	for _, warning := range decision.Warnings {
		f.Evidence = append(f.Evidence, "needs confirming: "+warning)
	}
	if f.Severity == Notice {
		f.Fix.ForNotice = true
	}
}

// eachAlloc makes a check's function from a rule about one of this client's allocations.
func eachAlloc(rule func(n *node.Node, a *node.Alloc, found func(Finding))) func(*node.Node, func(Finding)) {
	return func(n *node.Node, found func(Finding)) {
		for _, a := range n.Allocs() {
			rule(n, a, func(f Finding) {
				f.AllocID = a.ID
				found(f)
			})
		}
	}
}

// provesDeath lists the sources that a check needs to find an allocation dead and know that no record needs it.
const provesDeath = node.State | node.Server | node.Processes

// eachTask makes a check's function from a rule about a task that can be inspected. The task is the subject of its findings.
func eachTask(rule func(*node.Node, *node.Alloc, *boltstate.Task, func(Finding))) func(*node.Node, func(Finding)) {
	return eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		for _, t := range a.InspectableTasks() {
			rule(n, a, t, func(f Finding) {
				f.Task, f.Subject = t.Name, t.Name
				found(f)
			})
		}
	})
}
