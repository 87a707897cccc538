package step

import (
	"context"
	"fmt"

	"github.com/statedoctor/statedoctor/internal/node"
)

// ResumeProcess lets an executor go on that a signal has suspended.
type ResumeProcess struct {
	final
	Process node.Process `json:"process"`
}

var _ = declare[ResumeProcess]("resume-process", agentMayRun)

func (s ResumeProcess) String() string {
	return fmt.Sprintf("resume process %d (%s)", s.Process.PID, s.Process.Comm)
}

func (ResumeProcess) Phase() Phase        { return phaseProcesses }
func (s ResumeProcess) Effects() []Effect { return effect(Resumes, s.Process.AllocID) }

func (s ResumeProcess) Apply(ctx context.Context, env *Env) error {
	return env.Host.ResumeProcess(ctx, s.Process)
}
