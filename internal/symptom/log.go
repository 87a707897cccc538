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

// Mention is every line of a log that shows no symptom, may be an error, and names one allocation of this node.
type Mention struct {
	AllocID          string
	Lines, FirstLine int
}

// Log is what a log shows, each in the order in which it first appears.
type Log struct {
	Sightings []Sighting
	// Mentions has the first maxAllocs allocations.
	Mentions []Mention
}

const (
	// maxForIDs is how much of an unknown line is searched for an allocation.
	maxForIDs = 8 << 10
	// maxStack is how many lines after a panic its first goroutine's stack may take.
	maxStack = 60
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

// A line's level, as the agent writes it in plain text or in JSON.
var (
	textLevel = regexp.MustCompile(`\[(ERROR|WARN|INFO|DEBUG|TRACE) ?\]`)
	jsonLevel = regexp.MustCompile(`@level[\\"]*:[\\"]*(\w+)`)
)

// lowLevel is the level of a line that is below a warning, or else "". The first level counts, as a message may quote another.
func lowLevel(line string) string {
	found := jsonLevel.FindStringSubmatch(line)
	if found == nil {
		found = textLevel.FindStringSubmatch(line)
	}
	if found != nil {
		if level := strings.ToLower(found[1]); level == "info" || level == "debug" || level == "trace" {
			return level
		}
	}
	return ""
}

// anyID is an ID, or its short form.
var anyID = regexp.MustCompile(`(?:^|[^0-9A-Za-z])([0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?)`)

// ReadLog finds the symptoms in a log of any length. The log is the agent's, in plain text or JSON, or any output
// of journalctl. Input that is no log is an error, so that it does not pass for a clean one.
// ownAlloc gives the whole ID of this node's allocation with an ID or a short ID, or "".
func ReadLog(r io.Reader, ownAlloc func(id string) string) (Log, error) {
	log := logReader{ownAlloc: ownAlloc}
	switch err := log.read(r, 0); {
	case err != nil:
		return Log{}, err
	case len(log.Sightings) > 0:
	case log.binaryLines > log.textLines:
		return Log{}, errors.New("it is not text, or is UTF-16 with no byte-order mark")
	case log.textLines == 0:
		return Log{}, errors.New("it is empty; journalctl finds no entries if the unit has another name or, without sudo, if you may not read them")
	case log.textLines == 1 && log.lastRoutine.line != "":
		// Whoever gives one line asks about that line.
		log.lines = log.lastRoutine.number
		log.note(log.lastRoutine.line, true)
	}
	return log.Log, nil
}

// logReader keeps what the lines so far have shown.
type logReader struct {
	Log
	ownAlloc                      func(string) string
	lines, textLines, binaryLines int
	// crashedAt is the line of the last panic, and stackRead says that a function of its stack has said more.
	crashedAt int
	stackRead bool
	// inDump says that the stacks since the last panic are those that someone asked for, and show no crash.
	inDump      bool
	lastRoutine struct {
		line   string
		number int
	}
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
	l.note(strings.ReplaceAll(messageOf(line), "\u00a0", " "), false)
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

// note records one line. Unless it is askedAbout, it skips what a healthy agent logs too: a debug or trace line
// that is not in the primary table, and an info line that shows no symptom.
func (l *logReader) note(line string, askedAbout bool) {
	level := ""
	if !askedAbout {
		level = lowLevel(line)
	}
	var s *Symptom
	if level == "" || level == "info" || newMessage(line).first(primary) != nil {
		s = Match(line)
	}
	inLastStack := l.crashedAt > 0 && l.lines <= l.crashedAt+maxStack
	switch {
	case strings.Contains(line, "SIGQUIT: quit"):
		l.inDump = true
		return
	case s != nil && s.inStack && l.inDump:
		return
	case s == nil && level != "" && !strings.Contains(line, "failed=true"):
		l.lastRoutine.line, l.lastRoutine.number = line, l.lines
		return
	case s == nil:
		l.mention(line)
		return
	case s.crash:
		l.crashedAt, l.stackRead, l.inDump = l.lines, false, false
	case s.inStack && inLastStack && l.stackRead:
		// The innermost function has said what there is to say.
		return
	case s.inStack && inLastStack:
		l.stackRead = true
		l.forgetLastCrash()
	}
	i := slices.IndexFunc(l.Sightings, func(old Sighting) bool { return old.Symptom == s })
	if i < 0 {
		i, l.Sightings = len(l.Sightings), append(l.Sightings, Sighting{Symptom: s, FirstLine: l.lines})
	}
	this := &l.Sightings[i]
	this.Lines++
	if id := allocField.FindStringSubmatch(line); id != nil && len(this.AllocIDs) < maxAllocs && !slices.Contains(this.AllocIDs, id[1]) {
		this.AllocIDs = append(this.AllocIDs, id[1])
	}
}

func (l *logReader) forgetLastCrash() {
	i := slices.IndexFunc(l.Sightings, func(s Sighting) bool { return s.crash })
	if l.Sightings[i].Lines--; l.Sightings[i].Lines == 0 {
		l.Sightings = slices.Delete(l.Sightings, i, i+1)
	}
}

// mention notes the first allocation of this node that a line names.
func (l *logReader) mention(line string) {
	for _, found := range anyID.FindAllStringSubmatch(line[:min(len(line), maxForIDs)], maxAllocs) {
		id := l.ownAlloc(found[1])
		if id == "" {
			continue
		}
		if i := slices.IndexFunc(l.Mentions, func(m Mention) bool { return m.AllocID == id }); i >= 0 {
			l.Mentions[i].Lines++
		} else if len(l.Mentions) < maxAllocs {
			l.Mentions = append(l.Mentions, Mention{AllocID: id, Lines: 1, FirstLine: l.lines})
		}
		return
	}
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
