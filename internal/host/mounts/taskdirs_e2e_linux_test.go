//go:build e2e

package mounts

import (
	"context"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// rebootedTask lays out a chroot as a reboot leaves it, and enters it.
const rebootedTask = `cd /var/lib; rm -rf nomad/alloc/$A; mkdir -p source/a/b outside nomad/alloc/$A/alloc/logs; touch source/file outside/kept
	cd nomad/alloc/$A; mkdir -p web; cd web; mkdir -p local tmp secrets private alloc usr/share/a/b etc
	chmod 777 . local; chmod 1777 tmp; chown nobody: local tmp; echo token > secrets/vault_token; echo text > secrets/rendered
`

func TestRealTaskDirs(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	h.ChrootEnv = map[string]string{"/var/lib/source": "/usr/share", "/var/lib/source/file": "/etc/file", "/absent": "/lib"}
	hints := []machine.Hint{{AllocID: IDA, Tasks: []machine.TaskHint{{Name: "web", Chroot: true, SecretFiles: []string{"secrets/rendered"}}}}}
	look := func(ctx context.Context) []node.TaskDir {
		l, err := newLayout(h)
		Must(t, err)
		return l.TaskDirs(ctx, observe(t, h).Directories, hints)
	}
	const enter, secrets = "cd /var/lib/nomad/alloc/$A/web; ", "ls /var/lib/nomad/alloc/$A/web/secrets"
	Sh(t, rebootedTask)
	plan := look(t.Context())
	Equal(t, plan, []node.TaskDir{{
		AllocID: IDA, Task: "web", Path: h.AllocDir + "/" + IDA + "/web", Chroot: true, SecretsUnmounted: true, SharedUnmounted: true,
		Secrets: node.DiskSecrets{Files: 2, Digest: plan[0].Secrets.Digest},
	}})

	type facts struct {
		Symlink, Changed string
		Obstacle         bool
		Own              int
	}
	cases := map[string]facts{
		"chmod 700 local":           {Changed: "local"},
		"chown root tmp":            {Changed: "tmp"},
		"chown 7 usr/share":         {Changed: "usr/share"},
		"rmdir tmp; touch tmp":      {Obstacle: true},
		"rm -r usr; touch usr":      {Obstacle: true},
		"echo mine > private/key":   {Own: 1},
		"mount -t tmpfs data local": {Obstacle: true, Changed: "local"},
	}
	for _, path := range []string{"local", "tmp", "private", "alloc", "../alloc/logs", "usr", "usr/share/a/b", "etc/file"} {
		cases["rm -rf "+path+"; ln -s /var/lib/outside "+path] = facts{Symlink: path}
	}
	for change, want := range cases {
		Sh(t, rebootedTask+change)
		d := look(t.Context())[0]
		got := facts{Symlink: d.Symlink, Obstacle: d.Obstacle != "", Own: d.Secrets.Own}
		for _, folder := range d.Changed {
			got.Changed += folder
		}
		if got != want {
			t.Errorf("after %q: got %+v, want %+v", change, got, want)
		}
		if ReadyTaskDirs(t.Context(), h, plan)[0] == nil || Sh(t, secrets) == "" {
			t.Errorf("after %q, the step went ahead with the old plan", change)
		}
		if err := SearchChroots(t.Context(), h, plan)[0]; (err != nil) != (want.Symlink != "") {
			t.Errorf("after %q, the search for a rescue gave %v", change, err)
		}
		Sh(t, enter+"umount local 2>/dev/null || true")
	}

	// A look that has no time for the chroot leaves it to the step, which needs time too.
	late, cancel := context.WithCancel(t.Context())
	cancel()
	Sh(t, rebootedTask+"ln -s /var/lib/outside usr/share/a/harmless; ln -s /var/lib/outside lib")
	Equal(t, look(late), plan)
	WantError(t, ReadyTaskDirs(late, h, plan)[0], context.Canceled)
	WantError(t, SearchChroots(late, h, plan)[0], context.Canceled)
	Must(t, SearchChroots(t.Context(), h, plan)[0])
	unconfigured := *h
	if unconfigured.ChrootEnv = nil; SearchChroots(t.Context(), &unconfigured, plan)[0] == nil {
		t.Error("a chroot passed with no chroot_env to search by")
	}
	for range 2 {
		Must(t, ReadyTaskDirs(t.Context(), h, plan)[0])
		Equal(t, Sh(t, secrets), "")
	}

	Sh(t, enter+"mount -t tmpfs tmpfs secrets; mount --bind ../alloc alloc")
	Equal(t, len(look(t.Context())), 0)
	Sh(t, enter+"umount secrets alloc; chown 7 ..")
	Equal(t, len(look(t.Context())), 0) // An agent that is not root never mounts.

	Sh(t, rebootedTask+"rmdir private; ln -s /var/lib/outside private; echo data > local/kept")
	Must(t, SetAside(h, observe(t, h).Directories[0], "/var/lib/nomad/set-aside"))
	Equal(t, Sh(t, "cd /var/lib; find nomad/set-aside outside -type f"), "nomad/set-aside/web/local/kept\noutside/kept")
}
