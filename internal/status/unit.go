package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/text"
)

func (f *Facts) turnOn() string {
	if f.UnitName != systemd.DefaultUnit {
		return text.Command("sudo", "statedoctor", "hooks", "on", "--unit", f.UnitName)
	}
	return "sudo statedoctor hooks on"
}

func (f *Facts) noUnit() bool { return errors.Is(f.UnitErr, systemd.ErrNoUnit) }

func (f *Facts) showUnit() string { return text.Command("systemctl", "cat", f.UnitName) }
func (f *Facts) editUnit() string { return text.Command("sudo", "systemctl", "edit", f.UnitName) }

func judgeHooks(f *Facts) (items []Item) {
	switch {
	case f.noUnit():
		return []Item{item(Error, "systemd has no unit "+f.UnitName+".", "If Nomad's unit has another name, set unit in "+settings.Path+".")}
	case f.Unit == nil:
		return []Item{item(Unknown, "The unit could not be read: "+f.UnitErr.Error()+".",
			"Without systemd, run statedoctor prestart before the agent and statedoctor poststart after it.")}
	case f.Unit.NeedsReload:
		items = append(items, item(Warning, "The files of "+f.UnitName+" were edited after systemd read them. This report describes the old ones.",
			"Have systemd read them:", "sudo systemctl daemon-reload"))
	}
	if f.Hooks[0].Line == nil && f.Hooks[1].Line == nil {
		return append(items, f.notHooked(Error, f.UnitName+" starts without statedoctor."))
	}
	for _, h := range f.Hooks {
		// Only prestart saves tasks. poststart brings back what was lost all the same.
		level := map[string]Level{"prestart": Error, "poststart": Warning}[h.Name]
		switch {
		case h.Line == nil:
			items = append(items, f.notHooked(level, f.UnitName+" does not run statedoctor "+h.Name+"."))
		case h.Err != nil:
			items = append(items, item(Error, h.Name+" cannot run: "+h.Err.Error()+".", "Correct its line. This shows which file has it:", f.showUnit()))
		case h.Opaque:
			items = append(items, item(Notice, h.Name+" is run through a script or with variables, so some of its flags may not have been seen.", ""))
		case !h.Line.IgnoresErrors && !h.RequireServer:
			items = append(items, item(Warning, "If statedoctor is removed or crashes, the line that runs "+h.Name+" keeps Nomad from running.",
				"Put a - before the program's path. This shows which file has the line:", f.showUnit()))
		}
	}
	if user := f.Unit.User; user != "" && user != "root" && user != "0" {
		items = append(items, item(Warning, f.UnitName+" runs as "+user+", and so do the hooks, unless their lines start with +. Most fixes need root.",
			"Run a Nomad client as root."))
	}
	return orOK(items, f.UnitName+" runs prestart and poststart.")
}

func (f *Facts) notHooked(level Level, message string) Item {
	linked := slices.ContainsFunc(f.Unit.DropIns, func(path string) bool { return strings.HasSuffix(path, "/statedoctor.conf") })
	if linked {
		return item(level, message, "A later drop-in clears the hook with an empty ExecStartPre= or ExecStartPost=. This shows them in order:", f.showUnit())
	}
	return item(level, message, "Turn the hooks on, or say observe in place of on to try them without any repair:", f.turnOn())
}

func judgeSettings(f *Facts) (items []Item) {
	if f.settingsHidden() {
		return []Item{item(Unknown, "They could not be read: "+f.SettingsErr.Error()+".", "Run status as root:", "sudo statedoctor status")}
	} else if f.SettingsErr != nil {
		return []Item{item(Error, "The hooks only observe, because of a mistake in the settings: "+f.SettingsErr.Error()+".",
			"Correct the file, and check it with:", "statedoctor settings")}
	}
	prestart, poststart := f.Hooks[0], f.Hooks[1]
	for _, h := range f.Hooks {
		if h.OwnDryRun {
			items = append(items, item(Warning, h.Name+" only observes, because its line in the unit has --dry-run.", "Remove the flag. This shows which file has it:", f.showUnit()))
		}
	}
	if items == nil && (prestart.DryRun || poststart.DryRun) {
		items = append(items, item(Warning, "The hooks only observe: they record what they would do, and repair nothing.", "When you trust what they record, let them repair:", f.turnOn()))
	}
	if prestart.Offline || poststart.Offline {
		items = append(items, item(Warning, "A hook has --offline, so it asks no server and makes no fix that needs one.", "Remove the flag. This shows which file has it:", f.showUnit()))
	}
	for _, limit := range []struct {
		ids     []string
		message string
	}{
		{prestart.Only, "prestart acts only on %s."}, {prestart.Skip, "prestart does not act on %s."},
		{prestart.Allow, "prestart also applies the fixes of %s that need confirming."},
	} {
		if len(limit.ids) > 0 {
			items = append(items, item(Notice, fmt.Sprintf(limit.message, strings.Join(limit.ids, ", ")), ""))
		}
	}
	if prestart.NoHeartbeat {
		items = append(items, item(Notice, "prestart sends no heartbeat, so it waits only while no server could mark the node down.", ""))
	}
	return orOK(items, "They let the hooks apply every safe fix.")
}

// shortestTTL is how soon servers give up on a silent node, by default.
const shortestTTL = 10 * time.Second

func judgeTimeouts(f *Facts) (items []Item) {
	if f.Unit == nil {
		return nil
	}
	prestart, limit := f.Hooks[0], f.Unit.StartTimeout
	if fits := systemd.TimeToWork(limit); prestart.Line != nil && limit != 0 && fits < prestart.Timeout {
		items = append(items, item(Notice, fmt.Sprintf("systemd fails the start after %s (TimeoutStartSec), so prestart takes at most %s of its %s.", limit, fits, prestart.Timeout),
			"To let it wait longer, raise TimeoutStartSec under [Service]:", f.editUnit()))
	}
	if f.Unit.RestartDelay >= shortestTTL {
		items = append(items, item(Notice, fmt.Sprintf("After a crash systemd waits %s (RestartSec), and the servers may give up on the node after %s.", f.Unit.RestartDelay, shortestTTL),
			"Nomad's own unit has RestartSec=2."))
	}
	if f.Hooks[0].Line == nil && f.Hooks[1].Line == nil {
		return items
	}
	return orOK(items, "TimeoutStartSec leaves prestart its time.")
}

func judgeStop(f *Facts) (items []Item) {
	if f.Unit == nil {
		return nil
	}
	var agent node.Settings
	// If the agent's command line cannot be read, the config that the hooks read is the best there is.
	if c := cmp.Or(f.AgentConfig, f.Hooks[0].Config); c != nil {
		agent.IsServer, agent.Shutdown = c.IsServer, c.Shutdown
	}
	effect := agent.StopEffect(&f.Unit.Stop)
	switch {
	case effect.KillsTasks != "" && f.Unit.Stop.Dev:
		items = append(items, item(Error, "A stop of the agent kills its tasks: "+effect.KillsTasks+".", "Run the agent without -dev."))
	case effect.KillsTasks != "":
		items = append(items, item(Error, "A stop of the agent kills its tasks: "+effect.KillsTasks+".", "Set KillMode=process under [Service]:", f.editUnit()))
	}
	if effect.Drains != "" {
		items = append(items, item(Warning, "A stop or restart of the agent drains the node: "+effect.Drains+".",
			"The hooks still help after a crash or a power loss. To keep tasks running through a restart, turn that off."))
	}
	if effect.Unknown != "" {
		items = append(items, item(Notice, "A stop may do more than end the agent: "+effect.Unknown+".", ""))
	}
	return orOK(items, "A stop of the agent leaves its tasks running (KillMode=process).")
}
