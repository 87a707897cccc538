package node

// HookMode is what the hooks would do at the next start of the agent.
type HookMode string

// The modes.
const (
	HooksRepair  HookMode = "repair"
	HooksObserve HookMode = "observe"
	// HooksOff is also the mode of a prestart that cannot run.
	HooksOff     HookMode = "off"
	HooksUnknown HookMode = "unknown"
)

// HookModes lists them all.
var HookModes = []HookMode{HooksRepair, HooksObserve, HooksOff, HooksUnknown}

// Gap is a reason why the next start or stop of the agent is not protected.
type Gap string

// The gaps.
const (
	GapOff     Gap = "off"
	GapObserve Gap = "observe"
	// GapCannotRun is a hook whose program is missing, or whose line in the unit would be refused.
	GapCannotRun Gap = "cannot-run"
	// GapSettings is a mistake in the settings file, with which the hooks only observe.
	GapSettings Gap = "settings"
	// GapKillsTasks is a unit whose stop kills the tasks, as the wrong KillMode does.
	GapKillsTasks Gap = "kills-tasks"
	// GapConfig is a hook that cannot read the agent's config, or that looks at another data directory.
	GapConfig Gap = "config"
)

// Gaps lists them all.
var Gaps = []Gap{GapOff, GapObserve, GapCannotRun, GapSettings, GapKillsTasks, GapConfig}

// Hooks is how the agent's unit and the settings file have the hooks now.
// It quotes nothing of the unit's lines, which may hold a secret.
type Hooks struct {
	Mode HookMode `json:"mode"`
	// Unit is empty if the agent's unit could not be read.
	Unit string `json:"unit,omitempty"`
	// Unprotected is empty if the node is protected, or if the mode is unknown.
	Unprotected []Gap `json:"unprotected,omitempty"`

	// The rest are prestart's limits, or those that it would have if the hooks were turned on.
	// Offline says that it asks no server, and the lists are of check IDs.
	Offline bool     `json:"offline,omitempty"`
	Only    []string `json:"only,omitempty"`
	Skip    []string `json:"skip,omitempty"`
	Allow   []string `json:"allow,omitempty"`
}

// HooksNow is Hooks, or as much of it as a bundle of an earlier release shows. Its mode is never empty.
func (n *Node) HooksNow() Hooks {
	if n.Hooks != nil && n.Hooks.Mode != "" {
		return *n.Hooks
	}
	o := n.Outlook
	if o == nil || o.Unit == nil {
		return Hooks{Mode: HooksUnknown}
	}
	h := Hooks{Mode: HooksRepair, Unit: o.Unit.Unit, Offline: o.Prestart.Offline, Only: o.Prestart.Only, Skip: o.Prestart.Skip, Allow: o.Prestart.Allow}
	switch {
	case !o.Hooked:
		h.Mode, h.Unprotected = HooksOff, []Gap{GapOff}
	case o.Prestart.Broken:
		h.Mode, h.Unprotected = HooksOff, []Gap{GapCannotRun}
	case o.Prestart.Observes || n.Given.Observing:
		h.Mode, h.Unprotected = HooksObserve, []Gap{GapObserve}
	}
	if n.Settings.StopEffect(o.Unit).KillsTasks != "" {
		h.Unprotected = append(h.Unprotected, GapKillsTasks)
	}
	return h
}
