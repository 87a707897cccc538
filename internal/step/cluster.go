package step

import (
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// onNomad is embedded in the steps that write to the cluster.
type onNomad struct{ final }

func (onNomad) Phase() Phase { return phaseCluster }

var (
	errNoServer = errors.New("no server can be reached")
	errNoConsul = errors.New("no Consul agent can be reached")
)

// DeleteService removes a registration from Nomad's catalog.
type DeleteService struct {
	onNomad
	Registration node.Registration `json:"registration"`
}

var _ = declare[DeleteService]("delete-service", agentMayRun)

func (s DeleteService) String() string    { return "delete Nomad service " + s.Registration.ID }
func (s DeleteService) Effects() []Effect { return effect(Deregisters, s.Registration.AllocID) }

func (s DeleteService) Apply(ctx context.Context, env *Env) error {
	if env.Nomad == nil {
		return errNoServer
	}
	return env.Nomad.DeleteService(ctx, s.Registration)
}

// Deregister removes a service and its checks from the local Consul agent.
type Deregister struct {
	final
	ServiceID string `json:"service_id"`
	AllocID   string `json:"alloc_id"`
}

var _ = declare[Deregister]("deregister-consul", agentMayRun)

func (s Deregister) String() string    { return "deregister Consul service " + s.ServiceID }
func (Deregister) Phase() Phase        { return phaseCluster }
func (s Deregister) Effects() []Effect { return effect(DeregistersFromConsul, s.AllocID) }

func (s Deregister) Apply(ctx context.Context, env *Env) error {
	if env.Consul == nil {
		return errNoConsul
	}
	return env.Consul.Deregister(ctx, s.ServiceID)
}

// LogOut revokes an allocation's Consul tokens. The journal has none of their secrets.
type LogOut struct {
	final
	AllocID string                  `json:"alloc_id"`
	Tokens  []boltstate.ConsulToken `json:"tokens"`
}

var _ = declare[LogOut]("log-out-of-consul", agentStopped)

func (s LogOut) String() string    { return "revoke " + text.Count(len(s.Tokens), "Consul token") }
func (LogOut) Phase() Phase        { return phaseLogout }
func (s LogOut) Effects() []Effect { return effect(LogsOut, s.AllocID) }

func (s LogOut) Apply(ctx context.Context, env *Env) (err error) {
	if env.Consul == nil {
		return errNoConsul
	}
	for _, token := range s.Tokens {
		err = errors.Join(err, env.Consul.LogOut(ctx, token))
	}
	return err
}

// Subject names an allocation and its job to the scheduler.
type Subject struct {
	AllocID   string `json:"alloc_id"`
	Namespace string `json:"namespace"`
	JobID     string `json:"job_id"`
}

// SubjectOf returns the subject for the servers' copy of an allocation.
func SubjectOf(a *node.ServerAlloc) Subject { return Subject{a.ID, a.Namespace, a.JobID} }

// Evaluate has the scheduler look at a job, to replace one of this node's allocations.
// Evaluating the node instead would carry on the update of every system job.
type Evaluate struct {
	onNomad
	Subject
	// Force reschedules failed allocations at once, whatever their policy.
	Force bool `json:"force,omitempty"`
}

var _ = declare[Evaluate]("evaluate-job", agentMayRun)

func (s Evaluate) String() string {
	if s.Force {
		return "force the reschedule of job " + s.JobID
	}
	return "have job " + s.JobID + " evaluated"
}

func (s Evaluate) Effects() []Effect { return effect(Evaluates, s.AllocID) }

func (s Evaluate) Apply(ctx context.Context, env *Env) error {
	if env.Nomad == nil {
		return errNoServer
	}
	return env.Nomad.EvaluateJob(ctx, s.Namespace, s.JobID, s.Force)
}

// Retire gets a failed allocation out of the scheduler's count for its group, by
// forcing its reschedule.
type Retire struct {
	onNomad
	Subject
	// Collect runs the servers' garbage collector instead, for one that can never be rescheduled.
	Collect bool `json:"collect,omitempty"`
}

var _ = declare[Retire]("retire-allocation", agentMayRun)

func (s Retire) String() string {
	if s.Collect {
		return "have the servers collect all garbage, to forget allocation " + s.AllocID
	}
	return "force the reschedule of allocation " + s.AllocID
}

func (s Retire) Effects() []Effect { return effect(Retires, s.AllocID) }

func (s Retire) Apply(ctx context.Context, env *Env) (err error) {
	switch {
	case env.Nomad == nil:
		err = errNoServer
	case s.Collect:
		err = env.Nomad.CollectGarbage(ctx)
	default:
		err = env.Nomad.EvaluateJob(ctx, s.Namespace, s.JobID, true)
	}
	if err != nil {
		return err
	}
	return env.Nomad.AwaitRetired(ctx, s.AllocID)
}
