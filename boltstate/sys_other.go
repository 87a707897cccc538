//go:build !unix

package boltstate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const openNonblocking = 0

var errReadOnlySystem = fmt.Errorf("writing a state.db on this system: %w", errors.ErrUnsupported)

// lock allows only reading, which on this system is of copied files.
func lock(_ *os.File, mode Mode) error {
	if mode == Exclusive {
		return errReadOnlySystem
	}
	return nil
}

func duplicate(*os.File) (*os.File, error) { return nil, errReadOnlySystem }

func ownership(fs.FileInfo) (uid, gid int, hardLinked bool) { return -1, -1, false }
