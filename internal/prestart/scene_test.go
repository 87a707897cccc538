package prestart

import (
	"context"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
)

const startBudget, startTimeout, startHold = 3 * time.Second, time.Minute, 10 * time.Second

// stoppedNode is a node with the options of its prestart.
type stoppedNode struct {
	*doctortest.Node
	options Options
	dryRun  bool
}

func onStoppedNode(t *testing.T, test func(*stoppedNode)) {
	t.Helper()
	doctortest.Run(t, func(n *doctortest.Node) {
		test(&stoppedNode{Node: n, options: Options{Timeout: startTimeout, Hold: startHold, Waiting: func(bool) {}}})
	})
}

// prestart runs the whole hook, and returns how long it took.
func (s *stoppedNode) prestart() time.Duration {
	s.T.Helper()
	var ctx context.Context
	ctx, s.options.Deadline = NewDeadline(s.T.Context(), startBudget, s.options.Overtime)
	_, err := Run(ctx, s.Doctor, doctor.Options{Log: s.Log, DryRun: s.dryRun}, s.options)
	s.Must(err)
	return time.Since(s.options.Deadline.Began)
}

// begun returns a hook that holds the lock and has looked once.
func (s *stoppedNode) begun() (ctx context.Context, p *hook) {
	s.T.Helper()
	ctx, s.options.Deadline = heartbeat.NewDeadline(s.T.Context(), startBudget)
	p, err := begin(ctx, s.Doctor, doctor.Options{Log: s.Log}, s.options)
	s.Must(err)
	s.T.Cleanup(func() { _, _ = p.Finish() })
	s.Must(p.look(ctx, time.Second))
	return ctx, p
}

// deferred reports whether the stored allocation with services has them deferred.
func (s *stoppedNode) deferred(p *hook) bool {
	s.T.Helper()
	s.Must(p.Reread(s.T.Context()))
	return len(p.Node().State.Alloc(s.Captured.Allocs["bridge"]).DeferredServices) > 0
}
