// Package node holds everything known about one client as a single value,
// and defines the words of the proof rule on it: ours, alive, dead, will restore.
//
// A Node is either gathered from a machine or read from a bundle. Only what was
// observed is stored; every judgement is derived, so the two give the same findings.
package node

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// Node is the evidence about one client. Call Link once its fields are set.
// It holds no secret: its JSON form is the content of a bundle.
type Node struct {
	Now time.Time `json:"now"`
	// Live says that it was read without a lock, beside an agent that may be running.
	Live     bool     `json:"live,omitempty"`
	Layout   Layout   `json:"layout"`
	Settings Settings `json:"settings"`
	Identity Identity `json:"identity"`
	Given    Given    `json:"given,omitzero"`
	// AgentStatus is zero for a copy, and in a bundle of an earlier release.
	AgentStatus AgentStatus `json:"agent,omitzero"`
	// ConfigNeeds is what the machine lacks of what the config names.
	ConfigNeeds ConfigNeeds `json:"config_needs,omitzero"`

	// State is empty, not nil, if NoStateDB is set.
	State     *boltstate.State `json:"state"`
	NoStateDB bool             `json:"no_state_db,omitempty"`

	Host Host `json:"host"`
	// Usage is empty unless a disk is nearly full.
	Usage []DirUsage `json:"usage,omitempty"`
	// Copied is the sign that the directory does not belong where it lies, if there is one.
	Copied string `json:"copied,omitempty"`

	Offline bool  `json:"offline,omitempty"`
	Reach   Reach `json:"reach"`
	// Cluster is nil if no server could be asked.
	Cluster        *Cluster    `json:"cluster,omitempty"`
	ClusterProblem string      `json:"cluster_problem,omitempty"`
	Consul         *ConsulView `json:"consul,omitempty"`
	ConsulProblem  string      `json:"consul_problem,omitempty"`
	// ConsulClusters has an entry for each cluster that an allocation may need at a start.
	ConsulClusters []Health `json:"consul_clusters,omitempty"`
	// ConsulLeader is all that an earlier bundle has of that: the default cluster was seen to have a leader.
	ConsulLeader bool `json:"consul_leader,omitempty"`

	// Vault has an entry for each cluster that a stored task uses.
	Vault []Health `json:"vault,omitempty"`

	// Hooks is nil in the look of a repair or a hook, and in a bundle of an earlier release. Read it with HooksNow.
	Hooks *Hooks `json:"hooks,omitempty"`
	// LastStart is nil if the hooks have left no record that can be read.
	LastStart *LastStart `json:"last_start,omitempty"`

	// Outlook is nil unless the facts were gathered for a forecast or a bundle.
	Outlook *Outlook `json:"outlook,omitempty"`

	// Starting says that the agent starts as soon as this look has been acted on.
	Starting bool `json:"-"`
	// Changing lists the allocations, and the subjects of other findings, for which only the second of two live looks had a finding.
	Changing []string `json:"changing,omitempty"`
	// DisagreedOnce lists those whose sources conflicted in the second of two live looks only.
	DisagreedOnce []string `json:"disagreed_once,omitempty"`

	allocs       map[string]*Alloc
	sorted, ours []*Alloc
	distrust     string
	otherClient  bool
	awaited      map[string]bool
	addresses    addressBook
	sources      []Source
	usable       Need
}

// Identity is the state of client-id and secret-id. The secret itself is not kept.
type Identity struct {
	// ID is the node ID without surrounding white space, or empty if there is no valid one.
	ID         string  `json:"id,omitempty"`
	IDFile     IDState `json:"id_file"`
	SecretFile IDState `json:"secret_file"`
}

// IDState is the condition of a file that should hold one bare UUID.
type IDState string

// The conditions of an identity file.
const (
	IDSound      IDState = "sound"
	IDMissing    IDState = "missing"
	IDPadded     IDState = "padded" // a UUID with white space, which Nomad does not trim
	IDMalformed  IDState = "malformed"
	IDUnreadable IDState = "unreadable"
)

// Link joins the sources by allocation and works out how far each can be trusted.
func (n *Node) Link() {
	n.allocs = make(map[string]*Alloc, len(n.State.Allocs))
	n.linkState()
	n.linkHost()
	n.linkServices()
	n.distrust = n.reasonToDistrust()
	if n.distrust == "" {
		for id, copy := range n.Cluster.Allocs {
			a := n.add(id)
			a.Server = copy
			a.linkDifferences()
		}
		for id, a := range n.allocs {
			a.Gone = n.Cluster.Gone[id]
		}
	}
	n.sorted = slices.SortedFunc(maps.Values(n.allocs), func(a, b *Alloc) int { return cmp.Compare(a.ID, b.ID) })
	n.otherClient = n.seesOtherClient()
	n.ours = slices.DeleteFunc(slices.Clone(n.sorted), func(a *Alloc) bool { return !a.Ours() })
	n.awaited = n.predecessorsOfPending()
	n.addresses = n.indexAddresses()
	n.judgeSources()
}

func (n *Node) add(id string) *Alloc {
	if n.allocs[id] == nil {
		n.allocs[id] = &Alloc{ID: id, node: n}
	}
	return n.allocs[id]
}

func (n *Node) linkState() {
	for _, local := range n.State.Allocs {
		n.add(local.ID).Local = local
	}
	for _, bad := range n.State.BadRecords {
		if a := n.allocs[bad.AllocID()]; a != nil {
			a.BadRecords = append(a.BadRecords, bad)
		}
	}
	for _, result := range n.State.CheckResults {
		if a := n.allocs[result.AllocID]; a != nil {
			a.CheckResults = append(a.CheckResults, result)
		}
	}
}

// attach gives each item to the allocation that it names. An owner that is no
// allocation ID, such as a Podman or Kubernetes container's, gets no Alloc, so
// no check can ever find it dead.
func attach[T any](n *Node, items []T, owner func(T) string, list func(*Alloc) *[]T) {
	for len(items) > 0 {
		// One owner's items mostly lie together, and then need no copy.
		id, run := owner(items[0]), 1
		for run < len(items) && owner(items[run]) == id {
			run++
		}
		if uuid.Is(id) {
			if to := list(n.add(id)); *to == nil {
				*to = items[:run:run]
			} else {
				*to = append(*to, items[:run]...)
			}
		}
		items = items[run:]
	}
}

func (n *Node) linkHost() {
	h := &n.Host
	attach(n, h.Processes, func(p Process) string { return p.AllocID }, func(a *Alloc) *[]Process { return &a.Processes })
	attach(n, h.StoredPIDs, func(p StoredPID) string { return p.AllocID }, func(a *Alloc) *[]StoredPID { return &a.StoredPIDs })
	attach(n, h.Containers, func(c Container) string { return c.AllocID }, func(a *Alloc) *[]Container { return &a.Containers })
	attach(n, h.Namespaces, func(s Namespace) string { return s.AllocID }, func(a *Alloc) *[]Namespace { return &a.Namespaces })
	attach(n, h.Reservations, func(r Reservation) string { return r.Owner }, func(a *Alloc) *[]Reservation { return &a.Reservations })
	attach(n, h.Results, func(r CachedResult) string { return r.Owner }, func(a *Alloc) *[]CachedResult { return &a.Results })
	attach(n, h.RuleGroups, func(g RuleGroup) string { return g.Owner }, func(a *Alloc) *[]RuleGroup { return &a.Rules })
	attach(n, h.Directories, func(d Directory) string { return d.AllocID }, func(a *Alloc) *[]Directory { return &a.Dirs })
	attach(n, h.TaskDirs, func(d TaskDir) string { return d.AllocID }, func(a *Alloc) *[]TaskDir { return &a.taskDirs })
	for _, g := range h.Cgroups {
		// Every client on the host shares the tree, so a cgroup alone makes no allocation known.
		if a := n.allocs[g.AllocID]; a != nil {
			a.cgroups = append(a.cgroups, g)
		}
	}
}

func (n *Node) linkServices() {
	if n.Cluster != nil {
		attach(n, n.Cluster.Services, func(r Registration) string { return r.AllocID },
			func(a *Alloc) *[]Registration { return &a.Registrations })
	}
	if n.Consul != nil {
		attach(n, n.Consul.Services, func(s ConsulService) string { return s.AllocID },
			func(a *Alloc) *[]ConsulService { return &a.ConsulServices })
	}
}

// Alloc returns what is known of an allocation, or nil if nothing names it.
func (n *Node) Alloc(id string) *Alloc { return n.allocs[id] }

// Allocs returns the allocations that are this client's, by ID. What belongs to
// another client is left out, so that no check sees it. The slice is shared.
func (n *Node) Allocs() []*Alloc { return n.ours }

// AllAllocs returns every allocation that anything names, by ID.
func (n *Node) AllAllocs() []*Alloc { return n.sorted }

// ClientVersion is the release that last registered, if the servers said. An
// upgrade may come with this very restart, so it may change a finding's
// severity and advice, but never the proof of a fix.
func (n *Node) ClientVersion() string {
	if n.Cluster == nil || n.Cluster.Node == nil {
		return ""
	}
	return n.Cluster.Node.Version
}

// Name is the node's name at the servers, or else the host's.
func (n *Node) Name() string {
	if n.Cluster != nil && n.Cluster.Node != nil {
		return n.Cluster.Node.Name
	}
	return n.Host.Hostname
}
