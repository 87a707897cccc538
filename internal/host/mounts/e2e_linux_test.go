//go:build e2e

package mounts

import (
	"os"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
)

func TestRealSetAsideSparesAVolume(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	// The data directory is reached by a symlink to a bind mount, and the volume has a mount inside it.
	Sh(t, `cd /var/lib; mkdir -p bound volume/sub; mount --bind nomad bound; ln -s bound link
		mount -t tmpfs sub volume/sub; echo one >volume/data; echo two >volume/sub/data
		cd link/alloc; mkdir -p $A/alloc/logs $A/web/alloc $A/web/secrets "$A/web/my data"; cd $A
		mount -t tmpfs tmpfs web/secrets
		mount --bind alloc web/alloc; mount --bind -o ro alloc/logs web/alloc/logs
		M=/var/lib/alloc_mounts/$A-web; mkdir -p $M
		mount --bind web $M; mount --bind alloc $M/alloc; mount --bind web/secrets $M/secrets
		ln -s /var/lib/volume web/out`)
	h.AllocDir = "/var/lib/link/alloc"
	dirs := observe(t, h).Directories
	for _, d := range dirs {
		for _, m := range d.Mounts {
			if m.Foreign {
				t.Errorf("%+v is Nomad's own", m)
			}
		}
	}
	Must(t, SetAside(h, dirs[1], "/var/lib/mounts-aside"))

	Sh(t, `mount --rbind /var/lib/volume "/var/lib/link/alloc/$A/web/my data"`)
	dest, before := "/var/lib/link/aside/"+IDA, Sh(t, "cat /proc/self/mountinfo")
	WantError(t, SetAside(h, dirs[0], dest), fsutil.ErrMounted)
	dirs[0].Mounts = append(dirs[0].Mounts, observe(t, h).Directories[0].Mounts...)
	if SetAside(h, dirs[0], "/run/elsewhere") == nil {
		t.Error("moved to another filesystem")
	}
	Equal(t, Sh(t, "cat /proc/self/mountinfo"), before)

	Must(t, SetAside(h, dirs[0], dest))
	Equal(t, Sh(t, "grep -c $A /proc/self/mountinfo || true"), "0")
	Must(t, fsutil.RemoveTree(dest))
	Equal(t, Sh(t, "cd /var/lib; cat volume/data volume/sub/data; ls -A nomad/alloc nomad/aside | wc -w"), "one\ntwo\n2")
}

func TestRealSetAsideRefuses(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	// A's secrets are in use. B's volume was mounted over at its source, which spread to the bind.
	Sh(t, `cd /var/lib/nomad/alloc; mkdir -p $A/web/secrets $B/vol /var/lib/volume
		mount -t tmpfs tmpfs $A/web/secrets
		mount --bind /var/lib/volume $B/vol; mount -t tmpfs disk /var/lib/volume; echo kept >/var/lib/volume/data`)
	busy, err := os.Open(h.AllocDir + "/" + IDA + "/web/secrets")
	Must(t, err)
	defer busy.Close()
	dirs := observe(t, h).Directories
	Equal(t, len(dirs), 2)
	for _, d := range dirs {
		WantError(t, SetAside(h, d, "/var/lib/nomad/aside/x"), fsutil.ErrMounted)
	}
	Equal(t, Sh(t, "cat /var/lib/volume/data; ls /var/lib/nomad/aside"), "kept")
}

func TestRealRemoveTreeStopsAtABindMount(t *testing.T) {
	if Sealed(t) == nil {
		return
	}
	Sh(t, `cd /var/lib; mkdir -p volume run/a/vol file; echo kept >volume/data; touch file/f
		mount --bind volume run/a/vol; mount --bind volume/data file/f`)
	size, _, err := fsutil.TreeSize("/var/lib/run", 100)
	Must(t, err)
	Equal(t, size, 0)
	for _, path := range []string{"run", "run/a/vol", "file"} {
		WantError(t, fsutil.RemoveTree("/var/lib/"+path), fsutil.ErrMounted)
	}
	Equal(t, Sh(t, "cat /var/lib/volume/data"), "kept")
}
