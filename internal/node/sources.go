package node

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/internal/text"
)

// Need is a set of sources that a check cannot do without.
type Need uint

// The sources that a check can need.
const (
	// State is an undamaged state.db, or the certainty that there is none.
	State Need = 1 << iota
	Server
	Services
	Consul
	Processes
	Namespaces
	CNI
	Firewall
	Mounts
	Directories
	// Stopped is a read under the lock. Without it a running agent may be about
	// to put right what a check sees.
	Stopped
	// Config is the agent's own config, set against the machine.
	Config
)

// Status says whether a source was read.
type Status string

// The statuses of a Source.
const (
	OK Status = "ok"
	// Unavailable evidence was wanted, because a known allocation uses it.
	Unavailable Status = "unavailable"
	// Skipped evidence was not had, and nothing showed a need for it.
	Skipped Status = "skipped"
)

// Source is the outcome of reading one kind of evidence.
type Source struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Help is what would let it be read.
	Help string `json:"help,omitempty"`

	provides Need
}

// Sources returns the outcome for every kind of evidence.
func (n *Node) Sources() []Source { return n.sources }

// Lacks names the first needed source that cannot be used, or is empty.
func (n *Node) Lacks(needs Need) string {
	missing := needs &^ n.usable
	for _, s := range n.sources {
		if s.provides&missing != 0 {
			return s.Name
		}
	}
	if missing&Stopped != 0 {
		return "a stopped agent"
	}
	return ""
}

// note adds a source to the report. With a problem, it is unavailable if it was wanted, and otherwise skipped.
func (n *Node) note(s Source, problem string, wanted bool) {
	switch {
	case problem == "":
		s.Status, s.Help = OK, ""
		n.usable |= s.provides
	case wanted:
		s.Status, s.Detail = Unavailable, problem
	default:
		s.Status, s.Detail = Skipped, problem
	}
	n.sources = append(n.sources, s)
}

// sourceRule declares a source: what it provides, when it is wanted, and how its outcome is
// told from the facts. How it is read is declared under the same name in package gather,
// or for a source of the host in package host. A test there fails if either half is missing.
type sourceRule struct {
	name     string
	provides Need
	// wanted reports whether an allocation makes the source's absence matter.
	wanted func(*Node) bool
	// onHost is where a source of the host keeps its outcome.
	onHost func(*HostReadings) *Reading
	// outcome is needed unless that is all there is to say. A source for which it is
	// zero is left out of the report, and provides nothing.
	outcome func(*Node) Reading
	// derived says that nothing is read for it, beyond what other sources read.
	derived bool
	// with names the sources that are judged together with this one. For them, judge
	// takes the place of the fields above, and calls note for each.
	with  []string
	judge func(n *Node, ours []*Alloc)
}

// sourceRules are in the order of the report.
var sourceRules = []sourceRule{
	{name: "state", provides: State, wanted: always, outcome: stateOutcome},
	{name: "server", with: []string{"services", "consul"}, judge: (*Node).judgeCluster},
	{name: "vault", wanted: never, outcome: vaultOutcome},
	{name: "processes", provides: Processes, wanted: hasAllocs, onHost: func(r *HostReadings) *Reading { return &r.Processes }},
	{name: "mounts", provides: Mounts, wanted: hasAllocs, onHost: func(r *HostReadings) *Reading { return &r.Mounts }},
	{name: "directories", provides: Directories, wanted: hasAllocs, onHost: func(r *HostReadings) *Reading { return &r.Directories }},
	{name: "namespaces", provides: Namespaces, wanted: hasNetworks, onHost: func(r *HostReadings) *Reading { return &r.Namespaces }},
	{name: "cni", provides: CNI, wanted: hasNetworks, onHost: func(r *HostReadings) *Reading { return &r.CNI }},
	{name: "firewall", provides: Firewall, wanted: hasNetworks, onHost: func(r *HostReadings) *Reading { return &r.Firewall }},
	{name: "docker", wanted: wantsDocker, onHost: func(r *HostReadings) *Reading { return &r.Docker }, outcome: dockerOutcome},
	{name: "podman", wanted: always, onHost: func(r *HostReadings) *Reading { return &r.Podman }, outcome: podmanOutcome},
	{name: "config", provides: Config, wanted: never, outcome: configOutcome},
	{name: "drivers", wanted: always, outcome: driversOutcome, derived: true},
}

// ReadSources names the declared sources that something must read.
func ReadSources() []string {
	var names []string
	for _, rule := range sourceRules {
		if !rule.derived {
			names = append(append(names, rule.name), rule.with...)
		}
	}
	return names
}

// Set records the outcome of the source of the host that has this name.
func (r *HostReadings) Set(name string, reading Reading) {
	for _, rule := range sourceRules {
		if rule.name == name && rule.onHost != nil {
			*rule.onHost(r) = reading
		}
	}
}

func (n *Node) judgeSources() {
	n.sources, n.usable = nil, 0
	if !n.Live {
		n.usable = Stopped
	}
	// Facts of another machine say nothing of this directory, so one source stands for them all.
	elsewhere := n.whyNotThisHost()
	host := Source{Name: "host", Help: n.hostHelp()}
	for _, rule := range sourceRules {
		switch {
		case rule.judge != nil:
			rule.judge(n, n.Allocs())
		case elsewhere != "" && (rule.onHost != nil || rule.derived):
			host.provides |= rule.provides
		default:
			n.judgeSource(rule)
		}
	}
	if elsewhere != "" {
		n.note(host, "not compared with this host: "+elsewhere, true)
	}
}

func (n *Node) judgeSource(rule sourceRule) {
	var r Reading
	if rule.outcome == nil {
		r = *rule.onHost(&n.Host.Sources)
	} else if r = rule.outcome(n); r == (Reading{}) {
		return
	}
	problem := ""
	if !r.Known() {
		problem = cmp.Or(r.Detail, "could not be read")
	}
	n.note(Source{Name: rule.name, provides: rule.provides, Detail: r.Detail, Help: r.Help}, problem, problem != "" && rule.wanted(n))
}

func always(*Node) bool { return true }

func never(*Node) bool { return false }

func hasAllocs(n *Node) bool { return len(n.Allocs()) > 0 }

func hasNetworks(n *Node) bool {
	return slices.ContainsFunc(n.Allocs(), func(a *Alloc) bool { return a.Spec().CNINetwork() != "" || len(a.Reservations) > 0 })
}

func stateOutcome(n *Node) Reading {
	switch {
	case len(n.State.Damage) > 0:
		return Reading{Status: ReadFailed, Detail: "state.db is damaged", Help: "repair db.damaged first; the other checks follow in the same run"}
	case n.NoStateDB:
		return Reading{Status: ReadAbsent, Detail: n.Layout.StateDB + " does not exist"}
	}
	return Reading{Status: ReadOK, Detail: fmt.Sprintf("%s, schema %d", n.Layout.StateDB, n.State.Schema)}
}

// wantsDocker wants the engine even where no runtime is running: an engine that
// is down now may bring containers back.
func wantsDocker(n *Node) bool { return dockerDependents(n) > 0 }

// dockerDependents counts the allocations that cannot be judged without the engine.
func dockerDependents(n *Node) (count int) {
	for _, a := range n.Allocs() {
		if a.dependsOnDocker() {
			count++
		}
	}
	return count
}

func dockerOutcome(n *Node) Reading {
	docker := n.Host.Sources.Docker
	if docker.Status == ReadOK {
		return Reading{Status: ReadOK}
	}
	problem := cmp.Or(docker.Detail, "the engine is not running")
	if unjudged := dockerDependents(n); unjudged > 0 {
		problem += "; " + text.Count(unjudged, "allocation") + " cannot be judged"
	}
	return Reading{Status: ReadFailed, Detail: problem, Help: cmp.Or(docker.Help, "start Docker")}
}

// driversOutcome is zero unless a driver that cannot be inspected leaves it unknown whether an allocation is alive.
func driversOutcome(n *Node) Reading {
	var unknown []string
	for _, a := range n.Allocs() {
		for _, driver := range a.drivers() {
			if DriverNamed(driver).Runtime == Uninspectable && !slices.Contains(unknown, driver) && a.Alive() == Unknown {
				unknown = append(unknown, driver)
			}
		}
	}
	if len(unknown) == 0 {
		return Reading{}
	}
	return Reading{Status: ReadFailed, Detail: "cannot tell whether tasks are alive for: " + text.Some(unknown, 5)}
}

// vaultOutcome is zero unless an allocation uses Vault. A sealed Vault has been read all the same.
func vaultOutcome(n *Node) (r Reading) {
	for _, v := range n.Vault {
		if r = (Reading{Status: ReadOK, Detail: v.Address}); v.State == HealthUnknown {
			return Reading{Status: ReadFailed, Detail: v.Problem}
		}
	}
	return r
}
