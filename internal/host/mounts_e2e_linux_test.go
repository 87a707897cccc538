//go:build e2e

package host

import (
	"os"
	"testing"
)

func TestRealSetAsideSparesAVolume(t *testing.T) {
	h := sealed(t)
	if h == nil {
		return
	}
	// The data directory is reached by a symlink to a bind mount, and the volume has a mount inside it.
	sh(t, `cd /var/lib; mkdir -p bound volume/sub; mount --bind nomad bound; ln -s bound link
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
	must(t, h.SetAside(dirs[1], "/var/lib/mounts-aside", false))

	sh(t, `mount --rbind /var/lib/volume "/var/lib/link/alloc/$A/web/my data"`)
	dest, before := "/var/lib/link/aside/"+idA, sh(t, "cat /proc/self/mountinfo")
	wantError(t, h.SetAside(dirs[0], dest, false), ErrMounted)
	if h.SetAside(dirs[0], "/run/elsewhere", true) == nil {
		t.Error("moved to another filesystem")
	}
	equal(t, sh(t, "cat /proc/self/mountinfo"), before)

	must(t, h.SetAside(dirs[0], dest, true))
	equal(t, sh(t, "grep -c $A /proc/self/mountinfo || true"), "0")
	must(t, RemoveTree(dest))
	equal(t, sh(t, "cd /var/lib; cat volume/data volume/sub/data; ls -A nomad/alloc nomad/aside | wc -w"), "one\ntwo\n2")
}

func TestRealSetAsideRefuses(t *testing.T) {
	h := sealed(t)
	if h == nil {
		return
	}
	// A's secrets are in use. B's volume was mounted over at its source, which spread to the bind.
	sh(t, `cd /var/lib/nomad/alloc; mkdir -p $A/web/secrets $B/vol /var/lib/volume
		mount -t tmpfs tmpfs $A/web/secrets
		mount --bind /var/lib/volume $B/vol; mount -t tmpfs disk /var/lib/volume; echo kept >/var/lib/volume/data`)
	busy, err := os.Open(h.AllocDir + "/" + idA + "/web/secrets")
	must(t, err)
	defer busy.Close()
	dirs := observe(t, h).Directories
	equal(t, len(dirs), 2)
	for _, d := range dirs {
		wantError(t, h.SetAside(d, "/var/lib/nomad/aside/x", true), ErrMounted)
	}
	equal(t, sh(t, "cat /var/lib/volume/data; ls /var/lib/nomad/aside"), "kept")
}

func TestRealRemoveTreeStopsAtABindMount(t *testing.T) {
	if sealed(t) == nil {
		return
	}
	sh(t, `cd /var/lib; mkdir -p volume run/a/vol file; echo kept >volume/data; touch file/f
		mount --bind volume run/a/vol; mount --bind volume/data file/f`)
	size, _, err := TreeSize("/var/lib/run", 100)
	must(t, err)
	equal(t, size, 0)
	for _, path := range []string{"run", "run/a/vol", "file"} {
		wantError(t, RemoveTree("/var/lib/"+path), ErrMounted)
	}
	equal(t, sh(t, "cat /var/lib/volume/data"), "kept")
}
