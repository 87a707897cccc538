package symptom

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/text"
)

// Sighting is every line of a log that shows one symptom.
type Sighting struct {
	*Symptom
	// Lines counts them, and FirstLine is the number of the first, from 1.
	Lines, FirstLine int
	// AllocIDs are the first maxAllocs allocations that those lines name.
	AllocIDs []string
}

const (
	// maxLine is how much of a line is looked at. The rest of it is skipped.
	maxLine   = 1 << 20
	maxAllocs = 100
	// maxDepth allows a compressed file in a compressed archive.
	maxDepth = 2
)

// allocField is the allocation's ID as the agent logs it, in plain text or in JSON.
var allocField = regexp.MustCompile(`alloc_id[\\"]*\s*[=:]\s*[\\"]*([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`)

// noEntry is a blank line, or one that journalctl prints about itself.
var noEntry = regexp.MustCompile(`^[\s\x00]*($|-- .* --\s*$|No journal files were |Hint: You are currently not seeing |Users in (groups|the) '.* can see all messages|Pass -q to turn off|turn off this notice)`)

// ReadLog finds the symptoms in a log of any length, in the order in which they first appear. The log is the agent's,
// in plain text or JSON, or any output of journalctl. Input that is no log is an error, so that it does not pass for a clean one.
func ReadLog(r io.Reader) ([]Sighting, error) {
	var log logReader
	switch err := log.read(r, 0); {
	case err != nil:
		return nil, err
	case len(log.seen) > 0:
		return log.seen, nil
	case log.binaryLines > log.textLines:
		return nil, errors.New("it is not text, or is UTF-16 with no byte-order mark")
	case log.textLines == 0:
		return nil, errors.New("it is empty; journalctl finds no entries if the unit has another name or, without sudo, if you may not read them")
	}
	return nil, nil
}

// logReader keeps what the lines so far have shown.
type logReader struct {
	seen                          []Sighting
	lines, textLines, binaryLines int
}

// read unpacks a compressed file wherever a line could start, as `cat nomad.log*` joins rotated logs.
func (l *logReader) read(r io.Reader, depth int) error {
	input := bufio.NewReaderSize(text.Reader(r), maxLine)
	for {
		head, err := input.Peek(text.PackingBytes)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		} else if len(head) == 0 {
			return nil
		}
		if packing := text.PackingOf(head); packing != nil {
			err = l.unpack(packing, input, depth)
		} else {
			err = l.readLine(input)
		}
		if err != nil {
			return err
		}
	}
}

func (l *logReader) unpack(packing *text.Packing, input *bufio.Reader, depth int) (err error) {
	switch {
	case depth < maxDepth && packing == text.Gzip:
		var member *gzip.Reader
		if member, err = gzip.NewReader(input); err == nil {
			member.Multistream(false) // What follows may be plain text.
			err = l.read(member, depth+1)
		}
	case depth < maxDepth && packing == text.Bzip2:
		err = l.read(bzip2.NewReader(input), depth+1)
	case l.lines == 0:
		return packing.Refusal("it", "explain")
	default:
		return packing.Refusal(fmt.Sprint("what follows line ", l.lines), "explain")
	}
	if err != nil {
		return fmt.Errorf("it is %s, and cannot be unpacked past line %d: %w", packing.Name, l.lines, err)
	}
	return nil
}

func (l *logReader) readLine(input *bufio.Reader) error {
	line, more, err := input.ReadLine()
	l.lines++
	// A log that was copied from a web page or a chat has no-break spaces.
	l.seen = note(l.seen, l.lines, strings.ReplaceAll(messageOf(line), "\u00a0", " "))
	switch {
	// A log that was truncated in place, or cut off by a power loss, has a run of zeros at one end of a line.
	case bytes.ContainsFunc(bytes.Trim(line, "\x00"), func(r rune) bool { return r < '\a' }):
		l.binaryLines++
	case !noEntry.Match(line):
		l.textLines++
	}
	for more && err == nil {
		_, more, err = input.ReadLine()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func note(seen []Sighting, number int, line string) []Sighting {
	s := Match(line)
	if s == nil {
		return seen
	}
	i := slices.IndexFunc(seen, func(old Sighting) bool { return old.Symptom == s })
	if i < 0 {
		i, seen = len(seen), append(seen, Sighting{Symptom: s, FirstLine: number})
	}
	this := &seen[i]
	this.Lines++
	if id := allocField.FindStringSubmatch(line); id != nil && len(this.AllocIDs) < maxAllocs && !slices.Contains(this.AllocIDs, id[1]) {
		this.AllocIDs = append(this.AllocIDs, id[1])
	}
	return seen
}

// messageOf returns a line as it is, unless `journalctl -o json` has turned
// its message into a list of bytes, as it does for one with a control character.
func messageOf(line []byte) string {
	var entry struct {
		Message []byte `json:"MESSAGE"`
	}
	if bytes.Contains(line, []byte(`"MESSAGE":[`)) && json.Unmarshal(line, &entry) == nil {
		return string(entry.Message)
	}
	return string(line)
}
