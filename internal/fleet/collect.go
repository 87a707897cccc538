package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/sourcegraph/conc/pool"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// pollInterval is the shortest pause between two looks at the job.
	pollInterval = 500 * time.Millisecond
	// parallelReads is how many nodes' logs are read at once.
	parallelReads = 8
	// readsAfterEnd is how often the log of a task that has ended is tried before giving up.
	readsAfterEnd = 3
)

// target is one node, and what is known of its scan so far.
type target struct {
	node  *api.NodeListStub
	alloc *api.AllocationListStub
	// readErr is why the latest read of its log failed.
	readErr     error
	failedReads int
	// report is set once the node is done with.
	report *report.NodeReport
}

// collector follows a job until every node has a report, or a reason why it has none.
type collector struct {
	*Scan
	jobID, evalID string
	targets       []*target
	byNode        map[string]*target
	// eval is set once the scheduler has placed all that it could.
	eval *api.Evaluation

	mu   sync.Mutex
	done int
}

func newCollector(s *Scan, jobID, evalID string, nodes []api.NodeListStub) *collector {
	c := &collector{Scan: s, jobID: jobID, evalID: evalID, byNode: map[string]*target{}}
	for i := range nodes {
		t := &target{node: &nodes[i]}
		c.targets, c.byNode[t.node.ID] = append(c.targets, t), t
	}
	return c
}

func (c *collector) collect(outer context.Context) ([]*report.NodeReport, error) {
	ctx, cancel := context.WithTimeout(outer, c.Timeout)
	defer cancel()
	// lookErr is why the latest look failed. A change of leader does that, and passes.
	var lookErr error
	for {
		began := time.Now()
		err := c.look(ctx)
		took := time.Since(began)
		if ctx.Err() != nil {
			break
		}
		if lookErr = err; err == nil {
			if err := c.readAll(ctx); err != nil {
				return nil, explain(outer, "read the job's logs", err)
			}
		} else if cluster.IsDenied(err) {
			return nil, explain(outer, "read the job", err)
		}
		// The list of a large job is costly, so the servers get at least twice its time to rest.
		if c.done == len(c.targets) || pause.For(ctx, max(pollInterval, 2*took)) != nil {
			break
		}
	}
	var err error
	if outer.Err() != nil {
		err = errInterrupted
	}
	reports := make([]*report.NodeReport, len(c.targets))
	for i, t := range c.targets {
		switch reports[i] = t.report; {
		case t.report != nil:
		case err != nil:
			reports[i] = noAnswer(t.node, "fleet was interrupted before the node answered")
		default:
			reports[i] = noAnswer(t.node, fmt.Sprintf("no answer within %s (--timeout): %s", c.Timeout, whyLate(t, lookErr)))
		}
	}
	return reports, err
}

// look reads the evaluation and then the allocations. In that order, a node that
// has no allocation after a finished evaluation was passed over.
func (c *collector) look(ctx context.Context) error {
	eval := c.eval
	if eval == nil {
		var err error
		if eval, err = c.API.Evaluation(ctx, c.evalID); err != nil {
			return err
		}
	}
	allocs, err := c.API.Allocations(ctx, c.jobID)
	if err != nil {
		return err
	}
	for i, a := range allocs {
		if t := c.byNode[a.NodeID]; t != nil && (t.alloc == nil || a.CreateIndex >= t.alloc.CreateIndex) {
			t.alloc = &allocs[i]
		}
	}
	if c.eval == nil && eval.Status != api.EvalStatusPending {
		c.eval = eval
		c.finishUnplaced(ctx)
	}
	return nil
}

// finishUnplaced reports the nodes that the scheduler has passed over. Each could take
// the job when it was listed, so its record is read again: a drain may have begun since.
func (c *collector) finishUnplaced(ctx context.Context) {
	if !slices.ContainsFunc(c.targets, func(t *target) bool { return t.alloc == nil }) {
		return
	}
	nodes, _ := c.API.Nodes(ctx) // The evaluation gives a reason too.
	for i, n := range nodes {
		if t := c.byNode[n.ID]; t != nil {
			t.node = &nodes[i]
		}
	}
	for _, t := range c.targets {
		if t.alloc == nil {
			c.finish(t, c.notAsked(t.node, cmp.Or(obstacleOf(t.node), whyNotPlaced(t.node, c.eval))))
		}
	}
}

// readAll tries each node that has not answered. It fails only if the token may not read logs.
func (c *collector) readAll(ctx context.Context) error {
	readers := pool.New().WithMaxGoroutines(parallelReads).WithContext(ctx).WithCancelOnError().WithFirstError()
	for _, t := range c.targets {
		switch {
		case t.report != nil:
		case t.alloc == nil || t.alloc.ClientStatus == api.AllocClientStatusPending:
		case t.alloc.ClientStatus == api.AllocClientStatusLost:
			c.finish(t, noAnswer(t.node, "the node went down before it answered"))
		default:
			readers.Go(func(ctx context.Context) error { return c.read(ctx, t) })
		}
	}
	return readers.Wait()
}

// read takes the node's report from its log, if all of it is there. The task stays
// running after its scan, so only the log shows that the scan is over.
func (c *collector) read(ctx context.Context, t *target) error {
	log, err := c.API.Log(ctx, t.alloc.ID, taskName, "stdout")
	if cluster.IsDenied(err) {
		return err
	}
	if err == nil && len(log) > 0 {
		var output report.ScanFile
		if output, err = report.ReadScans("its output", log); err == nil {
			c.finish(t, t.answer(output.Scans[0]))
			return nil
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the read was cut short, which says nothing about the node
	}
	if t.readErr = err; !ended(t.alloc) {
		return nil
	}
	if t.failedReads++; t.failedReads >= readsAfterEnd || failed(t.alloc) {
		stderr, _ := c.API.Log(ctx, t.alloc.ID, taskName, "stderr") // The reason can do without it.
		c.finish(t, noAnswer(t.node, whyNoReport(t, string(stderr))))
	}
	return nil
}

func (c *collector) finish(t *target, d *report.NodeReport) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.report = d
	c.done++
	c.Progress(c.done, len(c.targets))
}

// answer names the report as the servers name the node, which a scan that failed cannot do.
func (t *target) answer(d *report.NodeReport) *report.NodeReport {
	if d.Node.ID != "" && d.Node.ID != t.node.ID {
		return noAnswer(t.node, fmt.Sprintf("the scan read the data directory of node %s; pass the right --config", text.ShortID(d.Node.ID)))
	}
	d.Node.ID, d.Node.Name = t.node.ID, t.node.Name
	return d
}

func noAnswer(n *api.NodeListStub, why string) *report.NodeReport {
	d := &report.NodeReport{Document: *report.New(nil)}
	d.Node.ID, d.Node.Name, d.Error, d.ExitCode = n.ID, n.Name, why, report.ExitCannotRun
	return d
}

func (s *Scan) notAsked(n *api.NodeListStub, o *obstacle) *report.NodeReport {
	d := noAnswer(n, o.why)
	d.NotAsked = &report.NotAsked{Reason: o.reason, Command: o.command, OnNode: text.Command(append([]string{"sudo", "statedoctor"}, s.Command...)...)}
	return d
}

func failed(a *api.AllocationListStub) bool { return a.ClientStatus == api.AllocClientStatusFailed }

func ended(a *api.AllocationListStub) bool {
	return failed(a) || a.ClientStatus == api.AllocClientStatusComplete || a.ClientStatus == api.AllocClientStatusLost
}
