package machine

import (
	"os/exec"
	"syscall"
)

// Detach keeps the terminal's signals from a command. Ctrl-C reaches every process of the foreground group.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
