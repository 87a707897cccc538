package status

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// HooksNow sums up the unit, the hooks' lines and the settings. It uses no fact about the servers or the last start.
func (f *Facts) HooksNow() *node.Hooks {
	prestart := f.Hooks[0]
	h := &node.Hooks{Mode: f.mode(), Offline: prestart.Offline, Only: prestart.Only, Skip: prestart.Skip, Allow: prestart.Allow}
	if f.Unit != nil {
		h.Unit = f.Unit.Name
	}
	if h.Mode == node.HooksUnknown {
		return h
	}
	hooked := prestart.Line != nil
	has := map[node.Gap]bool{
		node.GapOff:        !hooked,
		node.GapObserve:    h.Mode == node.HooksObserve && f.SettingsErr == nil,
		node.GapCannotRun:  slices.ContainsFunc(f.Hooks[:], func(h Hook) bool { return h.Line != nil && h.Err != nil }),
		node.GapSettings:   hooked && f.SettingsErr != nil && !f.settingsHidden(),
		node.GapKillsTasks: hasError(judgeStop(f)),
		node.GapConfig:     hooked && f.ConfigsRead && hasError(judgeConfig(f)),
	}
	h.Unprotected = slices.DeleteFunc(slices.Clone(node.Gaps), func(g node.Gap) bool { return !has[g] })
	return h
}

func (f *Facts) mode() node.HookMode {
	switch prestart := f.Hooks[0]; {
	case f.Unit == nil && !f.noUnit():
		return node.HooksUnknown
	case prestart.Line == nil || prestart.Err != nil:
		return node.HooksOff
	case f.settingsHidden() && !prestart.OwnDryRun:
		return node.HooksUnknown
	case prestart.DryRun:
		return node.HooksObserve
	}
	return node.HooksRepair
}

// settingsHidden reports whether this user may not read the settings file. The hooks run as root, and may.
func (f *Facts) settingsHidden() bool { return errors.Is(f.SettingsErr, fs.ErrPermission) }

func hasError(items []Item) bool {
	return slices.ContainsFunc(items, func(i Item) bool { return i.Level == Error })
}
