package cni

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/statedoctor/statedoctor/internal/host/machine"
)

// detachedExec runs plugins where the terminal's signals do not reach them.
type detachedExec struct{ invoke.DefaultExec }

// ExecPlugin returns the plugin's answer, or the error that it reported.
func (*detachedExec) ExecPlugin(ctx context.Context, path string, input []byte, env []string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, path)
	cmd.Env, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = env, bytes.NewReader(input), &stderr, time.Second
	machine.Detach(cmd)
	output, err := cmd.Output()
	if err == nil {
		return output, nil
	}
	if reported := new(types.Error); json.Unmarshal(output, reported) == nil && reported.Msg != "" {
		return nil, reported
	}
	return nil, fmt.Errorf("%w: %.300s", err, strings.Join(strings.Fields(stderr.String()), " "))
}
