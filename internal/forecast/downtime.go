package forecast

import (
	"cmp"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// DowntimeSource is where the time of an event came from.
type DowntimeSource string

// The sources.
const (
	DowntimeGiven    DowntimeSource = "given"
	DowntimeLastBoot DowntimeSource = "last-boot"
	DowntimeAssumed  DowntimeSource = "assumed"
)

const (
	// slowReboot is how long a reboot of unknown length is taken to go on after the servers have marked the node down.
	slowReboot = time.Minute
	// slowestReboot is how long it may take all the same, as on a server with much memory to test.
	slowestReboot = 10 * time.Minute
	// longestPart is the most that a shutdown, the firmware or a boot can take and still be a guide to the next.
	longestPart = time.Hour

	// unseenShutdown is systemd's default wait for one unit that does not stop.
	unseenShutdown = 90 * time.Second
	// unseenUnmount is for the end of a shutdown, which follows the journal's last line.
	unseenUnmount = 10 * time.Second
	// virtualFirmware is for a virtual machine's firmware and boot loader. A real machine's can take many minutes.
	virtualFirmware = 30 * time.Second
	// An agent registers this soon after it has told systemd that it is ready, or else after its process has started.
	registersAfterReady, registersAfterExec = 3 * time.Second, 15 * time.Second
)

// timeDowntime settles how long the agent is away, and how long it may be.
func (s *scene) timeDowntime() {
	switch {
	case s.Downtime > 0:
		s.source = DowntimeGiven
	case !s.Reboot:
		s.source = DowntimeAssumed
	default:
		s.timeReboot()
	}
	s.longestDowntime = max(s.longestDowntime, s.Downtime)
}

func (s *scene) timeReboot() {
	e := rebootTime{unknown: cmp.Or(s.outlook.LastBootProblem, notLookedAt)}
	if s.outlook.Unit == nil && s.now.Outlook != nil {
		e.unknown = "the agent's systemd unit was not read"
	}
	if b := s.outlook.LastBoot; b != nil {
		e = timeLastBoot(*b)
	}
	if e.unknown == "" && !s.agentRuns {
		e.unknown = "the agent is already stopped, for a time that adds to it"
	}
	if e.unknown == "" {
		s.source, s.Downtime = DowntimeLastBoot, e.total()
		s.timing = "The reboot takes as long as this machine's last one, by systemd's timestamps, with half as much again for what was measured: " +
			span(s.Downtime) + " (" + strings.Join(e.parts, ", ") + "). More to shut down, or new firmware, can take longer. For another time, pass --downtime."
		return
	}
	_, latest := s.heartbeats().Window()
	s.source, s.Downtime, s.longestDowntime = DowntimeAssumed, max(latest+slowReboot, e.total()), slowestReboot
	s.timing = "The reboot takes " + span(s.Downtime) + ", which is longer than the servers wait. This machine's last one is no guide: " +
		strings.TrimSuffix(e.unknown, ".") + ". To give its real time, pass --downtime."
}

// rebootTime adds up the time from the agent's stop until it has registered again.
type rebootTime struct {
	measured, allowed time.Duration
	parts             []string
	// unknown says why a part is missing.
	unknown string
}

func (e *rebootTime) measure(what string, d time.Duration) {
	e.measured, e.parts = e.measured+d, append(e.parts, span(max(d.Round(time.Second), time.Second))+" "+what)
}

func (e *rebootTime) allow(what string, d time.Duration) {
	e.allowed, e.parts = e.allowed+d, append(e.parts, span(d)+" allowed for "+what)
}

func (e *rebootTime) total() time.Duration {
	return roundUp(e.measured+e.measured/2+e.allowed, time.Second)
}

func roundUp(d, unit time.Duration) time.Duration { return (d + unit - 1).Truncate(unit) }

func usable(d time.Duration) bool { return d > 0 && d <= longestPart }

func timeLastBoot(b node.LastBoot) (e rebootTime) {
	if usable(b.Shutdown) {
		e.measure("to shut down", b.Shutdown)
	} else {
		e.allow("a shutdown that the journal does not show", unseenShutdown)
	}

	// The wall clock is no guide if the machine was switched off, or if it has less than the firmware alone took.
	if b.Rebooted && usable(b.Dark) && b.Dark >= b.Firmware {
		e.measure("until the kernel started", b.Dark)
	} else {
		e.allow("unmounting", unseenUnmount)
		switch {
		case usable(b.Firmware):
			e.measure("in the firmware and the boot loader", b.Firmware)
		case b.Virtual:
			e.allow("a virtual machine's firmware", virtualFirmware)
		default:
			e.unknown = "neither EFI nor the journal shows how long the firmware took"
		}
	}

	// A unit that systemd had to retry came up later than the boot says. Any other late start was somebody's restart.
	atBoot := b.Finished == 0 || b.UnitActive <= b.Finished || b.UnitRetried && b.UnitActive <= b.Finished+slowestReboot
	switch {
	case atBoot && usable(b.UnitActive):
		e.measure("until the agent's unit was active", b.UnitActive)
	case usable(b.Finished) && b.UnitStart <= longestPart:
		// The boot may not have had the agent in it.
		e.measure("for the whole boot and the agent's last start", b.Finished+b.UnitStart)
	default:
		e.unknown = "the boot did not finish within " + span(longestPart)
	}

	if b.UnitNotifies {
		e.allow("registering", registersAfterReady)
	} else {
		e.allow("the agent to start and register", registersAfterExec)
	}
	return e
}
