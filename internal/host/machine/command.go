package machine

import (
	"context"
	"os/exec"
	"time"
)

// Command prepares to run one of the host's programs. It runs in /, since in an allocation's directory it would
// count as that allocation's process. A child that keeps its output open is waited for only briefly.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	return cmd
}
