package boltstate

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// tallySalvaged reads the file with the salvage in place.
func tallySalvaged(t *pages.Tree, s pages.Salvage) (*tally, error) {
	total := &tally{}
	merged := map[pages.EntryName]bool{}
	add := func(top, entry *pages.Item, reachable bool) error {
		if entry == nil {
			return total.add(top, nil)
		}
		name := pages.EntryName{string(top.Key), string(entry.Key)}
		merged[name] = true
		var paths []Path
		origin := OriginOlder
		for _, f := range s[name] {
			value, err := f.Read(t.Snapshot)
			if err != nil {
				return err
			}
			entry.Graft(f.Path[len(name):], value)
			paths = append(paths, f.Path)
			if f.Trust != pages.TrustOlder {
				origin = OriginUnreferenced
			}
		}
		err := total.add(top, entry)
		if name[0] != bucketAllocs {
			total.state.Salvaged = append(total.state.Salvaged, paths...)
		} else if len(paths) > 0 {
			a := total.state.Allocs[len(total.state.Allocs)-1]
			a.Origin, a.Reachable, a.Salvaged = origin, reachable, paths
		}
		return err
	}
	if err := t.Scan(pages.Position{}, func(top, entry *pages.Item) error { return add(top, entry, true) }); err != nil {
		return nil, err
	}
	for _, name := range s.Names() {
		if merged[name] {
			continue
		}
		if !slices.Contains(total.buckets, name[0]) {
			total.buckets = append(total.buckets, name[0])
		}
		if err := add(&pages.Item{Key: []byte(name[0])}, &pages.Item{Key: []byte(name[1])}, false); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(total.state.CheckResults, func(a, b CheckResult) int {
		return strings.Compare(a.Path()[1], b.Path()[1])
	})
	return total, nil
}
