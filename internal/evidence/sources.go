package evidence

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/internal/host"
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

// note records a source: read if problem is empty, and else missed.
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

func (n *Node) judgeSources() {
	n.sources, n.usable = nil, 0
	if !n.Live {
		n.usable = Stopped
	}
	ours := n.Allocs()
	n.judgeState()
	n.judgeCluster(ours)
	n.judgeHost(ours)
}

func (n *Node) judgeState() {
	s := Source{Name: "state", provides: State, Help: "repair db.damaged first; the other checks follow in the same run"}
	s.Detail = fmt.Sprintf("%s, schema %d", n.Layout.StateDB, n.State.Schema)
	if n.NoStateDB {
		s.Detail = n.Layout.StateDB + " does not exist"
	}
	problem := ""
	if len(n.State.Damage) > 0 {
		problem = "state.db is damaged"
	}
	n.note(s, problem, true)
}

func (n *Node) judgeCluster(ours []*Alloc) {
	uses := func(provider string) bool {
		return !n.Offline && slices.ContainsFunc(ours, func(a *Alloc) bool { return len(a.Services(provider)) > 0 })
	}
	server := Source{Name: "server", provides: Server, Detail: n.Reach.Address,
		Help: "pass --address, --token-file or --config so that a server of this node's cluster can be asked"}
	services := Source{Name: "services", provides: Services, Help: "give the token read-job in every namespace"}
	wanted := !n.Offline && (len(ours) > 0 || n.NoStateDB)
	if n.distrust != "" {
		n.note(server, n.distrust, wanted)
		n.note(Source{Name: services.Name, provides: Services}, "needs the server", false)
	} else {
		// What was answered still counts when other questions were not.
		n.usable |= Server | Services
		server.Help = "give the token node read, and read-job in every namespace"
		n.note(server, cmp.Or(n.Cluster.AllocProblem, n.Cluster.JobProblem), true)
		n.note(services, n.Cluster.ServiceProblem, uses("nomad"))
	}

	problem := n.ConsulProblem
	if n.Consul == nil {
		problem = cmp.Or(problem, "--offline")
	}
	n.note(Source{Name: "consul", provides: Consul, Help: "start the Consul agent, or pass --consul-address or CONSUL_HTTP_TOKEN"},
		problem, uses("consul"))
}

func (n *Node) judgeHost(ours []*Alloc) {
	if reason := n.elsewhere(); reason != "" {
		n.note(Source{
			Name: "host", provides: Processes | Namespaces | CNI | Firewall | Mounts | Directories,
			Help: "run on the node itself, with --config if its directories are moved",
		}, "not judged against this host: "+reason, true)
		return
	}
	some := len(ours) > 0
	networked := slices.ContainsFunc(ours, func(a *Alloc) bool { return a.Spec().CNINetwork() != "" || len(a.Reservations) > 0 })
	from := &n.Host.Sources
	for _, s := range []struct {
		name     string
		provides Need
		source   host.Source
		wanted   bool
	}{
		{"processes", Processes, from.Processes, some},
		{"mounts", Mounts, from.Mounts, some},
		{"directories", Directories, from.Directories, some},
		{"namespaces", Namespaces, from.Namespaces, networked},
		{"cni", CNI, from.CNI, networked},
		{"firewall", Firewall, from.Firewall, networked},
	} {
		problem := ""
		if !s.source.Known() {
			problem = cmp.Or(s.source.Detail, "could not be read")
		}
		n.note(Source{Name: s.name, provides: s.provides, Detail: s.source.Detail, Help: s.source.Help}, problem, s.wanted)
	}
	n.judgeDocker(ours)
	n.judgeDrivers(ours)
}

// judgeDocker wants the engine even where no runtime is running: an engine that
// is down now may bring containers back.
func (n *Node) judgeDocker(ours []*Alloc) {
	docker, unjudged := n.Host.Sources.Docker, 0
	for _, a := range ours {
		if a.usesDocker() || len(a.drivers()) == 0 && n.Host.ContainerRuntime {
			unjudged++
		}
	}
	problem := ""
	if docker.Status != host.OK {
		problem = cmp.Or(docker.Detail, "the engine is not running")
		if unjudged > 0 {
			problem += "; " + text.Count(unjudged, "allocation") + " cannot be judged"
		}
	}
	n.note(Source{Name: "docker", Help: cmp.Or(docker.Help, "start Docker")}, problem, unjudged > 0)
}

// judgeDrivers speaks up only where an unknown driver has held back a verdict.
func (n *Node) judgeDrivers(ours []*Alloc) {
	var unknown []string
	for _, a := range ours {
		for _, driver := range a.drivers() {
			if !slices.Contains(inspectable, driver) && !slices.Contains(unknown, driver) && a.Alive() == Unknown {
				unknown = append(unknown, driver)
			}
		}
	}
	if len(unknown) > 0 {
		n.note(Source{Name: "drivers"}, "cannot tell whether tasks are alive for: "+text.Some(unknown, 5), true)
	}
}
