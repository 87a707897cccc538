package boltstate

import (
	"slices"
	"strings"
	"time"
)

// State is what a state.db holds, as plain data. It carries no secret and no
// free text from jobs or tasks, so it may go into a redacted bundle.
type State struct {
	// Schema is 2 or 3, or 0 if meta/version is missing or unreadable.
	Schema int `json:"schema"`
	// InferredSchema is set when Schema is 0 and the content shows beyond
	// doubt which version to write. It is 0 if either could be right.
	InferredSchema int `json:"inferred_schema,omitempty"`

	TxID      uint64 `json:"tx_id"`
	FileBytes int64  `json:"file_bytes"`
	// UsedBytes is the size of the pages that hold data. FreeBytes is the rest
	// of the file, which is about what compaction would give back.
	UsedBytes int64 `json:"used_bytes"`
	FreeBytes int64 `json:"free_bytes"`

	// Piecewise is true if a Live read never had the file to itself for long
	// enough. Each allocation is then still from one transaction, but not all
	// from the same one, and the freelist and free space were not examined.
	Piecewise bool `json:"piecewise,omitempty"`

	// Damage lists faults of the file's structure. With any, the file must be
	// rebuilt before it can be edited.
	Damage []Damage `json:"damage,omitempty"`
	// Lost lists the key ranges that damage cut out of the newest transaction.
	Lost []Loss `json:"lost,omitempty"`
	// Salvaged lists the records outside allocations that were found again.
	// Rebuild writes them all, but check results only with their allocation.
	Salvaged []Path `json:"salvaged,omitempty"`
	// BadRecords lists records that Nomad cannot use, in path order.
	BadRecords []BadRecord `json:"bad_records,omitempty"`

	// Allocs has one entry for each bucket under "allocations", salvaged ones
	// included, sorted by ID.
	Allocs       []*Alloc      `json:"allocs,omitempty"`
	CheckResults []CheckResult `json:"check_results,omitempty"`
	Identity     *NodeIdentity `json:"identity,omitempty"`
	// HasRegistered is the node's own note that a server once accepted it.
	HasRegistered  bool          `json:"has_registered,omitempty"`
	HostVolumes    []HostVolume  `json:"host_volumes,omitempty"`
	CSIPlugins     []string      `json:"csi_plugins,omitempty"`
	Plugins        []AgentPlugin `json:"plugins,omitempty"`
	UnknownBuckets []string      `json:"unknown_buckets,omitempty"`
	// VolumeNames has an entry for each of HostVolumes whose record has a name.
	VolumeNames []VolumeName `json:"volume_names,omitempty"`
	// HasNodeMeta says that there is a record of dynamic node metadata. From
	// Nomad 1.5 the agent writes one at every start, even an empty one.
	HasNodeMeta bool `json:"has_node_meta,omitempty"`
	// NodeMetaKeys are those in that record, even one that unsets a value.
	NodeMetaKeys []string `json:"-"`
	// nodeMeta has the values of those that set one. They may be secret.
	nodeMeta map[string]string
}

// NodeMeta returns the value that the dynamic node metadata gives to a key.
func (s *State) NodeMeta(key string) (value string, set bool) {
	value, set = s.nodeMeta[key]
	return value, set
}

// CheckResult is the last stored outcome of a Nomad-provider service check.
type CheckResult struct {
	AllocID string `json:"alloc_id"`
	CheckID string `json:"check_id"`
	// Mode is "healthiness" or "readiness".
	Mode string `json:"mode,omitempty"`
	// Status is "success", "failure" or "pending".
	Status    string    `json:"status,omitempty"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	Service   string    `json:"service,omitempty"`
	Check     string    `json:"check,omitempty"`
	Task      string    `json:"task,omitempty"`

	// Mismatch is set by State.MatchCheckResults, and PendingRisk with a MismatchPossible.
	Mismatch    Mismatch    `json:"mismatch,omitempty"`
	PendingRisk PendingRisk `json:"pending_risk,omitempty"`
	// otherID says that the record has another ID than its key. The agent goes by the record's.
	otherID bool
}

// Path returns where the result is stored.
func (c CheckResult) Path() Path {
	return Path{bucketChecks, c.AllocID + "_" + c.CheckID}
}

// NodeIdentity holds the unverified claims of the node's identity token.
type NodeIdentity struct {
	NodeID  string    `json:"node_id,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

// HostVolume is a dynamic host volume that exists on the node.
type HostVolume struct {
	ID   string `json:"id"`
	Path string `json:"path,omitempty"`
}

// VolumeName is what a dynamic host volume is called.
type VolumeName struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Namespace is empty for a volume that was registered, and not made by a plugin.
	Namespace string `json:"namespace,omitempty"`
}

// Alloc returns the allocation with this exact ID, or nil.
func (s *State) Alloc(id string) *Alloc {
	i, ok := slices.BinarySearchFunc(s.Allocs, id, func(a *Alloc, id string) int {
		return strings.Compare(a.ID, id)
	})
	if !ok {
		return nil
	}
	return s.Allocs[i]
}

// Lossy reports whether the damage may have cost any record. If it is false,
// a rebuild gives exactly what the agent last committed.
func (s *State) Lossy() bool {
	return slices.ContainsFunc(s.Damage, func(d Damage) bool { return d.Lossy })
}
