package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode"

	"github.com/statedoctor/statedoctor/internal/text"
)

// MaxReportBytes bounds one file of reports. 10,000 findings take about 7 MiB.
const MaxReportBytes = 256 << 20

// NodeReport is the output of scan or of forecast. That of scan has no forecast in it.
type NodeReport = ForecastDocument

// ErrEmpty is a file with no report in it, as a node that did not answer leaves behind.
var ErrEmpty = errors.New("is empty")

// ScanFile is what a file of reports holds.
type ScanFile struct {
	Scans []*NodeReport
	// SkippedLines counts the lines of other text, such as a login banner.
	SkippedLines int
}

var (
	nothing = regexp.MustCompile(`\A\s*(\[\s*\])?\z`)
	// jsonStart is where an object or a list of objects begins, even one that is cut short at once.
	jsonStart = regexp.MustCompile(`(\[\s*)?\{\s*("\w|"?\z)`)
	// schemaKey gives away a report that is no longer JSON.
	schemaKey = regexp.MustCompile(`"schema\\*":`)
	// ansibleHeading is what Ansible prints above each host's output. Findings make a scan FAILED.
	ansibleHeading = regexp.MustCompile(`([\w.:-]+) \| (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)\b`)
)

// ReadScans reads the reports in a named file: one, several in a row, or an array of them, with any
// text around them. With an error, it also returns those that it could read.
func ReadScans(file string, raw []byte) (ScanFile, error) {
	if packing := text.PackingOf(raw); packing != nil {
		return ScanFile{}, packing.Refusal(file, "report")
	}
	r := scanReader{raw: bytes.TrimRightFunc(text.FromFile(raw), unicode.IsSpace)}
	if err := r.read(); err != nil {
		return r.ScanFile, fmt.Errorf("%s %w", file, err)
	}
	return r.ScanFile, nil
}

// scanReader goes through one file. Its errors read on from the file's name, and repeat none of its text but host names.
type scanReader struct {
	ScanFile
	raw []byte
	// unanswered are the hosts that Ansible has named, and whose report has not come.
	unanswered []string
	// otherJSONLine is where the first object that is not a report starts.
	otherJSONLine int
	// nested says that raw is a string from another file.
	nested bool
}

const notAScan = "is not the output of scan --format json"

func (r *scanReader) read() (err error) {
	if nothing.Match(r.raw) {
		return ErrEmpty
	}
	for at := 0; at < len(r.raw); {
		start := len(r.raw)
		if found := jsonStart.FindIndex(r.raw[at:]); found != nil {
			start = at + found[0]
		}
		if rest := bytes.TrimSpace(r.raw[at:start]); len(rest) > 0 && at > 0 && (rest[0] == '}' || rest[0] == ']') {
			return errors.New("is damaged, or has more than reports in it: a bracket closes nothing")
		}
		if found := schemaKey.FindIndex(r.raw[at:start]); found != nil {
			return fmt.Errorf("has a report on line %d that is escaped or has other text in it, such as a prefix on each line", r.lineOf(at+found[0]))
		}
		r.skip(r.raw[at:start])
		if at = start; at < len(r.raw) {
			if at, err = r.decode(start); err != nil {
				return err
			}
		}
	}
	switch {
	case len(r.unanswered) > 0:
		return fmt.Errorf("has no report from %s; what Ansible printed there may say why", text.Some(r.unanswered, foldAfter))
	case r.otherJSONLine > 0:
		return fmt.Errorf("%s: line %d starts some other JSON", notAScan, r.otherJSONLine)
	case len(r.Scans) == 0:
		return fmt.Errorf("%s: it has %s of text and no JSON, as when the flag is left out or the command never ran", notAScan, text.Count(r.SkippedLines, "line"))
	}
	return nil
}

func (r *scanReader) skip(other []byte) {
	for line := range bytes.Lines(other) {
		if len(bytes.TrimSpace(line)) > 0 {
			r.SkippedLines++
		}
		if heading := ansibleHeading.FindSubmatch(line); heading != nil {
			r.unanswered = append(r.unanswered, clip(string(heading[1]), 64))
		}
	}
}

// decode reads the object or the array at start, and returns where it ends.
func (r *scanReader) decode(start int) (end int, err error) {
	decoder := json.NewDecoder(bytes.NewReader(r.raw[start:]))
	if r.raw[start] != '[' {
		err = r.decodeObject(decoder, start)
		return start + int(decoder.InputOffset()), err
	}
	_, _ = decoder.Token() // It is the bracket.
	for decoder.More() {
		if err := r.decodeObject(decoder, start); err != nil {
			return 0, err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return 0, fmt.Errorf("is cut short: the list that starts on line %d has no end", r.lineOf(start))
	}
	return start + int(decoder.InputOffset()), nil
}

func (r *scanReader) decodeObject(decoder *json.Decoder, start int) error {
	var object struct {
		NodeReport
		// Stdout has the report if this is Ansible's record of a command.
		Stdout string `json:"stdout"`
	}
	err := decoder.Decode(&object)
	field, wrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case object.Schema > Schema:
		return fmt.Errorf("has schema %d, which needs a newer statedoctor", object.Schema)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("%s: the JSON that starts on line %d is cut short", notAScan, r.lineOf(start))
	case err != nil && !wrongType:
		return fmt.Errorf("%s: the JSON that starts on line %d is damaged, or has other text in it, such as a prefix on each line", notAScan, r.lineOf(start))
	case err == nil && object.isScan():
		r.add(&object.NodeReport)
		return nil
	case object.isScan():
		return fmt.Errorf("has a report on line %d whose %s is not as statedoctor wrote it", r.lineOf(start), field.Field)
	case object.Stdout != "" && !r.nested:
		if inner := (scanReader{raw: []byte(object.Stdout), nested: true}); inner.read() == nil {
			r.add(inner.Scans...)
			return nil
		}
	}
	if r.otherJSONLine == 0 {
		r.otherJSONLine = r.lineOf(start)
	}
	return nil
}

// add takes reports as the answer of the host that was named last.
func (r *scanReader) add(scans ...*NodeReport) {
	r.Scans, r.unanswered = append(r.Scans, scans...), r.unanswered[:max(0, len(r.unanswered)-1)]
}

func (r *scanReader) lineOf(offset int) int { return 1 + bytes.Count(r.raw[:offset], []byte("\n")) }

// isScan tells a report from other JSON. Only a report has "unchecked": the
// output of show has findings too, but those of one allocation.
func (d *Document) isScan() bool { return d.Schema > 0 && d.Findings != nil && d.Unchecked != nil }
