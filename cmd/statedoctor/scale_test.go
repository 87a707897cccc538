package main

import (
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/report"
)

// grownBench is a node with copies of a finished allocation, which its server does not have.
func grownBench(t testing.TB, copies int) *bench {
	b := newBench(t, "1.11.3")
	ids, err := damage.Grow(b.stateDB(), b.Allocs["batch"], len(b.Allocs)+copies)
	must(t, err)
	for _, id := range ids {
		must(t, os.MkdirAll(b.path("var/lib/nomad/alloc", id, "alloc"), 0o755))
	}
	return b
}

// commitsAndAllocs reads state.db with bbolt.
func (b *bench) commitsAndAllocs() (commits, allocs int) {
	db, err := bolt.Open(b.stateDB(), 0o600, &bolt.Options{ReadOnly: true})
	must(b.t, err)
	defer db.Close()
	must(b.t, db.View(func(tx *bolt.Tx) error {
		commits = tx.ID()
		return tx.Bucket([]byte("allocations")).ForEachBucket(func([]byte) error { allocs++; return nil })
	}))
	return commits, allocs
}

// pruneOrphans demands one transaction, one question about each orphan, and few at a time.
func (b *bench) pruneOrphans(orphans int) (mostInFlight int) {
	const tolerated = 16
	var mu sync.Mutex
	var inFlight, asked int
	count := func(change, question int) {
		mu.Lock()
		defer mu.Unlock()
		inFlight, asked = inFlight+change, asked+question
		mostInFlight = max(mostInFlight, inFlight)
	}
	b.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasPrefix(r.URL.Path, "/v1/allocation/") {
			count(1, 1)
			defer count(-1, 0)
			// Let any other request that has been sent arrive.
			for range 100 {
				runtime.Gosched()
			}
		}
		return false
	})
	before, _ := b.commitsAndAllocs()
	if d := b.run("repair", "--yes", "--only=alloc.orphaned", "--timeout=10m", "--format=json").document(); d.Error != "" {
		b.t.Fatal(d.Error)
	}
	if after, left := b.commitsAndAllocs(); after != before+1 || left != len(b.Allocs) {
		b.t.Fatalf("%d transactions left %d allocations, want one to leave %d", after-before, left, len(b.Allocs))
	}
	if asked < orphans || asked > 2*orphans+len(b.Allocs) || mostInFlight > tolerated {
		b.t.Fatalf("%d requests about %d orphans, up to %d at once", asked, orphans, mostInFlight)
	}
	return mostInFlight
}

func TestPruningIsOneTransactionWithFewRequestsInFlight(t *testing.T) {
	const orphans = 200
	grownBench(t, orphans).pruneOrphans(orphans)
}

func BenchmarkPrune10000Orphans(b *testing.B) {
	const orphans = 10_000
	for b.Loop() {
		b.StopTimer()
		node := grownBench(b, orphans)
		b.StartTimer()
		b.ReportMetric(float64(node.pruneOrphans(orphans)), "requests-in-flight")
	}
}

// BenchmarkScan10000Offline is for profiles; `make bench` has the whole process.
func BenchmarkScan10000Offline(b *testing.B) {
	node := grownBench(b, 10_000)
	b.ReportAllocs()
	for b.Loop() {
		if o := node.run("scan", "--offline"); o.code == report.ExitCannotRun {
			b.Fatal(o.stderr)
		}
	}
}
