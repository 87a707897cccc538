package text

import (
	"bytes"
	"fmt"
)

// Packing is a kind of file that holds text in another form.
type Packing struct {
	// Name says what such a file is, and Unpack is the command that prints its text.
	Name, Unpack string
	magic        string
}

// The packings that the standard library can read.
var (
	Gzip  = &Packing{"compressed with gzip", "zcat FILE", "\x1f\x8b\x08"}
	Bzip2 = &Packing{"compressed with bzip2", "bzcat FILE", "BZh"}
)

var packings = []*Packing{
	Gzip, Bzip2,
	{"compressed with xz", "xzcat FILE", "\xfd7zXZ\x00"},
	{"compressed with zstd", "zstdcat FILE", "\x28\xb5\x2f\xfd"},
	{"compressed with lz4", "lz4cat FILE", "\x04\x22\x4d\x18"},
	{"a zip archive", "unzip -p FILE", "PK\x03\x04"},
	{"a 7z archive", "7z x -so FILE", "7z\xbc\xaf\x27\x1c"},
	{"a binary journal file", "journalctl --file FILE", "LPKSHHRH"},
}

// PackingBytes is how much of a file PackingOf needs.
const PackingBytes = 10

// PackingOf goes by the first bytes of a file. It returns nil for text, and for what it does not know.
func PackingOf(head []byte) *Packing {
	for _, p := range packings {
		// Text can start with bzip2's three letters, so the magic number of its first block counts too.
		if bytes.HasPrefix(head, []byte(p.magic)) && (p != Bzip2 || bytes.HasPrefix(head[min(4, len(head)):], []byte("1AY&SY"))) {
			return p
		}
	}
	return nil
}

// Refusal says that what is named is packed, and how to pass its text to a command of statedoctor.
func (p *Packing) Refusal(what, command string) error {
	return fmt.Errorf("%s is %s; use `%s | statedoctor %s -`", what, p.Name, p.Unpack, command)
}
