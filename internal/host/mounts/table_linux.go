package mounts

import (
	"io"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// withoutSources blanks what follows each line's filesystem type. It is not needed, and whoever made the mount chose it:
// an overlay's options can be too long for the parser, which would then give up the whole table.
func withoutSources(table string) string {
	var slim strings.Builder
	for line := range strings.Lines(table) {
		if mount, rest, ok := strings.Cut(line, " - "); ok {
			fsType, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			line = mount + " - " + fsType + " none rw\n"
		}
		slim.WriteString(line)
	}
	return slim.String()
}

// Parse reads the text of a mountinfo file.
func Parse(r io.Reader) (Table, error) {
	content, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	infos, err := mountinfo.GetMountsFromReader(strings.NewReader(withoutSources(string(content))), nil)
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
