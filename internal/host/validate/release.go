package validate

import (
	"context"
	"debug/buildinfo"
	"errors"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Release runs `nomad version`. It runs no other program than Nomad's, and that with the rights of the file's owner.
func Release(ctx context.Context, program string) (string, error) {
	file, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if build, err := buildinfo.Read(file); err != nil || !strings.HasPrefix(build.Path, "github.com/hashicorp/nomad") {
		return "", errors.New(program + " is not Nomad's own program")
	}
	// The path may hold another file by now, so the one that is open is run.
	cmd := exec.CommandContext(ctx, "/proc/self/fd/3", "version")
	var out firstBytes
	cmd.ExtraFiles, cmd.Dir, cmd.Env, cmd.Stdout, cmd.WaitDelay = []*os.File{file}, "/", []string{}, &out, time.Second
	if err := asOwner(cmd, file); err != nil {
		return "", err
	}
	if err := cmd.Run(); err != nil {
		return "", err
	}
	release := releaseLine.FindSubmatch(out)
	if release == nil {
		return "", errors.New(program + " names no release")
	}
	return string(release[1]), nil
}
