package boltstate

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

type dumped struct {
	Schema  int
	Entries []struct {
		Path   Path
		Bucket bool
		Error  string
		Value  json.RawMessage
	}
	Damage []Damage
	Lost   []Loss
}

func (n *testNode) dump(showSecrets bool) (text string, parsed dumped) {
	var out bytes.Buffer
	must(n.t, with(n.t, n.path, Shared, func(f *File) error { return f.Dump(&out, DumpOptions{ShowSecrets: showSecrets}) }))
	must(n.t, json.Unmarshal(out.Bytes(), &parsed))
	return out.String(), parsed
}

func TestDumpHasEveryRecordAndNoSecret(t *testing.T) {
	const secret = "PLANTED-SECRET"
	eachCaptured(t, func(t *testing.T, n *testNode) {
		alloc := AllocPath(n.read().Allocs[0].ID).child(keyAlloc)
		n.patch(alloc, msgpack.Object{secret: secret}, "Alloc", "Job", "Meta")
		n.patch(alloc, msgpack.Object{"Token": secret}, "Alloc", "FromTheFuture")
		n.Put(msgpack.Encode(secret), "future", "key")
		n.Put([]byte(secret+"\x1b\u009b"), "future", "text")
		n.Put([]byte(secret+"\xff"), bucketNodeMeta, "meta")

		text, parsed := n.dump(false)
		var paths []string
		for _, e := range parsed.Entries {
			paths = append(paths, e.Path.String()+map[bool]string{true: "/"}[e.Bucket])
			equal(t, "marked as bad", e.Error != "", slices.Equal(e.Path, Path{bucketNodeMeta, "meta"}))
		}
		equal(t, "paths", slices.Sorted(slices.Values(paths)), slices.Sorted(maps.Keys(n.Records())))
		for _, hidden := range []string{secret, "eyJhbGci", "NOMAD_ALLOC_ID", "base64"} {
			if i := strings.Index(text, hidden); i >= 0 {
				t.Errorf("the redacted dump shows %s", text[max(0, i-80):i+len(hidden)])
			}
		}
		for _, shown := range []string{`"ReattachConfig": {`, `"StartedAt": "20`, `"Driver": "raw_exec"`, `"value": "3"`} {
			if !strings.Contains(text, shown) {
				t.Errorf("the redacted dump lacks %s", shown)
			}
		}

		text, _ = n.dump(true)
		for _, shown := range []string{`{"Token": "` + secret, "NOMAD_ALLOC_ID", secret + `\u001b\u009b`, `{"base64": "`} {
			if !strings.Contains(text, shown) {
				t.Errorf("the full dump lacks %s", shown)
			}
		}
	})
}

func TestDumpEscapesWhatATerminalWouldActOn(t *testing.T) {
	const hostile = "t\x1b\x7f\u009b2J\u202e\U000e0041\r\n\t\"\\"
	n := captured(t, newestRelease)
	alloc, lostBucket := n.at("bridge", keyAlloc), n.at("bridge", taskPrefix+hostile)
	n.patch(alloc, hostile, "Alloc", "Name")
	n.patch(alloc, msgpack.Object{hostile: hostile}, "Alloc", "Job", "Meta")
	n.patch(alloc, msgpack.Object{}, "Alloc", "TaskStates", hostile)
	n.patch(alloc, 1, "Alloc", hostile)
	n.Put([]byte(hostile), hostile, hostile)
	n.Put(msgpack.Encode(msgpack.Object{hostile: hostile, "ID": 1}), bucketChecks, hostile)
	n.Put(make([]byte, 5000), lostBucket.child(hostile)...)
	n.Zero(n.BucketRoot(lostBucket...))
	for _, showSecrets := range []bool{false, true} {
		text, parsed := n.dump(showSecrets)
		if i := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }); i >= 0 {
			t.Errorf("the dump has %q raw", text[max(0, i-60):i+3])
		}
		equal(t, "lost", parsed.Lost, []Loss{{Bucket: lostBucket}})
		for _, e := range parsed.Entries {
			if slices.Equal(e.Path, alloc) {
				var record struct{ Alloc struct{ Name string } }
				must(t, json.Unmarshal(e.Value, &record))
				equal(t, "name", record.Alloc.Name, hostile)
			}
		}
	}
}

func TestDumpOfADamagedFile(t *testing.T) {
	n := captured(t, newestRelease)
	_, whole := n.dump(false)
	n.Zero(n.BucketRoot(n.at("bridge", "task-main")...))
	_, damaged := n.dump(false)
	equal(t, "entries", len(damaged.Entries), len(whole.Entries)-2)
	equal(t, "faults", len(damaged.Damage), 1)
}

func TestDumpReportsAFailedWrite(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	err := with(t, captured(t, newestRelease).path, Shared, func(f *File) error { return f.Dump(w, DumpOptions{}) })
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
