package fsutil

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// endless repeats its text for ever, and counts what is taken of it.
type endless struct {
	text  string
	taken int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.text[(e.taken+i)%len(e.text)]
	}
	e.taken += len(p)
	return len(p), nil
}

func TestMeasureJSONStopsEarlyAtWhatWouldFillMemory(t *testing.T) {
	for _, c := range []struct{ start, then, says string }{
		{`{"a":{"b":"`, `x\",`, "for one value"},
		{`{"a":[1`, "1", "for one value"},
		{`{"a":"`, "x", "top-level"},
		{`{`, `"key":1,`, "top-level"},
		{`{"a":[`, "{},", "number of values"},
		{`{"a":[`, "{},                              ", "number of values"},
		{`{"a":[`, "0,", "number of values"},
		{`{"a":[`, `"abcd",`, "for one list"},
		{`{"a":`, "[", "max depth"},
		{`{}`, "{}", "more follows"},
		{"", "\x00", "invalid character"},
	} {
		rest := &endless{text: c.then}
		_, err := MeasureJSON(io.MultiReader(strings.NewReader(c.start), rest), 512<<20, nil)
		if err == nil || !strings.Contains(err.Error(), c.says) || rest.taken > 16<<20 {
			t.Errorf("%s%s...: %v after %d bytes", c.start, c.then, err, rest.taken)
		}
	}
}

// sources gives the content as a stream and as a file.
func sources(t *testing.T, content []byte) map[string]io.Reader {
	path := filepath.Join(t.TempDir(), "file")
	err := os.WriteFile(path, content, 0o600)
	file, failed := os.Open(path)
	if err := errors.Join(err, failed); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return map[string]io.Reader{"stream": bytes.NewReader(content), "file": file}
}

func TestMeasureJSONTakesAllUpToItsLimit(t *testing.T) {
	content := []byte(`{"list": [{"a": "]}\\"}, "\""], "format": "f\"{", "object": {"b": [1]}, "version": 1}` + "\n")
	for name, r := range sources(t, content) {
		document, err := MeasureJSON(r, int64(len(content)), nil)
		if err != nil {
			t.Fatal(name, err)
		}
		data, err := document.Load()
		if want := `{"list":[],"format":"f\"{","object":{},"version":1}`; string(document.Outline) != want || err != nil || !bytes.Equal(data, content) {
			t.Errorf("%s: the outline is %s, and the content %s (%v)", name, document.Outline, data, err)
		}
	}
	for name, r := range sources(t, content) {
		if _, err := MeasureJSON(r, int64(len(content))-1, nil); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: one byte too many gave %v", name, err)
		}
	}
}

func TestReadAllTakesAllUpToItsLimit(t *testing.T) {
	for _, size := range []int{1, readAtOnce, readAtOnce + 2} {
		content := make([]byte, size)
		_, _ = (&endless{text: "0123456"}).Read(content)
		for name, r := range sources(t, content) {
			if data, err := ReadAll(r, name, int64(size)); err != nil || !bytes.Equal(data, content) {
				t.Errorf("%s of %d bytes: got %d (%v)", name, size, len(data), err)
			}
		}
		for name, r := range sources(t, content) {
			if _, err := ReadAll(r, name, int64(size)-1); !errors.Is(err, ErrTooLarge) {
				t.Errorf("%s of %d bytes, with one too many: %v", name, size, err)
			}
		}
	}
}
