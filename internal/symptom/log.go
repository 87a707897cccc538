package symptom

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"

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
)

// allocField is the allocation's ID as the agent logs it, in plain text or in JSON.
var allocField = regexp.MustCompile(`alloc_id[\\"]*\s*[=:]\s*[\\"]*([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`)

// ReadLog finds the symptoms in a log of any length, in the order in which they first
// appear. The log is the agent's, in plain text or JSON, or any output of journalctl.
func ReadLog(r io.Reader) ([]Sighting, error) {
	var seen []Sighting
	lines := bufio.NewReaderSize(text.Reader(r), maxLine)
	for number := 1; ; number++ {
		line, more, err := lines.ReadLine()
		seen = note(seen, number, messageOf(line))
		for more && err == nil {
			_, more, err = lines.ReadLine()
		}
		if errors.Is(err, io.EOF) {
			return seen, nil
		} else if err != nil {
			return nil, err
		}
	}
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
