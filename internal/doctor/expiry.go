package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/repair"
)

const (
	// expiryInAHurry is how long a hook that is short of time waits for expiry. Being cut off at any point is safe.
	expiryInAHurry = 500 * time.Millisecond
	// agentRestores is how long a restart waits for the agent's API, which opens once the restore is over.
	agentRestores = 15 * time.Second
)

// keptUntilStart lists the directories that a fix sets aside, and that Nomad would have deleted.
func keptUntilStart(f *gate.Fix) (dirs []string) {
	for _, s := range gate.Steps(f) {
		if moved, _ := s.(step.SetAside); moved.UntilStart {
			dirs = append(dirs, moved.Dir.Path)
		}
	}
	return dirs
}

// upSince is a time at which the agent had state.db open and its API up, or zero if that is not so now.
func (d *Doctor) upSince(ctx context.Context) time.Time {
	now := time.Now()
	if agents, _ := d.Host.Agents(); d.Cluster != nil && slices.ContainsFunc(agents, d.OwnedBy) && d.Caller(d.Request).AgentListens(ctx) {
		return now
	}
	return time.Time{}
}

// lastRegistered is when the agent last registered, or zero if the servers do not show that. Their
// clock may be ahead, so it is never later than the time at which this command began to look.
func lastRegistered(n *node.Node, began time.Time) time.Time {
	if n.Distrust() != "" || n.Cluster.Node.Status != node.NodeReady {
		return time.Time{}
	}
	return slices.MinFunc([]time.Time{n.Cluster.Node.StatusUpdatedAt, began}, time.Time.Compare)
}

// expireUntil waits for expiry only as long as ctx lasts. What is left is deleted next time.
func (d *Doctor) expireUntil(ctx context.Context, agentStarted time.Time) error {
	done := make(chan error, 1)
	go func() {
		done <- (&repair.Target{Layout: d.Layout, Host: d.Host}).Expire(time.Now(), agentStarted)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return nil
	}
}

// expire deletes old runs, also after a watch that has used up its time.
func (p *Poststart) expire(ctx context.Context, log Log) {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), expiryInAHurry)
		defer cancel()
	}
	if err := p.expireUntil(ctx, p.upSince(ctx)); err != nil {
		log.Printf(LogWarning, "an old run could not be deleted: %s", err)
	}
}

// expire does not count on poststart, which the unit may not run.
func (p *Prestart) expire() {
	if left := p.Lease.left(); left > 0 && p.look().Copied == "" {
		ctx, cancel := context.WithTimeout(context.Background(), min(left, expiryInAHurry))
		defer cancel()
		_ = p.expireUntil(ctx, lastRegistered(p.look(), p.Lease.began))
	}
}

// expireAfterRestart does not count on poststart, since the hooks may be off.
func (r *restart) expireAfterRestart(ctx context.Context, result *Result) {
	if result.Node.Copied != "" {
		return
	}
	waits := r.Cluster != nil && slices.ContainsFunc(result.Repairs, func(r Repair) bool { return r.Status == Applied && len(keptUntilStart(r.Fix)) > 0 })
	waiting, cancel := context.WithTimeout(ctx, agentRestores)
	defer cancel()
	started := r.upSince(waiting)
	for waits && started.IsZero() && sleep(waiting, 200*time.Millisecond) == nil {
		started = r.upSince(waiting)
	}
	_ = r.expireUntil(ctx, started)
}
