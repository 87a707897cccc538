package mounts

import (
	"io"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// withoutSources keeps of what follows each line's filesystem type only whether it takes writes. Whoever made the mount chose the rest:
// an overlay's options can be too long for the parser, which would then give up the whole table.
func withoutSources(table string) string {
	var slim strings.Builder
	for line := range strings.Lines(table) {
		if mount, rest, ok := strings.Cut(line, " - "); ok {
			rest = strings.TrimSpace(rest)
			fsType, _, _ := strings.Cut(rest, " ")
			line = mount + " - " + fsType + " none " + accessOf(rest[strings.LastIndexByte(rest, ' ')+1:]) + "\n"
		}
		slim.WriteString(line)
	}
	return slim.String()
}

// accessOf takes a filesystem's own options. After an error, newer kernels leave ext4 as rw and add one.
func accessOf(options string) string {
	for option := range strings.SplitSeq(options, ",") {
		if option == "ro" || option == "emergency_ro" || option == "shutdown" {
			return "ro"
		}
	}
	return "rw"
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
		root, deleted := strings.CutSuffix(m.Root, "//deleted")
		table[i] = Entry{
			id:     m.ID,
			parent: m.Parent,
			from:   location{m.Major, m.Minor, root},
			point:  m.Mountpoint,
			fsType: m.FSType,

			deleted:        deleted,
			turnedReadOnly: m.VFSOptions == "ro" && strings.HasPrefix(m.Options, "rw"),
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
