package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/report"
)

// The addresses at which a captured node's config leads to its server.
const (
	serverHTTP = "127.0.0.2:4646"
	serverRPC  = "127.0.0.2:4647"
)

func TestMain(m *testing.M) {
	forgetClusterVariables()
	// The runtime sets up for signals at their first use, which must not be in a test on a fake clock.
	_, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	stop()
	cli.HelpFlag = copiedFlag{cli.HelpFlag.(*cli.BoolFlag)}
	os.Exit(m.Run())
}

// copiedFlag lets commands run side by side. The library writes to its one --help flag each time that it applies it.
type copiedFlag struct{ *cli.BoolFlag }

func (f copiedFlag) Apply(set *flag.FlagSet) error {
	own := *f.BoolFlag
	return own.Apply(set)
}

// onFakeClock runs a test on a clock that moves only when everything waits. Every test that runs a hook needs it:
// on the real clock, a busy machine changes what gets done within the hook's budget. Make the bench inside it.
func onFakeClock(t *testing.T, test func(*testing.T)) {
	t.Helper()
	now := time.Now()
	rpctest.InBubble(t, func(t *testing.T) {
		// The fake clock starts in the year 2000, and files get their times from the real one.
		// With a head start, they are in the past however slow the machine is.
		time.Sleep(time.Until(now) + 10*time.Minute)
		test(t)
	})
}

// runOnFakeClock is t.Run for such a test, which can have no subtests of its own.
func runOnFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { onFakeClock(t, test) })
}

// bench is a captured node in a temporary folder, with its recorded server on a
// network that exists only in memory. Commands run on it in this process, and
// can reach neither this machine's files nor any real socket.
type bench struct {
	*fixtures.Node
	t       testing.TB
	root    string
	network *memnet.Network
	// server replays the recorded replies.
	server http.Handler
	// stdin is what the next commands read.
	stdin string
	// unit is what systemd would say of the agent.
	unit *systemd.Unit
}

func newBench(t testing.TB, name string) *bench {
	t.Helper()
	node, err := fixtures.Open(name)
	must(t, err)
	b := &bench{Node: node, t: t, root: t.TempDir(), server: node.Handler()}
	must(t, node.Unpack(b.root))
	must(t, os.MkdirAll(b.path("run"), 0o755))
	b.network = memnet.Serve(serverHTTP, b.server)
	b.network.Set(serverRPC, http.NotFoundHandler())
	t.Cleanup(b.network.Close)
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// path is where a path of the captured machine is.
func (b *bench) path(parts ...string) string {
	return filepath.Join(append([]string{b.root}, parts...)...)
}

func (b *bench) dataDir() string { return b.path("var/lib/nomad") }
func (b *bench) stateDB() string { return b.path("var/lib/nomad/client/state.db") }

func (b *bench) write(path, content string) {
	b.t.Helper()
	must(b.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(b.t, os.WriteFile(path, []byte(content), 0o644))
}

// outage takes the server off the network.
func (b *bench) outage() {
	b.network.Set(serverHTTP, nil)
	b.network.Set(serverRPC, nil)
}

// intercept puts a handler in front of the server. It returns false to let a request through.
func (b *bench) intercept(handle func(http.ResponseWriter, *http.Request) bool) {
	b.network.Set(serverHTTP, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handle(w, r) {
			b.server.ServeHTTP(w, r)
		}
	}))
}

// output can be written and read by several goroutines, as a file can. A hook's work may outlast its deadline, and still log.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// outcome is how a command ended.
type outcome struct {
	t              testing.TB
	code           int
	stdout, stderr string
}

// run runs a command. With no DIR among the arguments, the node's config decides.
func (b *bench) run(args ...string) outcome { return b.runContext(b.t.Context(), args...) }

func (b *bench) runContext(ctx context.Context, args ...string) outcome {
	var stdout, stderr output
	p := &program{stdin: strings.NewReader(b.stdin), stdout: &stdout, stderr: &stderr, root: b.root, dial: b.network.Dial, unit: b.unit}
	code := p.run(ctx, args)
	return outcome{b.t, code, stdout.String(), stderr.String()}
}

// exits fails the test unless the command ended with this code and said all of these things.
func (o outcome) exits(code int, says ...string) outcome {
	o.t.Helper()
	if o.code != code {
		o.t.Fatalf("exit code %d, want %d\n%s%s", o.code, code, o.stdout, o.stderr)
	}
	unwrapped := strings.Join(strings.Fields(o.stdout+" "+o.stderr), " ")
	for _, phrase := range says {
		if !strings.Contains(unwrapped, phrase) {
			o.t.Fatalf("%q is not in the output:\n%s%s", phrase, o.stdout, o.stderr)
		}
	}
	return o
}

// document decodes standard output, which must be exactly one JSON object.
func (o outcome) document() report.Document {
	o.t.Helper()
	var d report.Document
	if err := json.Unmarshal([]byte(o.stdout), &d); err != nil {
		o.t.Fatalf("%v:\n%s%s", err, o.stdout, o.stderr)
	}
	return d
}

// found lists the checks that fired, sorted, each once.
func found(d report.Document) []string {
	ids := []string{}
	for _, f := range d.Findings {
		ids = append(ids, f.Check)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// finds fails the test unless a scan fires exactly these checks.
func (b *bench) finds(checks ...string) report.Document {
	b.t.Helper()
	d := b.run("scan", "--format", "json").document()
	slices.Sort(checks)
	if got := found(d); !slices.Equal(got, checks) || d.Error != "" {
		b.t.Fatalf("found %v, want %v; error %q", got, checks, d.Error)
	}
	return d
}

// files describes everything under the root but the runs and the record of the start: mode and content by path.
func (b *bench) files() map[string]string {
	b.t.Helper()
	files := map[string]string{}
	must(b.t, filepath.WalkDir(b.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if path == b.runsDir() || path == b.path("run/statedoctor") {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		files[strings.TrimPrefix(path, b.root)] = fmt.Sprintf("%s %x", info.Mode(), sha256.Sum256(content))
		return err
	}))
	return files
}

func (b *bench) runsDir() string { return filepath.Join(b.dataDir(), "statedoctor") }

// runs lists the run directories.
func (b *bench) runs() []string {
	dirs, _ := filepath.Glob(filepath.Join(b.runsDir(), "[0-9]*"))
	return dirs
}

// is fails the test unless the node's files are as they were.
func (b *bench) is(before map[string]string) {
	b.t.Helper()
	if diff := cmp.Diff(before, b.files()); diff != "" {
		b.t.Fatalf("the node has changed (-before +after):\n%s", diff)
	}
}

// onlyRecorded is is, and also that the record of the start is all that statedoctor has stored.
func (b *bench) onlyRecorded(before map[string]string) {
	b.t.Helper()
	b.is(before)
	stored, _ := os.ReadDir(b.runsDir())
	for _, entry := range stored {
		if entry.Name() != "last-start.json" {
			b.t.Fatalf("%s was created", entry.Name())
		}
	}
}

// untouched is is, and also that no run was journalled.
func (b *bench) untouched(before map[string]string) {
	b.t.Helper()
	b.is(before)
	if _, err := os.Stat(b.runsDir()); err == nil {
		b.t.Fatalf("%s was created", b.runsDir())
	}
}
