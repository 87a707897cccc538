package host

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestObserveDirectories(t *testing.T) {
	h := fakeHost(t)
	a, perAlloc := h.AllocDir+"/"+idA, h.StateDir+"/csi/node/ebs/per-alloc/"
	mkdir(t, a, h.AllocDir+"/lost+found", h.AllocMountsDir+"/"+idA+"-web", perAlloc+idA+"/vol/rw", perAlloc+idB)
	symlink(t, h.Root, h.AllocDir+"/"+idB)
	// The data directory is a bind of /disk/nomad, where one mount shows that does not show in /data.
	write(t, h.Root+"/proc/self/mountinfo", strings.NewReplacer("A", idA, "B", idB).Replace(`1 0 8:1 / / rw - ext4 sda rw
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
	facts := h.Observe(t.Context(), nil)
	equal(t, facts.AllocDir, AllocDirState{Exists: true, Entries: 3})
	alias := h.Root + "/disk/nomad/alloc/" + idA
	equal(t, facts.Directories, []Directory{
		{Kind: DirAlloc, Path: a, AllocID: idA, Mounts: []Mount{
			{a + "/web/alloc", "ext4", false},
			{a + "/web/my data", "ext4", true},
			{a + "/web/secrets", "tmpfs", false},
			{a + "/x/alloc", "ext4", true},
			{alias + "/y", "nfs", true},
			{alias + "/y/secrets", "tmpfs", true},
		}},
		{Kind: DirAlloc, Path: h.AllocDir + "/" + idB, AllocID: idB, Symlink: true},
		{Kind: DirAllocMounts, Path: h.AllocMountsDir + "/" + idA + "-web", AllocID: idA, Task: "web", Mounts: []Mount{{h.AllocMountsDir + "/" + idA + "-web", "ext4", false}}},
		{Kind: DirCSI, Path: perAlloc + idA, AllocID: idA, Empty: true},
		{Kind: DirCSI, Path: perAlloc + idB, AllocID: idB, Mounts: []Mount{{perAlloc + idB + "/vol", "xfs", true}}},
	})
	wantError(t, h.SetAside(facts.Directories[0], h.Root+"/data/aside", true), ErrMounted)
	wantError(t, h.RemoveEmptyTree(perAlloc+idB), ErrMounted)
}

func TestMissingAndUnreadableAllocDir(t *testing.T) {
	h := fakeHost(t)
	facts := h.Observe(t.Context(), nil)
	equal(t, facts.AllocDir, AllocDirState{})
	equal(t, facts.Sources.Directories.Status, OK)
	write(t, h.AllocDir, "not a directory")
	equal(t, h.Observe(t.Context(), nil).Sources.Directories.Status, Failed)
}

func TestSetAsideAndBack(t *testing.T) {
	h := fakeHost(t)
	d, dest := Directory{Kind: DirAlloc, AllocID: idA, Path: h.AllocDir + "/" + idA}, h.Root+"/aside"
	write(t, d.Path+"/log", "text")
	before := listTree(t, d.Path)
	if h.SetAside(Directory{AllocID: idA, Path: h.AllocDir}, dest, false) == nil {
		t.Fatal("the whole alloc directory was set aside")
	}
	must(t, h.SetAside(d, dest, false))
	must(t, h.SetAside(d, dest, false))
	mkdir(t, d.Path)
	wantError(t, h.MoveBack(d, dest), ErrChanged)
	wantError(t, h.SetAside(d, dest, false), ErrChanged)
	must(t, os.Remove(d.Path))
	must(t, h.MoveBack(d, dest))
	must(t, h.MoveBack(d, dest))
	equal(t, listTree(t, d.Path), before)
}

func TestTrees(t *testing.T) {
	h := fakeHost(t)
	tree, outside := h.Root+"/tree", h.Root+"/outside"
	write(t, outside+"/data", "precious")
	write(t, tree+"/a/file", "12345")
	mkdir(t, tree+"/empty/deeper", tree+"/z")
	symlink(t, outside, tree+"/a/link")

	size, complete, err := TreeSize(tree, 100)
	must(t, err)
	equal(t, fmt.Sprint(size, complete), "5 true")
	_, complete, err = TreeSize(tree, 2)
	must(t, err)
	equal(t, complete, false)

	before := listTree(t, h.Root)
	wantError(t, h.RemoveEmptyTree(tree), ErrChanged)
	wantError(t, h.RemoveEmptyTree(tree+"/a/link"), ErrChanged)
	equal(t, listTree(t, h.Root), before)

	before = listTree(t, outside)
	for _, step := range []struct {
		remove func(string) error
		path   string
	}{{h.RemoveEmptyTree, tree + "/empty"}, {RemoveTree, tree}} {
		must(t, step.remove(step.path))
		must(t, step.remove(step.path))
		_, err = os.Lstat(step.path)
		wantError(t, err, fs.ErrNotExist)
	}
	equal(t, listTree(t, outside), before)
}

func TestSaveFileRefusesWhatIsNotASmallFile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/large", strings.Repeat("x", maxSmallFile+1))
	write(t, dir+"/small", "x")
	symlink(t, "small", dir+"/link")
	must(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	for _, name := range []string{"large", "link", "pipe", "."} {
		if _, err := SaveFile(dir + "/" + name); err == nil {
			t.Errorf("%s was saved", name)
		}
	}
}

func TestReleaseWaitsForTheLock(t *testing.T) {
	h := fakeHost(t)
	r := Reservation{Dir: h.Root, IP: ip("10.0.0.2"), Owner: idA}
	write(t, r.Path(), idA)
	unlock, err := h.lockReservations(t.Context(), r.Dir)
	must(t, err)
	defer unlock()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	wantError(t, h.Release(ctx, r), context.DeadlineExceeded)
	_, err = os.Stat(r.Path())
	must(t, err)
}

func TestObserveAbandonsAHungSource(t *testing.T) {
	h := fakeHost(t)
	pipe := h.Root + "/proc/self/mountinfo"
	mkdir(t, h.Root+"/proc/self")
	must(t, syscall.Mkfifo(pipe, 0o600))
	writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
	must(t, err)
	defer writer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	sources := h.Observe(ctx, nil).Sources
	equal(t, []Status{sources.Mounts.Status, sources.Directories.Status, sources.Processes.Status}, []Status{Failed, Failed, Failed})
}

func BenchmarkObserveDirectories(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			h := fakeHost(b)
			hints := make([]Hint, n)
			for i := range hints {
				hints[i].AllocID = fmt.Sprintf("%08x%s", i, idA[8:])
				mkdir(b, h.AllocDir+"/"+hints[i].AllocID)
			}
			for b.Loop() {
				equal(b, len(h.Observe(b.Context(), hints).Directories), n)
			}
		})
	}
}

func TestUnfamiliarDirectory(t *testing.T) {
	for folder, want := range map[string]bool{"": false, "alloc/logs": false, "web/secrets": false, "pgdata/base": true} {
		h := fakeHost(t)
		mkdir(t, h.AllocDir+"/"+idA+"/"+folder)
		equal(t, h.Observe(t.Context(), nil).Directories[0].Unfamiliar, want)
	}
	h := fakeHost(t)
	mkdir(t, h.AllocDir+"/"+idA+"/alloc")
	write(t, h.Root+"/proc/self/mountinfo", "1 0 8:1 / / rw - ext4 sda rw\n2 1 8:2 / /data/alloc/"+idA+" rw - ext4 sdb rw\n")
	equal(t, h.Observe(t.Context(), nil).Directories[0].Unfamiliar, true)
}
