package systemd

import (
	"os"
	"syscall"
)

// lock takes a file's lock without waiting.
func lock(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }
