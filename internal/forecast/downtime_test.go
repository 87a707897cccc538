package forecast

import (
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// lastBoot is a reboot of 4 s, with changes.
func lastBoot(change func(*node.LastBoot)) bend {
	return func(m *machine) {
		m.Reboot, m.Outlook.LastBoot = true, &node.LastBoot{
			Shutdown: time.Second, Dark: time.Second, Rebooted: true, Finished: 3 * time.Second, UnitActive: 2 * time.Second, UnitStart: time.Second, UnitNotifies: true,
		}
		change(m.Outlook.LastBoot)
	}
}

func TestARebootTakesAsLongAsTheLast(t *testing.T) {
	type boot = node.LastBoot
	const second, week = time.Second, 7 * 24 * time.Hour
	quick := lastBoot(func(*boot) {})
	for name, c := range map[string]struct {
		bends   []bend
		seconds float64
		source  DowntimeSource
		says    string
	}{
		"quick":                 {[]bend{quick}, 9, DowntimeLastBoot, "1s to shut down, 1s until the kernel started, 2s until the agent's unit was active"},
		"a time is given":       {[]bend{quick, away(time.Minute)}, 60, DowntimeGiven, ""},
		"slow firmware":         {[]bend{lastBoot(func(b *boot) { b.Dark, b.Firmware = 297*second, 280*second })}, 453, DowntimeLastBoot, "4m57s until the kernel"},
		"a slow shutdown":       {[]bend{lastBoot(func(b *boot) { b.Shutdown = 91 * second })}, 144, DowntimeLastBoot, ""},
		"a unit that is silent": {[]bend{lastBoot(func(b *boot) { b.UnitNotifies = false })}, 21, DowntimeLastBoot, "start and register"},
		"off for a week":        {[]bend{lastBoot(func(b *boot) { b.Dark, b.Rebooted, b.Firmware = week, false, 17*second })}, 43, DowntimeLastBoot, "17s in the firmware"},
		"the same, no EFI":      {[]bend{lastBoot(func(b *boot) { b.Dark, b.Rebooted = week, false })}, 90, DowntimeAssumed, "how long the firmware took"},
		"a reboot that hung":    {[]bend{lastBoot(func(b *boot) { b.Dark = week })}, 90, DowntimeAssumed, ""},
		"a kexec":               {[]bend{lastBoot(func(b *boot) { b.Rebooted = false })}, 90, DowntimeAssumed, ""},
		"a clock that stood":    {[]bend{lastBoot(func(b *boot) { b.Firmware = 17 * second })}, 43, DowntimeLastBoot, ""},
		"no journal, virtual":   {[]bend{lastBoot(func(b *boot) { b.Shutdown, b.Dark, b.Virtual = 0, 0, true })}, 136, DowntimeLastBoot, "journal does not show"},
		"no journal, slow boot": {[]bend{lastBoot(func(b *boot) { b.Shutdown, b.Dark, b.Finished, b.UnitActive = 0, 0, 0, 200*second })}, 403, DowntimeAssumed, ""},
		"restarted since":       {[]bend{lastBoot(func(b *boot) { b.UnitActive = week })}, 12, DowntimeLastBoot, "the whole boot"},
		"crashed since":         {[]bend{lastBoot(func(b *boot) { b.UnitActive, b.UnitRetried = week, true })}, 12, DowntimeLastBoot, ""},
		"retried at the boot":   {[]bend{lastBoot(func(b *boot) { b.UnitActive, b.UnitRetried = 58*second, true })}, 93, DowntimeLastBoot, ""},
		"still booting":         {[]bend{lastBoot(func(b *boot) { b.Finished = 0 })}, 9, DowntimeLastBoot, ""},
		"the same, for a week":  {[]bend{lastBoot(func(b *boot) { b.Finished, b.UnitActive = 0, week })}, 90, DowntimeAssumed, "did not finish"},
		"the agent is stopped":  {[]bend{quick, stopped}, 90, DowntimeAssumed, "already stopped"},
		"a container":           {[]bend{untimedReboot, func(m *machine) { m.Outlook.LastBootProblem = "a container" }}, 90, DowntimeAssumed, "no guide: a container."},
	} {
		r := predict(t, c.bends...)
		b := r.Basis
		if b.DowntimeSeconds != c.seconds || b.DowntimeSource != c.source || b.DowntimeAssumed == (c.source == DowntimeGiven) || !strings.Contains(strings.Join(b.Assumptions, " "), c.says) {
			t.Errorf("%s: %+v", name, b)
		}
		if (r.Forecast[0].Fate == Restarts) != (c.seconds <= 10) {
			t.Errorf("%s: %+v", name, r.Forecast)
		}
	}
}
