//go:build !linux

package validate

import (
	"errors"
	"os"
	"os/exec"
)

func asOwner(*exec.Cmd, *os.File) error { return errors.ErrUnsupported }
