package boltstate

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openElsewhere reports whether anyone else has the file open, which is when
// the kernel refuses a write lease. Where leases do not work it says no.
func openElsewhere(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	if err == nil {
		// Should this fail, the lease ends when the file is closed.
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}
