package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/packaging"
)

const (
	// taskName is that in packaging.FleetJob.
	taskName = "scan"
	// shellWords counts the task's arguments that come before statedoctor's: -c, the script and its $0.
	shellWords = 3

	// stopTimeout bounds the wait for the job's tasks to end, and removeTimeout the whole removal.
	stopTimeout   = 5 * time.Second
	removeTimeout = 30 * time.Second

	// replicationLag bounds the wait for a follower to learn of a new token or policy.
	replicationLag = 2 * time.Second
)

// parse has the agent read the packaged job. The leader has accepted the token for the list
// of nodes, but a follower checks this request by itself, and may be a moment behind.
func (s *Scan) parse(ctx context.Context) (*api.Job, error) {
	patience, cancel := context.WithTimeout(ctx, replicationLag)
	defer cancel()
	for {
		job, err := s.API.Parse(ctx, packaging.FleetJob)
		if !cluster.IsDenied(err) || pause.For(patience, pollInterval) != nil {
			return job, err
		}
	}
}

// job returns the packaged job, aimed at these nodes.
func (s *Scan) job(ctx context.Context, id string, nodes []api.NodeListStub) (*api.Job, error) {
	job, err := s.parse(ctx)
	if err != nil {
		return nil, err
	}
	var task *api.Task
	var args []any
	if len(job.TaskGroups) == 1 && len(job.TaskGroups[0].Tasks) == 1 {
		task = job.TaskGroups[0].Tasks[0]
		args, _ = task.Config["args"].([]any)
	}
	if len(args) < shellWords || task.Env == nil {
		return nil, errors.New("the agent's reply is not the job that it was asked to parse")
	}
	args = args[:shellWords]
	for _, word := range s.Command {
		args = append(args, word)
	}
	task.Config["args"] = args
	task.Env["SCAN_STAY_SECONDS"] = strconv.Itoa(int(math.Ceil(s.Timeout.Seconds())))

	// Datacenters are named, as releases before 1.5 have no wildcard. Those before 1.6 have no pools.
	job.ID, job.Name, job.Datacenters = &id, &id, nil
	for _, n := range nodes {
		if !slices.Contains(job.Datacenters, n.Datacenter) {
			job.Datacenters = append(job.Datacenters, n.Datacenter)
		}
		if n.NodePool != "" {
			job.NodePool = new(cmp.Or(s.NodePool, api.NodePoolAll))
		}
	}
	if len(s.Nodes) > 0 {
		job.Constrain(onlyOn(nodes))
	}
	return job, nil
}

// onlyOn names the nodes by the IDs that the servers gave, so nothing that was typed reaches the job.
func onlyOn(nodes []api.NodeListStub) *api.Constraint {
	ids := make([]string, len(nodes))
	for i, n := range nodes {
		ids[i] = regexp.QuoteMeta(n.ID)
	}
	return api.NewConstraint("${node.unique.id}", api.ConstraintRegex, "^("+strings.Join(ids, "|")+")$")
}

// remove stops and purges the job, even after an interrupt.
func (s *Scan) remove(ctx context.Context, jobID string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	// A client can miss a purge, and leave the task running. It does not miss a stop.
	if s.API.Stop(ctx, jobID, false) == nil {
		s.awaitStop(ctx, jobID)
	}
	for {
		err := s.API.Stop(ctx, jobID, true)
		if err == nil {
			return nil
		}
		if cluster.IsRefusal(err) || pause.For(ctx, pollInterval) != nil {
			return fmt.Errorf("the job could not be removed: %w; remove it with: %s", err, s.API.PurgeCommand(jobID))
		}
	}
}

func (s *Scan) awaitStop(ctx context.Context, jobID string) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	for {
		allocs, err := s.API.Allocations(ctx, jobID)
		if err != nil || !slices.ContainsFunc(allocs, func(a api.AllocationListStub) bool { return !ended(&a) }) || pause.For(ctx, pollInterval) != nil {
			return
		}
	}
}
