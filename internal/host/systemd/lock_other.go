//go:build !linux

package systemd

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.ErrUnsupported }
