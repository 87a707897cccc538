package symptom_test

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/symptom"
)

func quoted(s string) string {
	encoded, _ := json.Marshal(s)
	return string(encoded)
}

// forms are the ways in which a line reaches an operator.
var forms = map[string]func(string) string{
	"plain":                 func(line string) string { return line + "\n" },
	"with no last newline":  func(line string) string { return line },
	"journalctl":            func(line string) string { return "Dec 25 03:12:07 node1 nomad[812]:     " + line + "\n" },
	"journalctl -o json":    func(line string) string { return `{"_PID":"812","MESSAGE":` + quoted(line) + "}\n" },
	"journalctl, indented":  func(line string) string { return "{\n\t\"MESSAGE\" : " + quoted(line) + ",\n}\n" },
	"saved on Windows":      func(line string) string { return "\ufeff" + line + "\r\n" },
	"after a very long one": func(line string) string { return strings.Repeat("x", 1<<20+7) + "\n" + line },
	"journalctl, as bytes": func(line string) string {
		var numbers []int
		for _, b := range []byte("\x1b[31m" + line) {
			numbers = append(numbers, int(b))
		}
		encoded, _ := json.Marshal(numbers)
		return `{"MESSAGE":` + string(encoded) + "}\n"
	},
	"UTF-16": func(line string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n")
		return encoded
	},
}

func TestLinesOfRealAgents(t *testing.T) {
	corpus, err := os.ReadFile("testdata/lines.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range strings.Split(strings.TrimSpace(string(corpus)), "\n")[1:] {
		want, line, _ := strings.Cut(entry, " ")
		for name, form := range forms {
			seen, err := sightingsIn(strings.NewReader(form(line)))
			got := "-"
			if len(seen) > 0 {
				got = strings.Join(seen[0].Checks[:min(1, len(seen[0].Checks))], "")
			}
			if err != nil || got != want {
				t.Errorf("%s: got %q (%v), want %q for %s", name, got, err, want, line)
			}
			if len(seen) > 0 && strings.Contains(line, "alloc_id=") && (len(seen[0].AllocIDs) != 1 || !strings.Contains(line, "alloc_id="+seen[0].AllocIDs[0])) {
				t.Errorf("%s: allocations %q for %s", name, seen[0].AllocIDs, line)
			}
		}
	}
}

func TestALogIsSummedUp(t *testing.T) {
	const a, b = "0f745a79-1a78-e40f-12b5-9de561cd3dd7", "1179ff84-1a78-e40f-12b5-9de561cd3dd7"
	failure := func(id string) string {
		return `{"@level":"error","@message":"prerun failed","alloc_id":"` + id + `","error":"pre-run hook \"group_services\" failed: no servers"}` + "\n"
	}
	seen, err := sightingsIn(strings.NewReader("starting\n" + failure(a) + "missed heartbeat\n" + failure(b) + failure(a)))
	if err != nil || len(seen) != 2 {
		t.Fatalf("%+v, %v", seen, err)
	}
	if s := seen[0]; s.Lines != 3 || s.FirstLine != 2 || !slices.Equal(s.AllocIDs, []string{a, b}) || !slices.Contains(s.Checks, "start.slow-discovery") {
		t.Errorf("%+v", s)
	}
	if _, err := sightingsIn(iotest.ErrReader(os.ErrClosed)); err == nil {
		t.Error("a log that cannot be read is taken for a clean one")
	}
}

func TestSymptomsNameChecksThatExist(t *testing.T) {
	for _, s := range symptom.All() {
		for _, id := range s.Checks {
			if !slices.ContainsFunc(checks.All(), func(c checks.Check) bool { return c.ID == id }) {
				t.Errorf("%q names %s", s.Meaning, id)
			}
		}
	}
}

func TestEndingRepeatsNoMessage(t *testing.T) {
	event := func(kind, message string, more boltstate.Event) symptom.Event {
		more.Type = kind
		return symptom.Event{Event: more, Message: message + " hunter2"}
	}
	plain := boltstate.Event{}
	started, fatal := event("Started", "", plain), boltstate.Event{FailsTask: true}
	for _, c := range []struct {
		events []symptom.Event
		ending node.Ending
		cause  string
	}{
		{[]symptom.Event{started}, "", ""},
		{[]symptom.Event{event("Driver Failure", "failed to pull", plain), started}, "", ""},
		{[]symptom.Event{started, event("Terminated", "", boltstate.Event{ExitCode: 3})}, node.EndingExit, "exit code 3"},
		{[]symptom.Event{started, event("Terminated", "OOM Killed", boltstate.Event{ExitCode: 137})}, node.EndingExit, "the task ran out of memory (exit code 137)"},
		{[]symptom.Event{event("Driver Failure", "something new", plain)}, node.EndingSetup, "driver failure"},
		{[]symptom.Event{event("Driver Failure", "Failed to pull `web:1`", plain)}, node.EndingSetup, "the task's image could not be pulled"},
		{[]symptom.Event{event("Setup Failure", `pre-run hook "network" failed: duplicate allocation is not allowed`, plain)},
			node.EndingAddressReserved, "the allocation's old address was still reserved"},
		{[]symptom.Event{started, event("Killing", "Template failed: nomad.var.get", fatal), event("Terminated", "", boltstate.Event{Signal: 2})},
			node.EndingExit, "the task's template could not be rendered"},
		{[]symptom.Event{event("Killing", "Vault: failed to derive vault token: Vault is sealed", fatal)}, node.EndingVault, "Vault was sealed"},
	} {
		if ending, cause := symptom.Ending(c.events); ending != c.ending || cause != c.cause {
			t.Errorf("%+v: got %q, %q", c.events, ending, cause)
		}
	}
}

func sightingsIn(r io.Reader) ([]symptom.Sighting, error) {
	log, err := symptom.ReadLog(r, func(string) string { return "" })
	return log.Sightings, err
}
