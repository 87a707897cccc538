//go:build !linux

package machine

import "os/exec"

// Detach needs Linux.
func Detach(*exec.Cmd) {}
