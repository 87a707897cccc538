package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// jobs looks up the jobs that the scheduler checks need: a system job with no
// allocation to run here, and any job with one that was disconnected.
func (g *gathering) jobs(ctx context.Context) error {
	type key struct{ namespace, job, group string }
	covered := map[key]bool{}
	for _, a := range g.view.Allocs {
		if a.NodeID == g.NodeID && a.Wanted() {
			covered[key{a.Namespace, a.JobID, a.Group}] = true
		}
	}
	withAllocs := map[key]bool{}
	var wanted []key
	for _, a := range g.view.Allocs {
		job := key{namespace: a.Namespace, job: a.JobID}
		uncovered := !covered[key{a.Namespace, a.JobID, a.Group}]
		switch {
		case a.NodeID != g.NodeID:
			continue
		case a.ClientStatus == node.StatusUnknown || (uncovered && a.WasDisconnected()) || slices.Contains(g.JobsOf, a.ID):
			withAllocs[job] = true
		case a.JobType != node.SystemJob || !uncovered:
			continue
		}
		if !slices.Contains(wanted, job) {
			wanted = append(wanted, job)
		}
	}
	err := each(ctx, wanted, func(ctx context.Context, k key) error {
		job, err := g.job(ctx, k.namespace, k.job, withAllocs[k])
		if job != nil {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.view.Jobs = append(g.view.Jobs, job)
		}
		return err
	})
	slices.SortFunc(g.view.Jobs, func(a, b *node.Job) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	return err
}

// job returns nil for a job that was purged.
func (g *gathering) job(ctx context.Context, namespace, id string, withAllocs bool) (*node.Job, error) {
	w, err := ask(g.routes, func(r route) (*wireJob, error) { return r.job(ctx, namespace, id) })
	if w == nil || err != nil {
		return nil, err
	}
	job := &node.Job{
		ID: id, Namespace: namespace, Type: w.Type, Version: w.Version, Stopped: w.Stop,
		Counts: map[string]int{}, Reschedules: map[string]bool{},
	}
	for _, group := range w.TaskGroups {
		job.Counts[group.Name] = group.Count
		job.Reschedules[group.Name] = group.ReschedulePolicy.Attempts > 0 || group.ReschedulePolicy.Unlimited
	}
	system := w.Type == node.SystemJob
	if mayRollOut := system && w.Version > 0 && !w.Stop; !withAllocs && !mayRollOut {
		return job, nil
	}
	stubs, err := ask(g.routes, func(r route) ([]wireAlloc, error) { return r.jobAllocs(ctx, namespace, id) })
	if err != nil {
		return nil, err
	}
	for _, stub := range stubs {
		// A system job's allocations share one name, and none replaces another.
		replaces := !system && stub.DesiredStatus == node.DesiredRun && stub.ClientStatus != node.StatusUnknown &&
			slices.ContainsFunc(stubs, func(other wireAlloc) bool { return other.Name == stub.Name && other.ClientStatus == node.StatusUnknown })
		if replaces {
			// A stub has no score, which decides between an original and its replacement.
			var whole allocReply
			if whole, err = ask(g.routes, func(r route) (allocReply, error) { return r.alloc(ctx, stub.ID) }); whole.Alloc != nil {
				stub = *whole.Alloc
			}
		}
		if err == nil && replaces && stub.ClientStatus == node.Failed && job.OpenNodes == nil {
			job.OpenNodes, err = g.openNodes(ctx, w.Datacenters)
		}
		if err != nil {
			return nil, err
		}
		job.Allocs = append(job.Allocs, stub.alloc())
	}
	return job, nil
}

// openNodes counts the nodes that take new work in some datacenters. Constraints
// are not weighed, so only a count of zero proves anything.
func (g *gathering) openNodes(ctx context.Context, datacenters []string) (*int, error) {
	nodes, err := ask(g.routes, func(r route) ([]wireNodeStub, error) {
		return allPages(func(next string) ([]wireNodeStub, string, error) { return r.nodes(ctx, next) })
	})
	open := 0
	for _, node := range nodes {
		inReach := slices.ContainsFunc(datacenters, func(name string) bool { return name == node.Datacenter || strings.Contains(name, "*") })
		if inReach && node.Status == "ready" && node.SchedulingEligibility == "eligible" {
			open++
		}
	}
	return &open, err
}
