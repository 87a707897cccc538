package repair

import (
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/internal/cluster"
)

// RescheduleReplacement forces the reschedule of a failed allocation, after
// which the scheduler no longer counts it towards its group.
func RescheduleReplacement(failed *cluster.Alloc) Steps { return Steps{retire{failed: failed}} }

// CollectReplacement runs the servers' garbage collector, for the sake of one
// failed allocation that can never be rescheduled.
func CollectReplacement(failed *cluster.Alloc) Steps {
	return Steps{retire{failed: failed, collect: true}}
}

type retire struct {
	failed  *cluster.Alloc
	collect bool
}

func (s retire) String() string {
	if s.collect {
		return "have the servers collect all garbage, to forget allocation " + s.failed.ID
	}
	return "force the reschedule of allocation " + s.failed.ID
}

func (retire) phase() phase { return phaseCatalogs }

func (retire) prepare(r *Run) (change, error) {
	if r.Nomad == nil {
		return change{}, errors.New("no server can be reached")
	}
	return change{Kind: kindFinal}, nil
}

func (s retire) apply(ctx context.Context, r *Run, _ change) error {
	var err error
	if s.collect {
		err = r.Nomad.CollectGarbage(ctx)
	} else {
		err = r.Nomad.EvaluateJob(ctx, s.failed.Namespace, s.failed.JobID, true)
	}
	if err != nil {
		return err
	}
	return r.Nomad.AwaitRetired(ctx, s.failed.ID)
}
