//go:build e2e

package mounts

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
)

const (
	// builtTask lays out a task's directory as the agent does, and a volume behind a symlink.
	builtTask = `cd /var/lib; for m in $(awk '$5 ~ "^/var/lib/." { print $5 }' /proc/self/mountinfo | sort -r); do umount -l $m; done
		rm -rf --one-file-system nomad/alloc/$A disk link; mkdir -p disk/db nomad/alloc/$A; ln -s disk link; cd nomad/alloc/$A
		mkdir -p alloc/data alloc/tmp web; cd web; mkdir local tmp secrets alloc volume proc dev usr; for d in bin lib lib64; do ln -s usr/$d $d; done
		mount --bind ../alloc alloc; mount -t tmpfs none secrets; touch secrets/.nomad-mount local/site; echo x > secrets/id.jwt
`
	// chrooted makes the mounts of an exec task, and goes on as the task.
	chrooted = inTask + `mount --rbind . .; cd $PWD; mount --bind /var/lib/link/db volume; mount --rbind /usr usr; mount -t proc none proc; mount -t tmpfs none dev
		exec chroot . sh -ec "$THEN"`
)

// spawn runs a script in a mount namespace of its own, and returns once that has run then.
func spawn(t *testing.T, script, then string) (pid int) {
	cmd := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-ec", script)
	cmd.Env = append(os.Environ(), "A="+IDA, "THEN="+then+"\necho; exec sleep 999")
	ready, err := cmd.StdoutPipe()
	Must(t, err)
	cmd.Stderr = os.Stderr
	Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	_, err = ready.Read(make([]byte, 1))
	Must(t, err)
	return cmd.Process.Pid
}

func runningTask(driver string, pid int) RunningTask {
	alloc := &boltstate.Alloc{ID: IDA, Tasks: []boltstate.Task{{
		Name: "web", Driver: driver, State: boltstate.TaskRunning, StartedAt: time.Now(),
		Handle: &boltstate.Handle{Mounts: []boltstate.Bind{{HostPath: "/var/lib/link/db", TaskPath: "volume"}}},
		Given: boltstate.Given{Files: []boltstate.GivenFile{
			{Kind: boltstate.FileTemplate, Name: "1", Path: "local/site"}, {Kind: boltstate.FileIdentity, Name: "id", Path: "secrets/id.jwt"},
		}},
	}}}
	return RunningTask{Alloc: alloc, Task: &alloc.Tasks[0], PID: pid}
}

// audit words the losses, but for the socket that no agent has made.
func audit(t *testing.T, h *machine.Host, agent int, task RunningTask) string {
	var lost []string
	for _, losses := range Audit(t.Context(), h, agent, []RunningTask{task}) {
		for _, l := range losses.Lost {
			if l.Of != "api_socket" {
				lost = append(lost, strings.Join(strings.Fields(fmt.Sprint(l.Of, " ", strings.TrimPrefix(l.Name, "/var/lib/"), " ", l.How)), " "))
			}
		}
	}
	return strings.Join(lost, ", ")
}

func TestRealAuditOfAChroot(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	token := func(expiry time.Time) string {
		return "echo e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, expiry.Unix())) + ".e30 > secrets/id.jwt"
	}
	const ownDisk = "mount -t tmpfs none /var/lib/disk; mkdir /var/lib/disk/db"
	for _, c := range []struct{ before, inTask, after, want string }{
		{},
		{after: token(time.Now().Add(time.Hour))},
		{after: "rm -r local; ln -s /nowhere local"},
		{after: "rm secrets/.nomad-mount"},
		{inTask: "mkdir /local/jail; mount --rbind / /local/jail; exec chroot /local/jail sh -c 'echo; exec sleep 999'"},
		{before: ownDisk},

		{before: "umount alloc", want: "folder alloc not_in_task"},
		{before: "umount secrets", want: "folder secrets unmounted, identity id missing"},
		{after: "umount alloc", want: "folder alloc not_on_host"},
		{after: "umount secrets", want: "folder secrets not_on_host, identity id missing"},
		{inTask: "umount /dev", want: "system_mount /dev not_in_task"},
		{after: "rm local/site", want: "template 1 missing"},
		{after: "rm -r ../alloc/data", want: "folder alloc/data missing"},
		{after: "mount -t tmpfs none local", want: "folder local replaced, template 1 missing"},
		{after: "rm secrets/id.jwt; mkfifo secrets/id.jwt", want: "identity id missing"},
		{after: token(time.Now().Add(-time.Hour)), want: "identity id expired"},
		{after: "rmdir /var/lib/disk/db", want: "volume link/db deleted"},
		{after: "mv /var/lib/disk/db /var/lib/disk/old; mkdir /var/lib/disk/db", want: "volume link/db detached"},
		{before: ownDisk, after: "umount /var/lib/disk; rmdir /var/lib/disk/db", want: "volume link/db not_on_host"},
		{before: ownDisk, after: "mount -o remount,ro /var/lib/disk", want: "volume link/db read_only"},
		{before: ownDisk + "; mount -o remount,ro /var/lib/disk"},
		{inTask: "umount /volume", want: "volume link/db not_in_task"},
		{inTask: "mkdir /tmp/a /b; mount --bind /tmp/a /b; rmdir /tmp/a", want: "other_mount deleted"},
	} {
		Sh(t, builtTask+c.before)
		task := runningTask("exec", spawn(t, chrooted, c.inTask))
		Sh(t, inTask+c.after)
		if got := audit(t, h, 0, task); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestRealAuditOfVolumesWithNoDisk(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	Sh(t, builtTask+"mount -t tmpfs none /etc; echo '/dev/sdz /var/lib/disk ext4 noauto' > /etc/fstab")
	task := runningTask("exec", spawn(t, chrooted, ""))
	Equal(t, audit(t, h, 0, task), "")
	Sh(t, "echo '/dev/sdz /var/lib/disk ext4 nofail' > /etc/fstab")
	Equal(t, audit(t, h, 0, task), "volume link/db unmounted")
}

// An agent in a unit with PrivateMounts has mounts that the host does not, and loses them when it restarts.
func TestRealAuditGoesByTheAgentsMounts(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	Sh(t, builtTask)
	first := spawn(t, `sh -ec "$THEN"`, "")
	Sh(t, inTask+"umount secrets; echo x > secrets/id.jwt")
	task := runningTask("raw_exec", first)
	task.Executor = first
	Equal(t, audit(t, h, first, task), "")
	Equal(t, audit(t, h, 0, task), "")
	Equal(t, audit(t, h, os.Getpid(), task), "folder secrets not_on_host")
}

func TestRealAuditOfAFUSEVolume(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	Sh(t, builtTask)
	pid := spawn(t, chrooted, "")
	// A daemon that never answers, and then dies.
	daemon, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		t.Skip("this machine has no FUSE")
	}
	Must(t, unix.Mount("none", "/var/lib/disk/db", "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", daemon.Fd())))
	// No command may look at the mount, so the task is one that inherits it.
	Sh(t, inTask+"mount --no-canonicalize --bind /var/lib/disk/db volume")
	task := runningTask("exec", spawn(t, strings.Replace(chrooted, "mount --bind /var/lib/link/db volume;", "", 1), ""))
	Equal(t, audit(t, h, 0, runningTask("exec", pid)), "volume link/db detached")
	if counted, _ := fsutil.Exists("/sys/fs/fuse/connections"); counted {
		Sh(t, "mount -t tmpfs none /sys/fs/fuse")
	}
	Equal(t, audit(t, h, 0, task), "volume link/db hung")
	Must(t, daemon.Close())
	Eventually(t, func() bool { return audit(t, h, 0, task) == "volume link/db stale" })
}
