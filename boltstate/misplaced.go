package boltstate

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// Misplaced reports whether no agent writes anything of this name in this place, as a lost write or a flipped bit can.
// Among the allocations that is any name but an ID. Elsewhere a later release may add names, so it is only one that
// Nomad uses at another level. The keys of check results have their own rules.
func Misplaced(path Path) bool {
	if _, known := typeAt(path); len(path) < 2 || known && path[0] != bucketVolumes {
		return false
	}
	name := path[len(path)-1]
	switch {
	case path[0] == bucketVolumes:
		return len(path) == 2 && !uuid.Is(name) && isNomadName(name)
	case path[0] != bucketAllocs:
		return len(path) == 2 && isNomadBucket(path[0]) && isNomadName(name)
	case len(path) == 2:
		return !uuid.Is(name)
	case len(path) == 3:
		return !strings.HasPrefix(name, taskPrefix) && isNomadName(name)
	}
	return len(path) == 4 && strings.HasPrefix(path[2], taskPrefix) && isNomadName(name)
}

// isNomadName reports whether Nomad gives this name to a record or bucket anywhere.
func isNomadName(name string) bool {
	_, ofAlloc := allocRecords[name]
	_, ofTask := taskRecords[name]
	return ofAlloc || ofTask || isNomadBucket(name) || strings.HasPrefix(name, taskPrefix) || uuid.Is(name) || isCheckKey(name)
}

// addMisplacedAlloc notes a bucket among the allocations whose name is no ID. The agent reads it like any other.
func (t *tally) addMisplacedAlloc(bucket *pages.Item) {
	r, effect := readAlloc(bucket), EffectSkip
	t.oldLayout, t.schema3 = t.oldLayout || r.oldLayout, t.schema3 || r.schema3
	if slices.ContainsFunc(r.bad, func(b BadRecord) bool { return b.Effect == EffectPanic }) {
		effect = EffectPanic
	}
	t.report(AllocPath(string(bucket.Key)), ProblemMisplaced, effect, "its name is no allocation ID")
}

// addMisplacedIn notes what lies in an allocation's bucket, or in a task's, and belongs elsewhere.
func (t *tally) addMisplacedIn(path Path, bucket *pages.Item) {
	for i := range bucket.Children {
		child := &bucket.Children[i]
		// Nearly every name is one of these, and then needs no path.
		_, ofAlloc := allocRecords[string(child.Key)]
		_, ofTask := taskRecords[string(child.Key)]
		if len(path) == 2 && ofAlloc || len(path) == 3 && ofTask {
			continue
		}
		if at := path.child(string(child.Key)); Misplaced(at) {
			t.report(at, ProblemMisplaced, EffectIgnored, usedElsewhere)
		} else if len(at) == 3 {
			t.addMisplacedIn(at, child)
		}
	}
}

// misplacedEffect is for one of the node's own buckets. The agent takes any record that decodes among the host volumes for one.
func misplacedEffect(bucket string, entry *pages.Item) Effect {
	if bucket == bucketVolumes && checkValue(entry.Value, nodeRecords[bucketVolumes][""].shape) == nil {
		return EffectPanic
	}
	return EffectIgnored
}

const usedElsewhere = "Nomad uses that name only in another place"
