package gather

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// Nothing is measured for prestart or a repair, which keep the agent from starting, nor in the quick looks of poststart.
func wantsUsage(l *look, n *node.Node) bool {
	return (n.Host.DataDisk.NearlyFull() || n.Host.AllocDisk.NearlyFull()) && l.Access != Held && l.Services != NoServices && !n.Starting
}

// measureUsage measures what could be deleted from a disk that is nearly full, for at most 3 s.
func (l *look) measureUsage(ctx context.Context, n *node.Node) facts {
	usage := []node.DirUsage{
		{Path: filepath.Join(l.Layout.DataDir, step.RunsDir), OnDataDisk: true},
		{Path: filepath.Join(l.Layout.AllocDir, step.BesideDir)},
	}
	for _, d := range n.Host.Directories {
		if d.Kind == node.DirAlloc && !d.Symlink {
			usage = append(usage, node.DirUsage{Path: d.Path, AllocID: d.AllocID})
		}
	}
	ctx, cancel := machine.Share(ctx, 4, 3*time.Second)
	defer cancel()
	// The walks end first, so that what they have counted is not lost unless the disk hangs.
	walks, stop := machine.Share(ctx, 1, 2500*time.Millisecond)
	defer stop()
	var mu sync.Mutex
	var measured []node.DirUsage
	_, _ = machine.Start(func() (struct{}, error) {
		machine.Each(len(usage), func(i int) {
			u := usage[i]
			if present, _ := fsutil.Exists(u.Path); !present {
				return
			}
			found := fsutil.Freeable(walks, u.Path)
			u.Bytes, u.Inodes, u.Partial = found.Bytes, found.Inodes, found.Partial
			if u.AllocID != "" {
				u.Largest = node.FileUsage{Path: found.Largest, Bytes: found.LargestBytes, Inode: found.LargestInode}
			}
			mu.Lock()
			defer mu.Unlock()
			measured = append(measured, u)
		})
		return struct{}{}, nil
	}).Wait(ctx)
	mu.Lock()
	defer mu.Unlock()
	inTime := slices.Clone(measured)
	return func(n *node.Node) { n.Usage = inTime }
}
