package dropin

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
)

const unitsDir = "/etc/systemd/system"

func dropInOf(unit string) string { return unitsDir + "/" + unit + ".d/" + dropInName }

// FindUnit picks the unit whose hooks are meant: the one that q names, the agent's, the only one that has the drop-in, or nomad.service.
func (m Machine) FindUnit(ctx context.Context, q agent.Query) string {
	if named := cmp.Or(q.Unit, q.Settings.Unit); named != "" {
		return named
	}
	// The service that the agent runs in is not enough: it may be cron's or sshd's.
	if a, err := agent.Find(ctx, q); err == nil {
		if unit := a.Status(ctx).Unit; unit != nil && unit.Name != "" {
			return unit.Name
		}
	}
	var hooked []string
	entries, _ := os.ReadDir(m.path(unitsDir)) // An image may not have the folder yet.
	for _, entry := range entries {
		unit := strings.TrimSuffix(entry.Name(), ".d")
		if _, err := os.Lstat(m.path(dropInOf(unit))); err == nil && unit != entry.Name() {
			hooked = append(hooked, unit)
		}
	}
	if len(hooked) == 1 {
		return hooked[0]
	}
	return systemd.DefaultUnit
}
