//go:build e2e

package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestRealHostWithoutRoot(t *testing.T) {
	for _, options := range []string{"hidepid=0", "hidepid=2"} {
		t.Run(options, func(t *testing.T) {
			h := Sealed(t)
			if h == nil {
				return
			}
			Sh(t, "ip netns add $A; mount -o remount,"+options+" /proc")
			const nobody = 65534
			Must(t, syscall.Setgroups(nil))
			Must(t, syscall.Setgid(nobody))
			Must(t, syscall.Setuid(nobody))
			s := on(h).Observe(t.Context(), nil).Sources
			for _, source := range []node.Reading{s.Processes, s.Namespaces, s.Firewall} {
				if source.Status != node.ReadFailed || source.Help != "run as root" {
					t.Errorf("as user %d: %+v", os.Getuid(), source)
				}
			}
			_, err := processes.Agents(h)
			Equal(t, errors.Is(err, processes.ErrIncomplete), options == "hidepid=2") // anyone may read a command line
			Equal(t, []node.ReadStatus{s.CNI.Status, s.Directories.Status, s.Mounts.Status}, []node.ReadStatus{node.ReadOK, node.ReadOK, node.ReadOK})
		})
	}
}

// deadMount mounts a filesystem whose server never answers.
func deadMount(t *testing.T, dir string) {
	Mkdir(t, dir)
	fd, err := syscall.Open("/dev/fuse", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	Must(t, err)
	t.Cleanup(func() { syscall.Close(fd) }) // which fails whatever still waits
	Must(t, syscall.Mount("dead", dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", fd)))
}

func TestRealHungSourceCostsNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		hang   func(*testing.T, *Host)
		failed []string
	}{
		"nothing": {func(*testing.T, *Host) {}, nil},
		"docker": {func(t *testing.T, _ *Host) {
			silent, err := net.Listen("unix", "/run/docker.sock")
			Must(t, err)
			t.Cleanup(func() { silent.Close() })
		}, []string{"docker"}},
		"iptables": {func(t *testing.T, _ *Host) {
			Write(t, "/run/bin/iptables-legacy-save", "#!/bin/sh\nexec sleep 999")
			Sh(t, "chmod +x /run/bin/*; iptables-legacy -t nat -N CNI-HOSTPORT-DNAT")
			t.Setenv("PATH", "/run/bin:"+os.Getenv("PATH"))
		}, []string{"firewall"}},
		"cni": {func(t *testing.T, _ *Host) { deadMount(t, "/var/lib/cni/results") }, []string{"cni"}},
		"alloc_dir": {
			// Without its other names, a process that only sits in it could be missed.
			func(t *testing.T, h *Host) { deadMount(t, h.AllocDir) }, []string{"directories", "mounts", "processes"},
		},
		"a volume": {func(t *testing.T, h *Host) { deadMount(t, h.AllocDir+"/"+IDA+"/web/data") }, nil},
		"another client's tasks": {func(t *testing.T, _ *Host) {
			deadMount(t, "/var/lib/other")
			Sh(t, "NOMAD_ALLOC_ID=$B NOMAD_ALLOC_DIR=/var/lib/other/$B/alloc sh -c 'sleep 999 >/dev/null 2>&1 &'")
		}, nil},
		"another data directory": {func(t *testing.T, _ *Host) { deadMount(t, "/var/lib/nomad2") }, []string{"directories"}},
	} {
		t.Run(strings.ReplaceAll(name, " ", "_"), func(t *testing.T) {
			m := Sealed(t)
			if m == nil {
				return
			}
			h := on(m)
			Write(t, "/run/cni/nomad/172.26.64.2", IDA)
			Sh(t, `mkdir -p /var/lib/nomad/alloc/$A/alloc; ip netns add $A
				NOMAD_ALLOC_ID=$A NOMAD_ALLOC_DIR=/alloc sh -c 'sleep 999 >/dev/null 2>&1 &'`)
			c.hang(t, h)
			// On a loaded machine, a second may be too short for the sound sources too.
			var f *node.Host
			for limit := time.Second; limit < 30*time.Second && (f == nil || !slices.Equal(failed(f), c.failed)); limit *= 3 {
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				f = h.Observe(ctx, nil)
				cancel()
			}
			Equal(t, failed(f), c.failed)
			Equal(t, len(f.Namespaces), 1)
			Equal(t, slices.ContainsFunc(f.Processes, func(p node.Process) bool { return p.AllocID == IDA }), true)
			Equal(t, len(f.Reservations) == 1, name != "cni")
			Equal(t, len(f.Directories) == 1, name != "alloc_dir")
			Equal(t, f.AllocDisk.Total > 0, name != "alloc_dir")
		})
	}
}

func TestRealDisks(t *testing.T) {
	m := Sealed(t)
	if m == nil {
		return
	}
	Sh(t, `cd /var/lib; mount -t tmpfs -o size=8m,nr_inodes=100 data nomad
		mkdir nomad/alloc; mount -t tmpfs -o size=4m,nr_inodes=50 alloc nomad/alloc
		head -c 1048576 /dev/zero >nomad/alloc/file`)
	f := on(m).Observe(t.Context(), nil)
	Equal(t, f.DataDisk.Device == f.AllocDisk.Device, false)
	Equal(t, f.DataDisk, node.Disk{Free: 8 << 20, Total: 8 << 20, FreeInodes: 98, Inodes: 100, Device: f.DataDisk.Device})
	Equal(t, f.AllocDisk, node.Disk{Free: 3 << 20, Total: 4 << 20, FreeInodes: 48, Inodes: 50, Device: f.AllocDisk.Device})
}
