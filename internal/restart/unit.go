package restart

import (
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Unit is the agent's service, as a restart needs it.
type Unit interface {
	// Status finds out what state the agent is in.
	Status(context.Context) node.AgentStatus
	// Inspect reads the unit afresh. The error is why it must not be stopped and started.
	Inspect(context.Context) (Inspection, error)
	// Stop returns once the agent has exited. Unless it fails with errNotStopped,
	// the unit starts again even if this process is killed.
	Stop(context.Context) error
	// Start has the unit started, without waiting.
	Start(context.Context) error
	// Await returns once the agent runs again, or has failed to.
	Await(context.Context) error
	// Doing says what a stop or a start is waiting for, as a clause.
	Doing(context.Context) string
}

// Inspection is what Inspect found.
type Inspection struct {
	Name string
	// Warnings are sentences for the operator.
	Warnings []string
	// Validate returns why the agent would refuse its config, with these files added. It is nil if that cannot be asked.
	Validate func(ctx context.Context, pending [][]byte) error
}

var errNotStopped = errors.New("it was left running")
