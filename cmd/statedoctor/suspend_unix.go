//go:build unix

package main

import (
	"os"
	"syscall"
)

var suspendSignals = []os.Signal{syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU}
