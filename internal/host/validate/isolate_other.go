//go:build !linux

package validate

import (
	"errors"
	"os"
	"os/exec"
)

func isolate(*exec.Cmd, int) error { return errors.ErrUnsupported }

func asOwner(*exec.Cmd, *os.File) error { return errors.ErrUnsupported }
