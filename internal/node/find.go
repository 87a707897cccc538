package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/text"
)

// FindAllocOrJob returns the allocation whose ID starts with name, or else those of the job
// of that name: the ones that should be running first, and then the newest first. A job's name
// wins over a few characters of an ID, as "db" would otherwise find an allocation by chance.
func (n *Node) FindAllocOrJob(name string) ([]*Alloc, error) {
	ofJob := slices.DeleteFunc(slices.Clone(n.ours), func(a *Alloc) bool {
		job := a.Spec().Job
		return job != name && !strings.HasPrefix(job, name+"/periodic-") && !strings.HasPrefix(job, name+"/dispatch-")
	})
	a, err := n.Find(name)
	switch {
	case err == nil && (len(ofJob) == 0 || len(name) >= len(text.ShortID(a.ID))):
		return []*Alloc{a}, nil
	case len(ofJob) > 0:
		slices.SortStableFunc(ofJob, func(a, b *Alloc) int {
			return cmp.Or(a.finishedLast()-b.finishedLast(), cmp.Compare(b.placedAt(), a.placedAt()))
		})
		return ofJob, nil
	case !slices.ContainsFunc(n.sorted, func(a *Alloc) bool { return strings.HasPrefix(a.ID, strings.ToLower(name)) }):
		return nil, fmt.Errorf("no job of that name has an allocation here, and %w", err)
	}
	return nil, err
}

// finishedLast is 0 for an allocation that runs or should, and 1 for one that is over.
func (a *Alloc) finishedLast() int {
	if a.WillRestore() || a.Server != nil && a.Server.Wanted() {
		return 0
	}
	return 1
}

// placedAt is the Raft index at which the allocation was made, or 0 if that is unknown.
func (a *Alloc) placedAt() uint64 {
	switch {
	case a.Server != nil:
		return a.Server.CreateIndex
	case a.Local != nil:
		return a.Local.CreateIndex
	}
	return 0
}

// Find returns the one allocation whose ID starts with prefix.
func (n *Node) Find(prefix string) (*Alloc, error) {
	var ids []string
	for _, a := range n.sorted {
		if strings.HasPrefix(a.ID, strings.ToLower(prefix)) {
			ids = append(ids, a.ID)
		}
	}
	switch len(ids) {
	case 0:
		return nil, fmt.Errorf("no allocation's ID starts with %q; `statedoctor allocs` lists them", prefix)
	case 1:
		return n.allocs[ids[0]], nil
	}
	return nil, fmt.Errorf("%q could be any of %s", prefix, text.Some(ids, 3))
}

// Listed returns the allocations that state.db has, and the others that are this client's.
func (n *Node) Listed() []*Alloc {
	return slices.DeleteFunc(slices.Clone(n.AllAllocs()), func(a *Alloc) bool { return a.Local == nil && !a.Ours() })
}
