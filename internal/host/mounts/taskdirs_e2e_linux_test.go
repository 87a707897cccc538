//go:build e2e

package mounts

import (
	"os"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	inTask = "cd /var/lib/nomad/alloc/$A/web; "
	// rebootedTask lays out a chroot as a reboot leaves it, and enters it.
	rebootedTask = `cd /var/lib; for m in secrets private alloc; do umount nomad/alloc/$A/web/$m 2>/dev/null || true; done
		rm -rf nomad/alloc/$A; mkdir -p outside nomad/alloc/$A/alloc/logs; touch outside/kept
		cd nomad/alloc/$A; mkdir -p web; cd web; mkdir -p local tmp secrets private alloc; echo token > secrets/vault_token; echo text > secrets/rendered
`
	// mountsOfTask lists what is mounted in the allocation, or outside where a symlink leads.
	mountsOfTask = `awk '$5 ~ /alloc\/.|outside/ { sub(".*/", "", $5); print $5 }' /proc/self/mountinfo`
)

func lookAtTask(t *testing.T, h *machine.Host, task machine.TaskHint) []node.TaskDir {
	task.Name, task.Chroot, task.SecretFiles = "web", true, []string{"secrets/rendered"}
	l, err := newLayout(h)
	Must(t, err)
	found, err := l.TaskDirs(observe(t, h).Directories, []machine.Hint{{AllocID: IDA, Tasks: []machine.TaskHint{task}}})
	Must(t, err)
	return found
}

func TestRealMountsAreAsNomadMakesThem(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	// A symlink or a changed mode elsewhere in the task's tree is nothing to a mount.
	Sh(t, rebootedTask+"rmdir tmp; ln -s /var/lib/outside tmp; chmod 700 local")
	plan := lookAtTask(t, h, machine.TaskHint{})
	Equal(t, plan, []node.TaskDir{{
		AllocID: IDA, Task: "web", Path: h.AllocDir + "/" + IDA + "/web", Chroot: true, SecretsUnmounted: true, SharedUnmounted: true,
		Secrets: node.DiskSecrets{Files: 2, Digest: plan[0].Secrets.Digest},
	}})
	for range 2 {
		Must(t, MountShared(plan[0]))
		Must(t, MountSecrets(node.SecretsMount{Dir: plan[0], SizeMB: 3}))
		Equal(t, Sh(t, mountsOfTask), "alloc\nprivate\nsecrets")
	}
	Equal(t, Sh(t, inTask+"stat -c '%a %U' secrets private local; ls -A alloc secrets | xargs; df -k --output=size secrets private | xargs"),
		"777 nobody\n777 nobody\n700 root\nalloc: logs secrets: .nomad-mount vault_token\n1K-blocks 3072 1024")
	if options := Sh(t, "grep /web/secrets /proc/self/mountinfo"); !strings.Contains(options, "noexec") {
		t.Errorf("the tmpfs is %s", options)
	}
	Equal(t, len(lookAtTask(t, h, machine.TaskHint{})), 0)
	Equal(t, len(lookAtTask(t, h, machine.TaskHint{Unbuilt: true})), 1)
	Equal(t, lookAtTask(t, h, machine.TaskHint{FetchedSecrets: true})[0].ArtifactGone, true)
	Sh(t, inTask+"touch secrets/fetched")
	Equal(t, len(lookAtTask(t, h, machine.TaskHint{FetchedSecrets: true})), 0)

	Must(t, UnmountTaskDir(h, plan[0], []string{"secrets", "private", "alloc"}))
	Equal(t, Sh(t, inTask+"ls -A secrets; "+mountsOfTask), "")
	Must(t, MountSecrets(node.SecretsMount{Dir: plan[0], KeepsPrivate: true}))
	Equal(t, Sh(t, mountsOfTask), "secrets")
	Sh(t, rebootedTask+"chown 7 ..")
	Equal(t, len(lookAtTask(t, h, machine.TaskHint{})), 0) // An agent that is not root never mounts.
}

// Each change is made after the plan, and the next look must show it too.
func TestRealMountsGoNowhereElse(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	Sh(t, rebootedTask)
	plan := lookAtTask(t, h, machine.TaskHint{})[0]
	link := func(path string) string { return "rm -rf " + path + "; ln -s /var/lib/outside " + path }
	for change, c := range map[string]struct {
		mounted string
		seen    func(node.TaskDir) bool
	}{
		link("secrets"):               {"alloc\nprivate", func(d node.TaskDir) bool { return d.Symlink == "secrets" }},
		link("private"):               {"alloc\nsecrets", func(d node.TaskDir) bool { return d.Symlink == "private" }},
		link("alloc"):                 {"private\nsecrets", func(d node.TaskDir) bool { return d.Symlink == "alloc" }},
		link("../alloc"):              {"private\nsecrets", func(d node.TaskDir) bool { return d.Symlink == "../alloc" }},
		"cd ..; " + link("web"):       {"", func(d node.TaskDir) bool { return d.Symlink == "." }},
		"rmdir alloc; touch alloc":    {"private\nsecrets", func(d node.TaskDir) bool { return d.Obstacle != "" }},
		"echo mine > alloc/own":       {"private\nsecrets", func(d node.TaskDir) bool { return d.SharedCovered }},
		"echo mine > private/own-key": {"alloc", func(d node.TaskDir) bool { return d.Secrets.Own == 1 }},
	} {
		Sh(t, rebootedTask+change)
		if d := lookAtTask(t, h, machine.TaskHint{})[0]; !c.seen(d) {
			t.Errorf("after %q, the look gave %+v", change, d)
		}
		_, _ = MountShared(plan), MountSecrets(node.SecretsMount{Dir: plan})
		if mounted, outside := Sh(t, mountsOfTask), Sh(t, "ls -A /var/lib/outside"); mounted != c.mounted || outside != "kept" {
			t.Errorf("after %q, %q is mounted, and the folder outside has %q", change, mounted, outside)
		}
	}
	Sh(t, rebootedTask+"echo mine > secrets/own-key")
	WantError(t, MountSecrets(node.SecretsMount{Dir: plan}), fsutil.ErrChanged)
	_, err := os.Stat(plan.Path + "/secrets/own-key")
	Must(t, err)

	Sh(t, rebootedTask+link("private")+"; echo data > local/kept")
	Must(t, SetAside(h, observe(t, h).Directories[0], "/var/lib/nomad/set-aside"))
	Equal(t, Sh(t, "cd /var/lib; find nomad/set-aside outside -type f"), "nomad/set-aside/web/local/kept\noutside/kept")
}
