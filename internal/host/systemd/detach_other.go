//go:build !linux

package systemd

import (
	"errors"
	"os"
	"os/exec"
)

func detach(*exec.Cmd) {}

func lock(*os.File) error { return errors.ErrUnsupported }
