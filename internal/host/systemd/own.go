package systemd

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
)

// Own is the service that this process runs in.
type Own struct {
	Name string
	// KillsLeftovers says that the process is in the cgroup which systemd before 236 makes for
	// ExecStartPre and ExecStartPost, and empties when the command returns.
	KillsLeftovers bool
}

// FindOwn returns nil outside a service.
func FindOwn() *Own {
	cgroups, _ := os.ReadFile("/proc/self/cgroup") // without it, there is no service to find
	return ServiceIn(string(cgroups))
}

// ServiceIn is the service of a process with this /proc/PID/cgroup, or nil.
func ServiceIn(cgroups string) *Own {
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "name=systemd" {
			continue
		}
		// A user's manager is a service too, so only the innermost unit counts.
		for _, name := range slices.Backward(strings.Split(fields[2], "/")) {
			if kind := path.Ext(name); kind == ".service" {
				return &Own{Name: name, KillsLeftovers: path.Base(fields[2]) == "control"}
			} else if kind == ".scope" {
				break
			}
		}
	}
	return nil
}

// Progress is how far a service has come.
type Progress struct {
	// SubState is systemd's word.
	SubState string
	// StartTimeout is what each command of the start gets. Zero is no limit.
	StartTimeout time.Duration
	// Restarts counts automatic restarts, and ExitStatus is the code or signal with which the main process last ended.
	Restarts, ExitStatus int
}

// Progress asks the manager that started the service, which may be a user's.
func (o *Own) Progress(ctx context.Context) (Progress, error) {
	p, err := show(ctx, o.Name, "SubState,TimeoutStartUSec,NRestarts,ExecMainStatus")
	return Progress{p.get("SubState"), timespan(p.get("TimeoutStartUSec")), p.number("NRestarts"), p.number("ExecMainStatus")}, err
}

// TimeToWork is how much of a start timeout a hook may use. The rest is for it to load and to wind up.
func TimeToWork(timeout time.Duration) time.Duration { return max(timeout-5*time.Second, timeout/2) }

func managerPID() int {
	pid, _ := strconv.Atoi(os.Getenv("MANAGERPID")) // only a user's manager sets it
	return cmp.Or(pid, 1)
}

// The variables that name the service's main process: systemd's, and the one that Background passes on.
const (
	envMainPID    = "MAINPID"
	envBackground = "STATEDOCTOR_WATCHES_PID"
)

// RunsBesideMain reports whether systemd itself ran this process beside the service's main one, as it does
// ExecStartPost. A script that systemd ran there does not count, since it may want the result.
func RunsBesideMain() bool { return os.Getenv(envMainPID) != "" && os.Getppid() == managerPID() }

// Background runs this command line again, and does not wait. The new process stays in the service, and
// writes to its journal.
func Background() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, os.Args[1:]...) //nolint:noctx // it outlives this process
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), envMainPID+"=", envBackground+"="+os.Getenv(envMainPID))
	machine.Detach(cmd)
	return cmd.Start()
}

// BackgroundOf is the service's main process if Background started this one, and otherwise 0.
func BackgroundOf() int {
	pid, _ := strconv.Atoi(os.Getenv(envBackground))
	return max(pid, 0)
}
