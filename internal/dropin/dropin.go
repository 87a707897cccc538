// Package dropin turns the hooks on and off for the agent's systemd unit. It never restarts the agent.
package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/settings"
)

// Mode is what the hooks do at a start of the agent.
type Mode string

// The modes.
const (
	On      Mode = "on"
	Observe Mode = "observe"
	Off     Mode = "off"
)

// Machine is where the hooks are installed.
type Machine struct {
	// Root is the folder that stands for "/". It is empty for this machine.
	Root string
	// Programs are paths that lead to this statedoctor. The drop-in gets the first that root can safely run.
	Programs []string
	// Systemd is nil if none is running, as in an image that is being built.
	Systemd Systemd
}

// Systemd is the running service manager.
type Systemd interface {
	Read(ctx context.Context, unit string) (*systemd.Unit, error)
	Reload(ctx context.Context) error
}

// ThisMachine returns the machine that the program runs on.
func ThisMachine() Machine {
	m := Machine{Programs: ownPaths()}
	if systemd.Booted() {
		m.Systemd = systemctl{}
	}
	return m
}

type systemctl struct{}

func (systemctl) Read(ctx context.Context, unit string) (*systemd.Unit, error) {
	return systemd.Read(ctx, unit)
}

func (systemctl) Reload(ctx context.Context) error { return systemd.Reload(ctx) }

func (m Machine) path(path string) string { return filepath.Join(m.Root, path) }

// Outcome is how the hooks stand after Set.
type Outcome struct {
	// Changed says that the drop-in or the settings file had to be changed.
	Changed bool   `json:"changed"`
	Mode    Mode   `json:"hooks"`
	Unit    string `json:"unit"`
	DropIn  string `json:"drop_in"`
	// Program is what the drop-in runs. It is empty if the hooks are off.
	Program string `json:"program,omitempty"`
	// SystemdRunning is false if there was no systemd to tell.
	SystemdRunning bool `json:"systemd_running"`
}

var unitName = regexp.MustCompile(`^[A-Za-z0-9:_][A-Za-z0-9:_.@\\-]*$`)

// Set puts the hooks of a unit in a mode. The unit need not exist yet.
func (m Machine) Set(ctx context.Context, unit string, mode Mode) (Outcome, error) {
	if !slices.Contains([]Mode{On, Observe, Off}, mode) {
		return Outcome{}, fmt.Errorf("the hooks can be on, observe or off, and not %q", mode)
	}
	if !unitName.MatchString(unit) {
		return Outcome{}, fmt.Errorf("%q is not the name of a systemd unit", unit)
	}
	o := Outcome{Mode: mode, Unit: strings.TrimSuffix(unit, ".service") + ".service", SystemdRunning: m.Systemd != nil}
	var loaded []string
	if m.Systemd != nil {
		// A unit that cannot be read counts as one that has loaded no drop-in.
		if u, err := m.Systemd.Read(ctx, o.Unit); err == nil {
			o.Unit, loaded = cmp.Or(u.Name, o.Unit), u.DropIns // An alias leads to the unit's own name.
		}
	}
	o.DropIn = dropInOf(o.Unit)
	dropInChanged, err := m.change(&o)
	if err != nil {
		return Outcome{}, explain(err, o)
	}
	// After a run that was interrupted, the file is right and systemd has not read it.
	isLoaded := slices.ContainsFunc(loaded, func(path string) bool { return filepath.Base(path) == dropInName })
	if m.Systemd != nil && (dropInChanged || isLoaded != (mode != Off)) {
		if err := m.Systemd.Reload(ctx); err != nil {
			return Outcome{}, fmt.Errorf("the files are in place, but systemd has not read them: %w", err)
		}
	}
	return o, nil
}

// change brings the settings file and the drop-in to o.Mode, and fills in the rest of o.
func (m Machine) change(o *Outcome) (dropInChanged bool, err error) {
	path := m.path(o.DropIn)
	var want file
	if o.Mode != Off {
		if o.Program, err = m.program(); err != nil {
			return false, err
		}
		want = m.fileFor(o.Program)
	}
	have, err := readFile(path)
	if err != nil {
		return false, err
	}
	dropInChanged = have != want
	if o.Mode != Off {
		if dropInChanged {
			if err := checkWritable(path); err != nil {
				return false, err
			}
		}
		// The setting comes first, so that no start repairs a node that is to be observed.
		if o.Changed, err = settings.SetDryRun(m.path(settings.Path), o.Mode == Observe); err != nil {
			return false, err
		}
	}
	if !dropInChanged {
		return false, nil
	}
	o.Changed = true
	return true, want.write(path)
}

// explain adds what to do about a file that could not be written.
func explain(err error, o Outcome) error {
	switch {
	case errors.Is(err, syscall.EROFS) && o.Mode == Off:
		return fmt.Errorf("%w; where /etc is built from a configuration, as on NixOS, take the hooks out of %s there", err, o.Unit)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w; where /etc is built from a configuration, as on NixOS, put dry_run = %t in %s there, and give %s these lines: %s",
			err, o.Mode == Observe, settings.Path, o.Unit, strings.Join(hookLines(o.Program), " and "))
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		return fmt.Errorf("%w; run it as root", err)
	}
	return err
}
