package mounts

import (
	"strings"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
)

func TestOneOddMountLeavesTheTableReadable(t *testing.T) {
	table, err := Parse(strings.NewReader(
		"1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" +
			"2 1 0:9 / /deep rw - overlay overlay lowerdir=" + strings.Repeat("/layer:", 20_000) + "\n" +
			"3 1 0:10 / /nameless rw - tmpfs  rw\n" +
			`4 1 0:11 / /a\040-\040b rw - cifs //host/a - b rw`))
	Must(t, err)
	var got []string
	for _, m := range table {
		got = append(got, m.point+" "+m.fsType)
	}
	Equal(t, got, []string{"/ ext4", "/deep overlay", "/nameless tmpfs", "/a - b cifs"})
}
