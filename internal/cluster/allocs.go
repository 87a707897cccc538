package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// batchSize is how many allocations one request asks for. Each comes with its whole job.
	batchSize = 128
	// copyBatchSize is the same for records that are kept whole.
	copyBatchSize = 16
	// batchSplit is the number of parts into which an unanswered batch is cut.
	batchSplit = 4
)

func (g *gathering) allocs(ctx context.Context) error {
	listed, listErr := g.list(ctx)
	if errors.Is(listErr, errSilent) {
		return listErr
	}
	g.listed = listed
	// ACLs filter a list without a word, so absence from it proves nothing.
	unlisted, listIndex := g.unanswered(g.AllocIDs), g.view.AllocIndex
	err := g.fetch(ctx, slices.Concat(listed, unlisted), listed)
	if listed == nil && listErr == nil && slices.ContainsFunc(unlisted, func(id string) bool {
		a := g.view.Allocs[id]
		return a != nil && a.NodeID == g.NodeID && a.CreateIndex <= listIndex
	}) {
		g.view.WantsToken.List = true // It was filtered.
	}
	if !errors.Is(err, errSilent) {
		err = worse(err, g.fetchCopies(ctx))
	}
	if g.view.AllocIndex < g.StoredIndex && !errors.Is(err, errSilent) {
		index, indexErr := ask(g.routes, func(r route) (uint64, error) { return r.allocsIndex(ctx) })
		g.sawIndex(index)
		err = worse(err, indexErr)
	}
	return worse(listErr, err)
}

// list reads the node's list, in whichever way is allowed. It returns the IDs
// that it learnt without their records.
func (g *gathering) list(ctx context.Context) (ids []string, err error) {
	complete := false
	if g.AgentStopped {
		if ids, complete, err = g.claimList(ctx); errors.Is(err, errSilent) || complete && g.http == nil {
			return ids, err
		}
	}
	listErr := g.operatorsList(ctx)
	if isDenied(listErr) && (complete || g.problem(listErr, &g.view.WantsToken.List) == "") {
		return ids, err
	}
	return ids, listErr
}

// operatorsList reads the list as the operator. The node's own credentials would get an empty one from newer releases.
func (g *gathering) operatorsList(ctx context.Context) error {
	if denial := g.learnt.listDenial.Load(); denial != nil {
		return *denial
	}
	index, err := g.operator().nodeAllocs(ctx, g.NodeID, func(w *wireAlloc) { g.note(w.ID, w, w.ModifyIndex) })
	if g.sawIndex(index); isDenied(err) && g.options.Token == "" {
		g.learnt.listDenial.Store(&err)
	}
	return err
}

func (g *gathering) sawIndex(index uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.view.AllocIndex = max(g.view.AllocIndex, index)
}

// note records an answer about an allocation: nil is Nomad's word that it has none of that ID.
func (g *gathering) note(id string, w *wireAlloc, index uint64) {
	var a *node.ServerAlloc
	if w != nil {
		a = w.alloc()
		if g.Compare != nil && w.sent != nil {
			a.Differences, w.sent = g.Compare(id, w.sent), nil
		}
	}
	g.sawIndex(index)
	g.mu.Lock()
	defer g.mu.Unlock()
	if a == nil {
		g.view.Gone[id] = true
		delete(g.view.Allocs, id)
	} else {
		g.view.Allocs[id] = a
	}
}

// unanswered returns, sorted, those of the IDs about which nothing has been heard.
func (g *gathering) unanswered(ids []string) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return g.view.Allocs[id] != nil || g.view.Gone[id] || slices.Contains(g.view.OtherPool, id)
	})
	slices.Sort(ids)
	return slices.Compact(ids)
}

// fetch asks by ID for the allocations that have not been heard of. If the
// node's list was read, those that it lacks are most likely gone.
func (g *gathering) fetch(ctx context.Context, ids, listed []string) error {
	ids = g.unanswered(ids)
	total, done := len(ids), 0
	progress := func(n int) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if done = min(done+n, total); g.Progress != nil && n > 0 {
			g.Progress(done, total)
		}
	}
	defer func() { progress(total - done) }()

	if _, overRPC := g.routes[0].(*rpcRoute); overRPC {
		likely := ids
		if listed != nil {
			likely = g.unanswered(listed)
		}
		if err := g.fetchBatches(ctx, likely, progress); errors.Is(err, errSilent) {
			return err
		}
	}
	return each(ctx, g.unanswered(ids), func(ctx context.Context, id string) error {
		defer progress(1)
		return g.fetchOne(ctx, id)
	})
}

// fetchBatches gets what it can many at a time. One ID that is gone may empty a
// reply, so what remains is asked for again in smaller batches. One of another
// node pool may have it refused, so then only those in state.db are.
func (g *gathering) fetchBatches(ctx context.Context, ids []string, progress func(int)) error {
	for size := batchSize; size > batchSplit && len(ids) > 1; size /= batchSplit {
		err := each(ctx, slices.Collect(slices.Chunk(ids, size)), func(ctx context.Context, batch []string) error {
			reply, err := wholeRecords[slimAlloc](ctx, g.Client, batch)
			if err != nil {
				return err
			}
			g.sawIndex(reply.Index)
			for i := range reply.Allocs {
				if w := &reply.Allocs[i].wireAlloc; slices.Contains(batch, w.ID) {
					g.note(w.ID, w, w.ModifyIndex)
					progress(1)
				}
			}
			return nil
		})
		if ids = g.unanswered(ids); isDenied(err) && slices.ContainsFunc(ids, g.isUnstored) {
			return g.fetchBatches(ctx, slices.DeleteFunc(ids, g.isUnstored), progress)
		} else if err != nil {
			return err
		}
		size = min(size, len(ids))
	}
	return nil
}

func (g *gathering) isUnstored(id string) bool {
	_, stored := g.Stored[id]
	return !stored
}

func (g *gathering) fetchOne(ctx context.Context, id string) error {
	otherPool := false
	reply, err := ask(g.routes, func(r route) (allocReply, error) {
		reply, err := r.alloc(ctx, id)
		otherPool = otherPool || errors.Is(err, errHidden) && g.nodeToken(r) != ""
		return reply, err
	})
	if otherPool && isDenied(err) && g.isUnstored(id) && !slices.Contains(g.listed, id) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.view.OtherPool = append(g.view.OtherPool, id)
		slices.Sort(g.view.OtherPool)
		return nil
	}
	if err != nil {
		return err
	}
	g.note(id, reply.Alloc, reply.Index)
	g.keepCopy(id, reply.json, false)
	return nil
}

func (g *gathering) keepCopy(id string, whole []byte, signed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if a := g.view.Allocs[id]; a != nil && whole != nil && g.WantCopy(a) {
		a.Copy, a.HasCopy, a.CopyIsSigned = whole, true, signed
	}
}

// describeCopies works out what each copy tells, and marks the allocations whose copy did not come.
func (g *gathering) describeCopies() {
	for _, a := range g.view.Allocs {
		if a.HasCopy {
			DescribeCopy(a, nil)
		} else {
			a.CopyMissed = g.WantCopy(a)
		}
	}
}

// wantedCopies lists the allocations to be fetched whole that lack says are not yet.
func (g *gathering) wantedCopies(lack func(*node.ServerAlloc) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(g.view.Allocs)), func(id string) bool {
		return !lack(g.view.Allocs[id]) || !g.WantCopy(g.view.Allocs[id])
	})
}

// fetchCopies gets whole records as the agent would, and else as the operator can.
func (g *gathering) fetchCopies(ctx context.Context) error {
	for _, size := range []int{copyBatchSize, 1} {
		unsigned := g.wantedCopies(func(a *node.ServerAlloc) bool { return !a.CopyIsSigned })
		if err := each(ctx, slices.Collect(slices.Chunk(unsigned, size)), g.fetchSigned); errors.Is(err, errSilent) {
			return err
		}
	}
	return each(ctx, g.wantedCopies(func(a *node.ServerAlloc) bool { return !a.HasCopy }), g.fetchUnsigned)
}

func (g *gathering) fetchSigned(ctx context.Context, ids []string) error {
	reply, err := wholeRecords[record](ctx, g.Client, ids)
	if err != nil {
		return err
	}
	for _, r := range reply.Allocs {
		if id, _ := r["ID"].(string); slices.Contains(ids, id) {
			// One that cannot be converted is left for fetchUnsigned to report.
			whole, _ := r.json()
			g.keepCopy(id, whole, true)
		}
	}
	return nil
}

func (g *gathering) fetchUnsigned(ctx context.Context, id string) error {
	if g.http != nil {
		return g.fetchOne(ctx, id)
	}
	type recordReply struct{ Alloc record }
	reply, err := ask(g.routes, func(r route) (recordReply, error) {
		return call[recordReply](ctx, r.(*rpcRoute), "Alloc.GetAlloc", rpc.Args{AllocID: id})
	})
	if err != nil || reply.Alloc == nil {
		return err
	}
	whole, err := reply.Alloc.json()
	g.keepCopy(id, whole, false)
	return err
}

// serviceOwners asks for the allocations that only a registration still names.
func (g *gathering) serviceOwners(ctx context.Context) error {
	var ids []string
	for _, r := range g.view.Services {
		ids = append(ids, r.AllocID)
	}
	if ids = g.unanswered(ids); len(ids) == 0 {
		return nil
	}
	if err := each(ctx, ids, g.fetchOne); err != nil {
		return err
	}
	return g.fetchCopies(ctx)
}
