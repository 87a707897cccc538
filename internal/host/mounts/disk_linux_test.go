package mounts

import (
	"cmp"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestWipedOrUnmountedDisk(t *testing.T) {
	for name, c := range map[string]struct {
		mounted, from, fstab, folder, file string
		want                               node.DiskState
	}{
		"a new filesystem":          {mounted: "/mnt/ssd/alloc", folder: "/mnt/ssd/alloc/lost+found", want: node.DiskMounted},
		"after an earlier fix":      {mounted: "/mnt/ssd/alloc", folder: "/mnt/ssd/alloc/" + IDA, want: node.DiskMounted},
		"yet to be made on it":      {mounted: "/mnt/ssd", fstab: "/mnt/ssd", folder: "/mnt/ssd", want: node.DiskMounted},
		"a folder on it":            {mounted: "/mnt/ssd", folder: "/mnt/ssd/alloc", want: node.DiskApart},
		"in fstab, and not mounted": {mounted: "/mnt", fstab: "/mnt/ssd", folder: "/mnt/ssd/alloc", want: node.DiskUnmounted},
		"another disk above it":     {mounted: "/mnt", folder: "/mnt"},
		"nothing mounted":           {mounted: "/other", fstab: "/", folder: "/mnt/ssd/alloc"},
		"a bind from the root disk": {mounted: "/mnt/ssd/alloc", from: "8:1 /ssd", folder: "/mnt/ssd/alloc"},
		"with data":                 {mounted: "/mnt/ssd/alloc", file: "/mnt/ssd/alloc/" + IDB + "/alloc"},
	} {
		t.Run(name, func(t *testing.T) {
			h := FakeHost(t)
			h.AllocDir = h.Root + "/mnt/ssd/alloc"
			Mkdir(t, h.Root+c.folder, h.StateDir)
			if c.file != "" {
				Write(t, h.Root+c.file, "")
			}
			Write(t, h.Root+"/etc/fstab", "#/dev/sdc /mnt/ssd/alloc\n/dev/sdb "+c.fstab+" ext4 nofail\n")
			Write(t, h.Root+"/proc/self/mountinfo", "1 0 8:1 / / rw - ext4 sda rw\n2 1 "+cmp.Or(c.from, "8:2 /")+" "+c.mounted+" rw - ext4 sdb rw\n")
			Equal(t, observe(t, h).AllocDir.Disk, c.want)
		})
	}
}
