package mounts

import (
	"context"
	"slices"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Unbuildable searches task directories that still have their mounts as TaskDirs would after a
// reboot, and returns those in which it finds something. Its error is ctx's.
func Unbuildable(ctx context.Context, h *machine.Host, dirs []node.TaskDir) (found []node.TaskDir, err error) {
	builder, found := newBuilder(h), slices.Clone(dirs)
	for i := range found {
		if builder.inspectTop(&found[i]); found[i].Chroot && err == nil {
			err = builder.inspectChroot(ctx, &found[i])
		}
	}
	return slices.DeleteFunc(found, func(d node.TaskDir) bool { return d.Symlink == "" && d.Obstacle == "" && len(d.Changed) == 0 }), err
}
