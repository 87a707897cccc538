//go:build !linux

package processes

import "syscall"

// sigCont is never sent: only on Linux is a process signalled.
const sigCont = syscall.Signal(0)

func pidIsFree(int) bool { return false }
