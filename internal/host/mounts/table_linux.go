package mounts

import (
	"io"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Parse reads the text of a mountinfo file.
func Parse(r io.Reader) (Table, error) {
	infos, err := mountinfo.GetMountsFromReader(r, nil)
	table := make(Table, len(infos))
	for i, m := range infos {
		table[i] = Entry{
			id:     m.ID,
			parent: m.Parent,
			from:   location{m.Major, m.Minor, strings.TrimSuffix(m.Root, "//deleted")},
			point:  m.Mountpoint,
			fsType: m.FSType,
		}
		for tag := range strings.FieldsSeq(m.Optional) {
			switch name, group, _ := strings.Cut(tag, ":"); name {
			case "shared":
				table[i].peers = group
			case "master":
				table[i].master = group
			}
		}
	}
	return table, err
}
