package cni

import (
	"os"
	"os/signal"
	"syscall"
)

// holdTerminalSignals puts off a hang-up or a Ctrl-\ until release is called, so that neither ends the
// process halfway through a network. Ctrl-Z is ignored from here on, since Go cannot restore its default.
func holdTerminalSignals() (release func()) {
	signal.Ignore(syscall.SIGTSTP)
	held := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGQUIT} {
		// Under nohup it must stay ignored.
		if !signal.Ignored(s) {
			signal.Notify(held, s)
		}
	}
	return func() {
		signal.Stop(held)
		select {
		case s := <-held:
			_ = syscall.Kill(os.Getpid(), s.(syscall.Signal))
		default:
		}
	}
}
