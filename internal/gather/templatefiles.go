package gather

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// maxTemplateBytes bounds a template's source or destination. A larger one counts as unread.
const maxTemplateBytes = 1 << 20

func hasTemplates(a *boltstate.Alloc) bool {
	return a != nil && slices.ContainsFunc(a.Tasks, func(t boltstate.Task) bool { return t.HasTemplates })
}

// describeTemplateFiles describes again each of the servers' copies that has a template, now with the text of its source and destination.
func (l *look) describeTemplateFiles(ctx context.Context, n *node.Node) {
	files, cancel := machine.Share(ctx, 2, mostForFiles)
	defer cancel()
	for _, a := range n.Cluster.Allocs {
		if a.Wanted() && hasTemplates(a.Record) {
			cluster.DescribeCopy(a, func(task, source string) ([]byte, bool) { return l.readTemplateFile(files, a.ID, task, source) })
		}
	}
}

// readTemplateFiles narrows what the stored allocations' templates may ask to what their files do ask.
func (l *look) readTemplateFiles(ctx context.Context, state *boltstate.State) {
	files, cancel := machine.Share(ctx, 4, mostForFiles)
	defer cancel()
	for _, a := range state.Allocs {
		if a.TerminalAtRestore() {
			continue
		}
		for i := range a.Tasks {
			t := &a.Tasks[i]
			t.ReadTemplateFiles(func(source string) ([]byte, bool) {
				if source = boltstate.InTaskDir(source); strings.Contains(source, "${") {
					return nil, false
				}
				return l.readTemplateFile(files, a.ID, t.Name, source)
			})
		}
	}
}

// readTemplateFile takes a path in the task's directory, or one of the host's, which the agent allows with disable_file_sandbox.
func (l *look) readTemplateFile(ctx context.Context, allocID, task, source string) ([]byte, bool) {
	if ctx.Err() != nil {
		return nil, false
	}
	dir, name := filepath.Join(l.Host.AllocDir, allocID), filepath.Join(task, source)
	if filepath.IsAbs(source) {
		dir, name = filepath.Split(l.stored(source))
	}
	text, err := machine.Start(func() ([]byte, error) { return fsutil.ReadBeneath(dir, name, maxTemplateBytes) }).Wait(ctx)
	return text, err == nil
}
