package mounts

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestObserveDirectories(t *testing.T) {
	h := FakeHost(t)
	a, perAlloc := h.AllocDir+"/"+IDA, h.StateDir+"/csi/node/ebs/per-alloc/"
	Mkdir(t, a, h.AllocDir+"/lost+found", h.AllocMountsDir+"/"+IDA+"-web", perAlloc+IDA+"/vol/rw", perAlloc+IDB)
	Symlink(t, h.Root, h.AllocDir+"/"+IDB)
	// The data directory is a bind of /disk/nomad, where one mount shows that does not show in /data.
	Write(t, h.Root+"/proc/self/mountinfo", strings.NewReplacer("A", IDA, "B", IDB).Replace(`1 0 8:1 / / rw - ext4 sda rw
2 1 8:2 / /disk rw - ext4 sdb rw
3 1 8:2 /nomad /data rw - ext4 sdb rw
4 3 0:9 / /data/alloc/A/web/secrets rw - tmpfs tmpfs rw
5 3 8:2 /nomad/alloc/A/alloc /data/alloc/A/web/alloc rw - ext4 sdb rw
6 3 8:2 /volume /data/alloc/A/web/my\040data rw - ext4 sdb rw
7 3 8:2 /nomad/alloc/B/alloc /data/alloc/A/x/alloc rw - ext4 sdb rw
8 2 0:8 / /disk/nomad/alloc/A/y rw - nfs server rw
9 8 0:7 / /disk/nomad/alloc/A/y/secrets rw - tmpfs tmpfs rw
10 1 8:2 /nomad/alloc/A/web /alloc_mounts/A-web rw - ext4 sdb rw
11 3 8:3 / /data/client/csi/node/ebs/per-alloc/B/vol rw - xfs sdc rw
`))
	facts := observe(t, h)
	Equal(t, facts.AllocDir, node.AllocDirState{Exists: true, Entries: 3})
	alias := h.Root + "/disk/nomad/alloc/" + IDA
	Equal(t, facts.Directories, []node.Directory{
		{Kind: node.DirAlloc, Path: a, AllocID: IDA, Mounts: []node.Mount{
			{Path: a + "/web/alloc", FSType: "ext4", Foreign: false},
			{Path: a + "/web/my data", FSType: "ext4", Foreign: true},
			{Path: a + "/web/secrets", FSType: "tmpfs", Foreign: false},
			{Path: a + "/x/alloc", FSType: "ext4", Foreign: true},
			{Path: alias + "/y", FSType: "nfs", Foreign: true},
			{Path: alias + "/y/secrets", FSType: "tmpfs", Foreign: true},
		}},
		{Kind: node.DirAlloc, Path: h.AllocDir + "/" + IDB, AllocID: IDB, Symlink: true},
		{Kind: node.DirAllocMounts, Path: h.AllocMountsDir + "/" + IDA + "-web", AllocID: IDA, Task: "web", Mounts: []node.Mount{{Path: h.AllocMountsDir + "/" + IDA + "-web", FSType: "ext4", Foreign: false}}},
		{Kind: node.DirCSI, Path: perAlloc + IDA, AllocID: IDA, Empty: true},
		{Kind: node.DirCSI, Path: perAlloc + IDB, AllocID: IDB, Mounts: []node.Mount{{Path: perAlloc + IDB + "/vol", FSType: "xfs", Foreign: true}}},
	})
	WantError(t, SetAside(h, facts.Directories[0], h.Root+"/data/aside"), fsutil.ErrMounted)
	WantError(t, RemoveEmptyTree(h, perAlloc+IDB), fsutil.ErrMounted)
}

func TestMissingAndUnreadableAllocDir(t *testing.T) {
	h := FakeHost(t)
	facts := observe(t, h)
	Equal(t, facts.AllocDir, node.AllocDirState{})
	Equal(t, facts.Sources.Directories.Status, node.ReadOK)
	Write(t, h.AllocDir, "not a directory")
	Equal(t, observe(t, h).Sources.Directories.Status, node.ReadFailed)
}

func TestSetAsideAndBack(t *testing.T) {
	h := FakeHost(t)
	d, dest := node.Directory{Kind: node.DirAlloc, AllocID: IDA, Path: h.AllocDir + "/" + IDA}, h.Root+"/aside"
	Write(t, d.Path+"/log", "text")
	before := ListTree(t, d.Path)
	if SetAside(h, node.Directory{AllocID: IDA, Path: h.AllocDir}, dest) == nil {
		t.Fatal("the whole alloc directory was set aside")
	}
	Must(t, SetAside(h, d, dest))
	Must(t, SetAside(h, d, dest))
	Mkdir(t, d.Path)
	WantError(t, MoveBack(d, dest), fsutil.ErrChanged)
	WantError(t, SetAside(h, d, dest), fsutil.ErrChanged)
	Must(t, os.Remove(d.Path))
	Must(t, MoveBack(d, dest))
	Must(t, MoveBack(d, dest))
	Equal(t, ListTree(t, d.Path), before)
}

func TestTrees(t *testing.T) {
	h := FakeHost(t)
	tree, outside := h.Root+"/tree", h.Root+"/outside"
	Write(t, outside+"/data", "precious")
	Write(t, tree+"/a/file", "12345")
	Mkdir(t, tree+"/empty/deeper", tree+"/z")
	Symlink(t, outside, tree+"/a/link")

	size, complete, err := fsutil.TreeSize(tree, 100)
	Must(t, err)
	Equal(t, fmt.Sprint(size, complete), "5 true")
	_, complete, err = fsutil.TreeSize(tree, 2)
	Must(t, err)
	Equal(t, complete, false)

	before := ListTree(t, h.Root)
	WantError(t, RemoveEmptyTree(h, tree), fsutil.ErrChanged)
	WantError(t, RemoveEmptyTree(h, tree+"/a/link"), fsutil.ErrChanged)
	Equal(t, ListTree(t, h.Root), before)

	before = ListTree(t, outside)
	for _, step := range []struct {
		remove func(string) error
		path   string
	}{{func(path string) error { return RemoveEmptyTree(h, path) }, tree + "/empty"}, {fsutil.RemoveTree, tree}} {
		Must(t, step.remove(step.path))
		Must(t, step.remove(step.path))
		_, err = os.Lstat(step.path)
		WantError(t, err, fs.ErrNotExist)
	}
	Equal(t, ListTree(t, outside), before)
}

func TestSaveFileRefusesWhatIsNotASmallFile(t *testing.T) {
	dir := t.TempDir()
	Write(t, dir+"/large", strings.Repeat("x", (1<<20)+1))
	Write(t, dir+"/small", "x")
	Symlink(t, "small", dir+"/link")
	Must(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	for _, name := range []string{"large", "link", "pipe", "."} {
		if _, err := fsutil.ReadSmall(dir + "/" + name); err == nil {
			t.Errorf("%s was saved", name)
		}
	}
}

func BenchmarkObserveDirectories(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			h := FakeHost(b)
			hints := make([]machine.Hint, n)
			for i := range hints {
				hints[i].AllocID = fmt.Sprintf("%08x%s", i, IDA[8:])
				Mkdir(b, h.AllocDir+"/"+hints[i].AllocID)
			}
			for b.Loop() {
				Equal(b, len(observe(b, h, hints...).Directories), n)
			}
		})
	}
}

func TestUnfamiliarDirectory(t *testing.T) {
	for folder, want := range map[string]bool{"": false, "alloc/logs": false, "web/secrets": false, "pgdata/base": true} {
		h := FakeHost(t)
		Mkdir(t, h.AllocDir+"/"+IDA+"/"+folder)
		Equal(t, observe(t, h).Directories[0].Unfamiliar, want)
	}
	h := FakeHost(t)
	Mkdir(t, h.AllocDir+"/"+IDA+"/alloc")
	Write(t, h.Root+"/proc/self/mountinfo", "1 0 8:1 / / rw - ext4 sda rw\n2 1 8:2 / /data/alloc/"+IDA+" rw - ext4 sdb rw\n")
	Equal(t, observe(t, h).Directories[0].Unfamiliar, true)
}
