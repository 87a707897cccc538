package boltstate

import (
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/damage"
)

// A testNode is a private copy of a captured node's state.db.
type testNode struct {
	*fixtures.Node
	*damage.DB
	t    testing.TB
	path string
}

const newestRelease = "1.11.3"

// TestMain fixes the properties' seed, unless -rapid.seed or RAPID_SEED gives another. 0 is random.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func captured(t testing.TB, name string) *testNode {
	t.Helper()
	node, err := fixtures.Open(name)
	must(t, err)
	root := t.TempDir()
	must(t, node.Unpack(root))
	path := filepath.Join(t.TempDir(), "state.db")
	must(t, os.Rename(filepath.Join(root, "var/lib/nomad/client/state.db"), path))
	return &testNode{node, damage.Open(t, path), t, path}
}

func eachCaptured(t *testing.T, test func(*testing.T, *testNode)) {
	for _, name := range fixtures.Names() {
		t.Run(name, func(t *testing.T) { test(t, captured(t, name)) })
	}
}

// A failer is a testing.TB or a rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T any](t failer, what string, got, want T, opts ...cmp.Option) {
	t.Helper()
	// What these keep to themselves may be secret, and is in no JSON form.
	opts = append(opts, cmpopts.IgnoreUnexported(State{}, Alloc{}, CheckResult{}))
	if diff := cmp.Diff(want, got, opts...); diff != "" {
		t.Fatalf("%s (-want +got):\n%.3000s", what, diff)
	}
}

func with(t failer, path string, mode Mode, fn func(*File) error) error {
	t.Helper()
	f, err := Open(path, mode)
	must(t, err)
	defer f.Close()
	return fn(f)
}

func readFile(t failer, path string) (state *State) {
	t.Helper()
	must(t, with(t, path, Shared, func(f *File) (err error) {
		state, err = f.Read(ReadOptions{})
		return err
	}))
	return state
}

func (n *testNode) read() *State { n.t.Helper(); return readFile(n.t, n.path) }

func (n *testNode) alloc(role string) *Alloc { n.t.Helper(); return n.read().Alloc(n.Allocs[role]) }

func (n *testNode) tryApply(edits ...Edit) error {
	return with(n.t, n.path, Exclusive, func(f *File) error { return f.Apply(edits) })
}

func (n *testNode) apply(edits ...Edit) {
	n.t.Helper()
	must(n.t, n.tryApply(edits...))
	n.Check()
}

func (n *testNode) bytes() []byte {
	data, err := os.ReadFile(n.path)
	must(n.t, err)
	return data
}

// at returns a path in the bucket of the allocation with that role.
func (n *testNode) at(role string, below ...string) Path {
	return append(AllocPath(n.Allocs[role]), below...)
}

func (n *testNode) value(path Path) []byte { return []byte(n.Records()[path.String()]) }

// patch commits a record with one field changed.
func (n *testNode) patch(path Path, value any, keys ...string) {
	n.Put(msgpack.Set(n.value(path), msgpack.Encode(value), keys...), path...)
}

func (n *testNode) serverCopy(allocID string) []byte {
	reply := httptest.NewRecorder()
	n.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/v1/allocation/"+allocID, nil))
	body, err := io.ReadAll(reply.Body)
	must(n.t, err)
	return body
}

// rebuilt rebuilds the file beside itself and has bbolt check the result.
func (n *testNode) rebuilt(keep ...string) *testNode {
	n.t.Helper()
	dest := n.path + ".rebuilt"
	must(n.t, with(n.t, n.path, Shared, func(f *File) error { return f.Rebuild(dest, keep) }))
	db := damage.Open(n.t, dest)
	db.Check()
	return &testNode{n.Node, db, n.t, dest}
}

func allocIDs(s *State) (ids []string) {
	for _, a := range s.Allocs {
		ids = append(ids, a.ID)
	}
	return ids
}

func hasDamage(s *State, kind DamageKind) bool {
	return slices.ContainsFunc(s.Damage, func(d Damage) bool { return d.Kind == kind })
}

func namesIn(t testing.TB, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
