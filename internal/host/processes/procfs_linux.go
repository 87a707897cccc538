package processes

import (
	"errors"

	"golang.org/x/sys/unix"
)

const sigCont = unix.SIGCONT

// pidIsFree reports whether no process or thread has the ID. It needs no
// permission, and is several times as fast as a failed open under /proc.
func pidIsFree(pid int) bool {
	_, err := unix.Getsid(pid)
	return errors.Is(err, unix.ESRCH)
}
