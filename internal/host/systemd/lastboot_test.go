package systemd

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestBootOf(t *testing.T) {
	const (
		manager = "KernelTimestamp=Fri 2026-01-02 07:00:00 UTC\nFirmwareTimestampMonotonic=9000000\nLoaderTimestampMonotonic=2000000\nFinishTimestampMonotonic=30000000\nVirtualization=\n"
		service = "UnitFileState=enabled\nType=notify\nNRestarts=0\nActiveEnterTimestampMonotonic=25000000\nInactiveExitTimestampMonotonic=21000000\n"
	)
	want := node.LastBoot{Firmware: 9 * time.Second, Finished: 30 * time.Second, UnitActive: 25 * time.Second, UnitStart: 4 * time.Second, UnitNotifies: true}
	if got, err := bootOf(parseProperties(manager), parseProperties(service)); err != nil || *got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for says, shown := range map[string][2]string{
		"container":   {"KernelTimestamp=\nVirtualization=lxc\nFinishTimestampMonotonic=30000000\n", service},
		"soft reboot": {manager + "SoftRebootsCount=1\n", service},
		"disabled":    {manager, strings.Replace(service, "enabled", "disabled", 1)},
	} {
		if got, err := bootOf(parseProperties(shown[0]), parseProperties(shown[1])); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %+v, %v", says, got, err)
		}
	}
}

func TestShutdownInTheJournal(t *testing.T) {
	const booted = 1_700_000_000
	at := func(second int, unit, id string) string {
		return fmt.Sprintf(`{"__REALTIME_TIMESTAMP":"%d000000","__MONOTONIC_TIMESTAMP":"%d000000","UNIT":%q,"MESSAGE_ID":%q}`+"\n", booted+second, second, unit, id)
	}
	restart := at(50, DefaultUnit, unitStopping) + at(52, DefaultUnit, unitStarted)
	stop, down, end := at(100, DefaultUnit, unitStopping), at(110, shutdownTarget, unitStarted), at(112, "", "")
	for name, c := range map[string]struct {
		journal string
		want    node.LastBoot
	}{
		"a reboot":          {restart + stop + down + at(111, rebootTarget, unitStarted) + end, node.LastBoot{Shutdown: 12 * time.Second, Dark: 8 * time.Second, Rebooted: true}},
		"a power-off":       {restart + stop + down + end, node.LastBoot{Shutdown: 12 * time.Second, Dark: 8 * time.Second}},
		"a crash":           {restart + end, node.LastBoot{}},
		"a crash at a stop": {stop + end, node.LastBoot{}},
		"the agent died":    {restart + down + end, node.LastBoot{}},
		"no journal":        {"No journal files were found.\n", node.LastBoot{}},
	} {
		var got node.LastBoot
		if addShutdown(&got, DefaultUnit, parseJournal(c.journal), time.Unix(booted+120, 0)); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
