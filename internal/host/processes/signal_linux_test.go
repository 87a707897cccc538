package processes

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// child is a process that the test started. No test here signals any other.
type child struct {
	node.Process
	cmd *exec.Cmd
}

var thisMachine = &machine.Host{}

// startChild returns once the script has run, and the process waits.
func startChild(t *testing.T, script string) child {
	t.Helper()
	cmd := exec.Command("sh", "-c", script+"\necho; exec sleep 600")
	out, err := cmd.StdoutPipe()
	Must(t, err)
	Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	_, err = bufio.NewReader(out).ReadString('\n')
	Must(t, err)
	p, err := readProc(thisMachine, cmd.Process.Pid)
	Must(t, err)
	return child{node.Process{PID: p.pid, StartTicks: p.startTicks, Comm: p.comm, Strong: true}, cmd}
}

func (c child) endedBy() syscall.Signal {
	_ = c.cmd.Wait()
	return c.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal()
}

func (c child) isSuspended(t *testing.T) bool {
	t.Helper()
	p, err := readProc(thisMachine, c.PID)
	Must(t, err)
	return p.suspended
}

func (c child) suspend(t *testing.T) {
	t.Helper()
	Must(t, c.cmd.Process.Signal(syscall.SIGSTOP))
	Eventually(t, func() bool { return c.isSuspended(t) })
}

func TestStopAsksFirst(t *testing.T) {
	c := startChild(t, "")
	Must(t, stop(t.Context(), thisMachine, c.Process, time.Minute))
	Must(t, Stop(t.Context(), thisMachine, c.Process)) // It is a zombie now.
	Equal(t, c.endedBy(), syscall.SIGTERM)
}

func TestStopKillsWhatDoesNotObey(t *testing.T) {
	c := startChild(t, `trap "" TERM`)
	Must(t, stop(t.Context(), thisMachine, c.Process, time.Second))
	Equal(t, c.endedBy(), syscall.SIGKILL)
}

func TestResume(t *testing.T) {
	c := startChild(t, "")
	c.suspend(t)
	for range 2 {
		Must(t, Resume(t.Context(), thisMachine, c.Process))
		Equal(t, c.isSuspended(t), false)
	}
}

func TestOnlyTheIdentifiedProcessIsSignalled(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, signal := range map[string]func(context.Context, *machine.Host, node.Process) error{"stop": Stop, "resume": Resume} {
		t.Run(name, func(t *testing.T) {
			c := startChild(t, "")
			c.suspend(t)
			weak, earlier := c.Process, c.Process
			weak.Strong, earlier.StartTicks = false, c.StartTicks-1
			Must(t, signal(t.Context(), thisMachine, earlier))
			Equal(t, signal(t.Context(), thisMachine, weak) != nil, true)
			Equal(t, signal(t.Context(), thisMachine, node.Process{PID: os.Getpid(), Strong: true}) != nil, true)
			WantError(t, signal(t.Context(), FakeHost(t), c.Process), machine.ErrUnavailable)
			WantError(t, signal(ended, thisMachine, c.Process), context.Canceled)

			// A TERM would be pending, and end it as it goes on.
			Equal(t, c.isSuspended(t), true)
			Must(t, c.cmd.Process.Signal(syscall.SIGCONT))
			Must(t, c.cmd.Process.Signal(syscall.SIGVTALRM))
			Equal(t, c.endedBy(), syscall.SIGVTALRM)
		})
	}
}
