package host

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/node"
)

// UnbuildableTaskDirs is [mounts.Unbuildable].
func (h *Host) UnbuildableTaskDirs(ctx context.Context, dirs []node.TaskDir) ([]node.TaskDir, error) {
	return mounts.Unbuildable(ctx, h.machine(), dirs)
}
