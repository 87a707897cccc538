package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"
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
	disconnected := map[key]bool{}
	var wanted []key
	for _, a := range g.view.Allocs {
		job := key{namespace: a.Namespace, job: a.JobID}
		uncovered := !covered[key{a.Namespace, a.JobID, a.Group}]
		switch {
		case a.NodeID != g.NodeID:
			continue
		case a.ClientStatus == "unknown" || (uncovered && a.WasDisconnected()):
			disconnected[job] = true
		case a.JobType != "system" || !uncovered:
			continue
		}
		if !slices.Contains(wanted, job) {
			wanted = append(wanted, job)
		}
	}
	err := each(ctx, wanted, func(ctx context.Context, k key) error {
		job, err := g.job(ctx, k.namespace, k.job, disconnected[k])
		if job != nil {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.view.Jobs = append(g.view.Jobs, job)
		}
		return err
	})
	slices.SortFunc(g.view.Jobs, func(a, b *Job) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	return err
}

// job returns nil for a job that was purged.
func (c *Client) job(ctx context.Context, namespace, id string, disconnected bool) (*Job, error) {
	path := "/v1/job/" + url.PathEscape(id)
	var w wireJob
	if _, err := c.get(ctx, path, inNamespace(namespace), &w); notFound(err, "job") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	job := &Job{
		ID: id, Namespace: namespace, Type: w.Type, Version: w.Version, Stopped: w.Stop,
		Counts: map[string]int{}, Reschedules: map[string]bool{},
	}
	for _, group := range w.TaskGroups {
		job.Counts[group.Name] = group.Count
		job.Reschedules[group.Name] = group.ReschedulePolicy.Attempts > 0 || group.ReschedulePolicy.Unlimited
	}
	system := w.Type == "system"
	if mayRollOut := system && w.Version > 0 && !w.Stop; !disconnected && !mayRollOut {
		return job, nil
	}
	var stubs []wireAlloc
	if _, err := c.get(ctx, path+"/allocations", inNamespace(namespace), &stubs); err != nil {
		return nil, err
	}
	for _, stub := range stubs {
		// A system job's allocations share one name, and none replaces another.
		replaces := !system && stub.DesiredStatus == "run" && stub.ClientStatus != "unknown" &&
			slices.ContainsFunc(stubs, func(other wireAlloc) bool { return other.Name == stub.Name && other.ClientStatus == "unknown" })
		var err error
		if replaces {
			// A stub has no score, which decides between an original and its replacement.
			_, err = c.get(ctx, "/v1/allocation/"+url.PathEscape(stub.ID), nil, &stub)
		}
		if err == nil && replaces && stub.ClientStatus == "failed" && job.OpenNodes == nil {
			job.OpenNodes, err = c.openNodes(ctx, w.Datacenters)
		}
		if err != nil {
			return nil, err
		}
		job.Allocs = append(job.Allocs, stub.alloc())
	}
	return job, nil
}

// Outdated counts the job's live allocations that are of an earlier version.
func (j *Job) Outdated() int {
	n := 0
	for _, a := range j.Allocs {
		if a.Wanted() && a.ClientStatus != "unknown" && a.JobVersion < j.Version {
			n++
		}
	}
	return n
}

// Exited reports whether a task failed the allocation by ending, rather than by not starting.
func (a *Alloc) Exited() bool {
	return slices.ContainsFunc(a.Tasks, func(t Task) bool {
		return t.Failed && (strings.HasPrefix(t.Cause, "exit code") || strings.HasPrefix(t.Cause, "ended by signal"))
	})
}

// openNodes counts the nodes that take new work in some datacenters. Constraints
// are not weighed, so only a count of zero proves anything.
func (c *Client) openNodes(ctx context.Context, datacenters []string) (*int, error) {
	nodes, err := list[struct{ Datacenter, Status, SchedulingEligibility string }](ctx, c, "/v1/nodes", url.Values{})
	open := 0
	for _, node := range nodes {
		inReach := slices.ContainsFunc(datacenters, func(name string) bool { return name == node.Datacenter || strings.Contains(name, "*") })
		if inReach && node.Status == "ready" && node.SchedulingEligibility == "eligible" {
			open++
		}
	}
	return &open, err
}

// NodeStatusSetAt is when, by the servers' clock and to the second, the node last
// registered or changed its status. Heartbeats do not count.
func (c *Client) NodeStatusSetAt(ctx context.Context, nodeID string) (time.Time, error) {
	var node struct{ StatusUpdatedAt int64 }
	_, err := c.get(ctx, "/v1/node/"+url.PathEscape(nodeID), nil, &node)
	return time.Unix(node.StatusUpdatedAt, 0), err
}

// EvaluateJob has the scheduler look at a job. With force, failed allocations
// of all its groups are replaced at once, whatever their delay and attempts.
func (c *Client) EvaluateJob(ctx context.Context, namespace, id string, force bool) error {
	return c.write(ctx, namespace, func(w *api.WriteOptions) error {
		_, _, err := c.api.Jobs().EvaluateWithOpts(id, api.EvalOptions{ForceReschedule: force}, w)
		return err
	})
}

// CollectGarbage has the servers forget, at once and for the whole region,
// everything that has ended. It takes a management token.
func (c *Client) CollectGarbage(ctx context.Context) error {
	return c.write(ctx, "", func(w *api.WriteOptions) error {
		_, err := c.api.Raw().Write("/v1/system/gc", struct{}{}, nil, w)
		return err
	})
}

// AwaitRetired waits until the servers have stopped or forgotten an allocation.
func (c *Client) AwaitRetired(ctx context.Context, allocID string) error {
	for giveUp := time.Now().Add(2 * c.patience); time.Now().Before(giveUp); time.Sleep(200 * time.Millisecond) {
		var a struct{ DesiredStatus string }
		switch _, err := c.get(ctx, "/v1/allocation/"+url.PathEscape(allocID), nil, &a); {
		case notFound(err, "alloc"), err == nil && a.DesiredStatus != "run":
			return nil
		case err != nil:
			return fmt.Errorf("the server %w", err)
		}
	}
	return errors.New("the servers took the request, but still count the allocation")
}

// Before reports whether a release is known, and older than another.
func Before(release, other string) bool {
	v, err := version.NewVersion(release)
	return err == nil && v.Core().LessThan(version.Must(version.NewVersion(other)))
}
