package systemd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	managerBootProperties = "KernelTimestamp,FirmwareTimestampMonotonic,LoaderTimestampMonotonic,FinishTimestampMonotonic,Virtualization,SoftRebootsCount"
	unitBootProperties    = "UnitFileState,Type,NRestarts,ActiveEnterTimestampMonotonic,InactiveExitTimestampMonotonic"
)

// LastBoot reads the times of this machine's last reboot, as far as a unit went through it.
// An error says why they tell nothing about the next.
func LastBoot(ctx context.Context, unit string) (*node.LastBoot, error) {
	manager, err := run(command(ctx, "systemctl", "show", "--property="+managerBootProperties))
	if err != nil {
		return nil, err
	}
	service, err := show(ctx, unit, unitBootProperties)
	if err != nil {
		return nil, err
	}
	boot, err := bootOf(parseProperties(manager), service)
	if err != nil {
		return nil, err
	}
	// Many machines keep no journal of the boot before, and the shutdown is then unknown.
	units := []string{"--lines=200", "_PID=1", "UNIT=" + unit, "UNIT=" + shutdownTarget, "UNIT=" + rebootTarget, "UNIT=" + rebootService}
	if jobs := bootBefore(ctx, units...); len(jobs) > 0 {
		addShutdown(boot, unit, slices.Concat(jobs, bootBefore(ctx, "--lines=1")), kernelStarted())
	}
	return boot, nil
}

func bootOf(manager, service properties) (*node.LastBoot, error) {
	switch state := service.get("UnitFileState"); {
	// systemd clears this timestamp unless it is the process that the kernel started.
	case slices.Contains([]string{"", "n/a"}, manager.get("KernelTimestamp")):
		return nil, errors.New("systemd did not boot this kernel, as in a container")
	case manager.number("SoftRebootsCount") > 0:
		return nil, errors.New("the last one was a soft reboot")
	case slices.Contains([]string{"disabled", "masked", "linked", "transient"}, state), strings.HasSuffix(state, "-runtime"):
		return nil, fmt.Errorf("the agent's unit is %s, so a boot does not start it", state)
	}
	boot := &node.LastBoot{
		// These two count backwards from the kernel's start.
		Firmware: max(manager.instant("Firmware"), manager.instant("Loader")),
		Virtual:  manager.get("Virtualization") != "",
		Finished: manager.instant("Finish"), UnitActive: service.instant("ActiveEnter"),
		UnitRetried: service.number("NRestarts") > 0, UnitNotifies: strings.HasPrefix(service.get("Type"), "notify"),
	}
	boot.UnitStart = max(0, boot.UnitActive-service.instant("InactiveExit"))
	return boot, nil
}

const (
	shutdownTarget = "shutdown.target"
	rebootTarget   = "reboot.target"
	rebootService  = "systemd-reboot.service"
	// The IDs of the messages with which systemd says that it has started a unit, and begins to stop one.
	unitStarted  = "39f53479d3a045ac8e11786248231fbf"
	unitStopping = "de5b426a63be47a7b6ac3eaac82e2f6f"
)

// journalEntry has its times in microseconds.
type journalEntry struct {
	Wall      int64  `json:"__REALTIME_TIMESTAMP,string"`
	SinceBoot int64  `json:"__MONOTONIC_TIMESTAMP,string"`
	Unit      string `json:"UNIT"`
	MessageID string `json:"MESSAGE_ID"`
}

// bootBefore returns entries of the journal of the boot before this one, oldest first, or none.
func bootBefore(ctx context.Context, args ...string) []journalEntry {
	out, _ := run(command(ctx, "journalctl", slices.Concat([]string{"--boot=-1", "--quiet", "--output=json", "--output-fields=UNIT,MESSAGE_ID"}, args)...))
	return parseJournal(out)
}

func parseJournal(out string) (entries []journalEntry) {
	for line := range strings.Lines(out) {
		var e journalEntry
		if json.Unmarshal([]byte(line), &e) == nil {
			entries = append(entries, e)
		}
	}
	return entries
}

// kernelStarted goes by the clock as it is now. systemd's own timestamp is from before the clock was set.
func kernelStarted() time.Time {
	raw, _ := os.ReadFile("/proc/uptime")
	seconds, _, _ := strings.Cut(string(raw), " ")
	uptime, err := time.ParseDuration(seconds + "s")
	if err != nil {
		return time.Time{}
	}
	return time.Now().Add(-uptime)
}

// addShutdown adds nothing unless the journal shows an orderly shutdown. After a crash,
// the unit's last stop belongs to some restart, and the last line may be hours early.
func addShutdown(boot *node.LastBoot, unit string, entries []journalEntry, kernel time.Time) {
	var stop, last journalEntry
	orderly, rebooted := false, false
	for _, e := range entries {
		switch {
		case e.Unit == unit && e.MessageID == unitStopping:
			stop, orderly, rebooted = e, false, false
		case e.Unit == unit && !orderly && e.MessageID == unitStarted:
			stop = journalEntry{}
		case e.Unit == shutdownTarget:
			orderly = true
		case e.Unit == rebootTarget, e.Unit == rebootService:
			rebooted = true
		}
		if e.SinceBoot >= last.SinceBoot {
			last = e
		}
	}
	if !orderly || stop.SinceBoot == 0 {
		return
	}
	boot.Shutdown, boot.Rebooted = time.Duration(last.SinceBoot-stop.SinceBoot)*time.Microsecond, rebooted
	boot.Dark = max(0, kernel.Sub(time.UnixMicro(last.Wall)))
}
