//go:build !linux

package validate

import (
	"errors"
	"os/exec"
)

func isolate(*exec.Cmd, int) error { return errors.ErrUnsupported }
