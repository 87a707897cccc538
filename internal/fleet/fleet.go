// Package fleet runs statedoctor on every client of a cluster, as a sysbatch job,
// and collects the reports from the job's logs.
package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
)

// Scan describes one run over the fleet.
type Scan struct {
	API *cluster.JobAPI
	// Command is statedoctor's arguments on each client, such as scan --live.
	Command []string
	// NodePool, Datacenters and Nodes, if set, narrow the run. Each of Nodes is a name,
	// an ID or the start of one, or several of those with commas between them.
	NodePool    string
	Datacenters []string
	Nodes       []string
	// Timeout is how long the nodes have to answer.
	Timeout time.Duration

	// Started is called before the job is submitted, and Progress as nodes are done with.
	Started  func(jobID string, nodes int)
	Progress func(done, total int)
}

// Run returns a report for each node. That of a node that did not answer has only its
// ID, its name and an error that says why. No job is submitted if no node could run it.
// The job is removed however the run ends.
// After an interrupt, or if the job could not be removed, there are both reports and an error.
func (s *Scan) Run(ctx context.Context) ([]*report.NodeReport, error) {
	nodes, err := s.nodes(ctx)
	if err != nil {
		return nil, err
	}
	var notAsked []*report.NodeReport
	nodes = slices.DeleteFunc(nodes, func(n api.NodeListStub) bool {
		o := obstacleOf(&n)
		if o != nil {
			notAsked = append(notAsked, s.notAsked(&n, o))
		}
		return o != nil
	})
	if len(nodes) == 0 {
		return notAsked, nil
	}
	// With a name of its own, a run disturbs no other run and purges nobody else's job.
	jobID := node.FleetJob + "-" + strings.ToLower(rand.Text()[:8])
	job, err := s.job(ctx, jobID, nodes)
	if err != nil {
		return nil, explain(ctx, "prepare the job", err)
	}
	s.Started(jobID, len(nodes))
	// An interrupt waits for the reply. Otherwise the job could arrive after its removal.
	evalID, err := s.API.Register(context.WithoutCancel(ctx), job)
	if err != nil {
		failure := explain(ctx, "submit the job", err)
		if cluster.IsRefusal(err) {
			return nil, failure
		}
		// Only the reply may have been lost.
		return nil, errors.Join(failure, s.remove(ctx, jobID))
	}
	reports, err := newCollector(s, jobID, evalID, nodes).collect(ctx)
	s.Progress(len(nodes), len(nodes))
	if reports != nil {
		reports = append(reports, notAsked...)
	}
	return reports, errors.Join(err, s.remove(ctx, jobID))
}

var errInterrupted = errors.New("interrupted")

func explain(ctx context.Context, action string, err error) error {
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case cluster.IsDenied(err):
		return fmt.Errorf("cannot %s: %w; fleet needs a token with the policy /usr/share/statedoctor/policy-fleet.hcl", action, err)
	}
	return fmt.Errorf("cannot %s: %w", action, err)
}
