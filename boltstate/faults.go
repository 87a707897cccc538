package boltstate

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// Damage is one fault in the structure of the file.
type Damage struct {
	Kind DamageKind `json:"kind"`
	Page uint64     `json:"page"`
	// Text describes the fault. It quotes nothing from the file but numbers.
	Text string `json:"text"`
	// Lossy is true if records may be lost, false if all data is intact.
	Lossy bool `json:"lossy"`
}

// DamageKind classifies a Damage.
type DamageKind = pages.DamageKind

// The kinds of damage.
const (
	DamageEmpty       = pages.DamageEmpty       // the file has no bytes
	DamageTruncated   = pages.DamageTruncated   // the file ends before its last page
	DamageMeta        = pages.DamageMeta        // a meta page is unusable
	DamageFallback    = pages.DamageFallback    // bbolt would silently use an older transaction
	DamageFreelist    = pages.DamageFreelist    // the freelist is unreadable or names a live page
	DamagePage        = pages.DamagePage        // a page of the tree is zeroed, scrambled or out of order
	DamagePointer     = pages.DamagePointer     // a pointer leaves the file or makes a cycle
	DamageUnreachable = pages.DamageUnreachable // pages that are neither in use nor free
)

// Loss is a range of keys that cannot be reached. Whatever the bucket held
// from From up to, but not including, To is gone unless it was salvaged. An
// empty From or To leaves that end open; an empty Bucket is the top level.
type Loss struct {
	Bucket Path   `json:"bucket"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
}

// covered reports whether the record or bucket at path lies in a lost range.
func covered(lost []Loss, path Path) bool {
	return slices.ContainsFunc(lost, func(l Loss) bool { return pages.Loss{Bucket: l.Bucket, From: l.From, To: l.To}.Covers(path) })
}

// noteDamage sets Damage and Lost to what a pass over the pages has found.
func (s *State) noteDamage(t *pages.Tree) {
	damage, lost := t.Report()
	for _, d := range damage {
		s.Damage = append(s.Damage, Damage{Kind: d.Kind, Page: d.Page, Text: d.Text, Lossy: d.Lossy})
	}
	for _, l := range lost {
		s.Lost = append(s.Lost, Loss{Bucket: l.Bucket, From: l.From, To: l.To})
	}
}

// Origin says where an allocation's records were found.
type Origin string

// The origins, from most to least trustworthy. An allocation has the origin
// of its least trustworthy record.
const (
	// OriginIntact records are reachable in the newest transaction.
	OriginIntact Origin = "intact"
	// OriginOlder records are from the transaction before the newest.
	OriginOlder Origin = "older-transaction"
	// OriginUnreferenced records are from pages that nothing points to. They
	// may be out of date, or belong to an allocation deleted long ago.
	OriginUnreferenced Origin = "unreferenced-page"
)

// BadRecord is a record, or a missing one, that Nomad cannot use.
type BadRecord struct {
	Path    Path    `json:"path"`
	Problem Problem `json:"problem"`
	Effect  Effect  `json:"effect"`
	// Detail names the field at fault. It never quotes a stored value.
	Detail string `json:"detail,omitempty"`
}

// AllocID returns the allocation bucket that holds the record, or "". What is misplaced is no allocation's.
func (b BadRecord) AllocID() string {
	if len(b.Path) < 2 || b.Path[0] != bucketAllocs || b.Problem == ProblemNotBucket || b.Problem == ProblemMisplaced {
		return ""
	}
	return b.Path[1]
}

// Problem says what is wrong with a record.
type Problem string

// The problems of a BadRecord.
const (
	ProblemNoVersion    Problem = "no-version"     // meta/version is missing
	ProblemBadVersion   Problem = "bad-version"    // meta/version is no version number
	ProblemUndecodable  Problem = "undecodable"    // Nomad's decoder refuses the value
	ProblemMissing      Problem = "missing"        // an allocation's bucket has no alloc record
	ProblemNilAlloc     Problem = "nil-alloc"      // the alloc record holds no allocation
	ProblemNoJob        Problem = "no-job"         // the allocation has no job
	ProblemWrongID      Problem = "wrong-id"       // the allocation's ID is not its bucket's name
	ProblemNoGroup      Problem = "no-group"       // the job lacks the allocation's group
	ProblemNoResources  Problem = "no-resources"   // a task is absent from AllocatedResources
	ProblemNoTaskState  Problem = "no-task-state"  // no task of the group has a readable record
	ProblemDriverState  Problem = "driver-state"   // the driver state in a task handle is undecodable
	ProblemNotBucket    Problem = "not-a-bucket"   // a plain key where Nomad expects a bucket
	ProblemMisplaced    Problem = "misplaced"      // a name that no agent writes in that place
	ProblemCheckKey     Problem = "check-key"      // a check_results key has no underscore
	ProblemNilCreateReq Problem = "nil-create-req" // a host volume has no CreateReq
	ProblemAltered      Problem = "altered"        // the record decodes, but is not what Nomad wrote
	ProblemLogShipper   Problem = "log-shipper"    // the log shipper's stored address cannot be parsed
)

// Effect is the worst that a bad record does to a starting agent, over the
// Nomad releases that can read the file.
type Effect string

// The effects of a BadRecord.
const (
	EffectPanic Effect = "panics" // the agent panics at every start
	EffectExit  Effect = "exits"  // the agent refuses to start
	// EffectWipe means that the agent takes the file for the 0.8 layout and
	// deletes every task record.
	EffectWipe    Effect = "wipes-tasks"
	EffectSkip    Effect = "allocation-skipped" // the allocation is not restored
	EffectIgnored Effect = "ignored"            // the agent starts without the data
	// EffectMisleads means that the agent acts on a wrong value, which can cost a task.
	EffectMisleads Effect = "misleads"
)
