package boltstate

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	bolt "go.etcd.io/bbolt"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/damage"
)

var sweepDamage = map[string]func(*testNode, int){
	"zeroed":    func(n *testNode, page int) { n.Zero(page) },
	"scrambled": func(n *testNode, page int) { n.Scramble(page, 1) },
	"cut off":   func(n *testNode, page int) { n.Cut(page) },
	// A bit of the page header or the first element, which a whole bad page hides.
	"bit flipped": func(n *testNode, page int) {
		random := rand.New(rand.NewPCG(2, uint64(page)))
		at := random.IntN(16 + 16)
		n.Write(page, at, []byte{n.bytes()[page*n.PageSize+at] ^ 1<<random.IntN(8)})
	},
}

// A score counts records over many damaged files.
type score struct{ files, records, reachable, exact, older int }

func (s score) String() string {
	share := func(n int) float64 { return 100 * float64(n) / float64(s.records) }
	return fmt.Sprintf("%4d files: %5.1f%% of records reachable, %5.1f%% recovered exactly, %4.1f%% more as another copy",
		s.files, share(s.reachable), share(s.exact), share(s.older))
}

// TestSweep damages each page of each captured node in turn, and of one that
// has been grown until its list of allocations needs a branch. Each file is
// rebuilt with all its salvage and no server, and compared with the original.
// Structural damage must not pass as clean, and no allocation may be invented.
func TestSweep(t *testing.T) {
	if testing.Short() {
		t.Skip("rebuilds 2,000 files")
	}
	var nodes []*testNode
	for _, name := range fixtures.Names() {
		nodes = append(nodes, captured(t, name))
	}
	grown := captured(t, "1.4.9")
	_, err := damage.Grow(grown.path, grown.Allocs["batch"], 84)
	must(t, err)

	total := 0
	for _, kind := range slices.Sorted(maps.Keys(sweepDamage)) {
		var genuine, synthetic score
		for _, n := range nodes {
			sweep(t, n, kind, &genuine)
		}
		sweep(t, grown, kind, &synthetic)
		t.Logf("%-11s captured %s", kind, genuine)
		t.Logf("%-11s grown    %s", kind, synthetic)
		total += genuine.files + synthetic.files
		if genuine.exact <= genuine.reachable {
			t.Errorf("%s: salvage recovered nothing", kind)
		}
	}
	if total < 2000 {
		t.Errorf("only %d damaged files", total)
	}
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func sweep(t *testing.T, n *testNode, kind string, total *score) {
	original, want, ids, roles := n.bytes(), n.Records(), allocIDs(n.read()), pageRoles(t, n.path)
	// The free pages of a captured node may hold allocations that it had deleted.
	everHad := func(id string) bool { return slices.Contains(ids, id) || strings.Contains(string(original), id) }
	for page := range roles {
		where := fmt.Sprintf("%s with page %d (%s) %s", n.Release, page, roles[page], kind)
		sweepDamage[kind](n, page)
		reachable, _ := ourRecords(t, n.bytes())

		// All that is allocated, freed or not, bounds the peak from above.
		before := allocatedBytes()
		state := n.read()
		rebuilt := n.rebuilt(allocIDs(state)...)
		if used := allocatedBytes() - before; used > 256<<20 {
			t.Fatalf("%s: allocated %d MiB", where, used>>20)
		}
		got := rebuilt.Records()

		structural := kind == "cut off" || roles[page] != "free" && roles[page] != "overflow"
		switch {
		case structural && len(state.Damage) == 0:
			// A flipped bit may land where nothing is stored.
			if n.Check(); kind != "bit flipped" || !maps.Equal(n.Records(), want) {
				t.Fatalf("%s: passed as clean", where)
			}
		case len(state.Damage) == 0:
			n.Check()
		case kind != "cut off" && roles[page] == "free":
			t.Fatalf("%s: a false alarm: %v", where, state.Damage)
		case !state.Lossy() && !maps.Equal(got, want):
			t.Fatalf("%s: records changed, but the damage is called harmless: %v", where, state.Damage)
		}
		for _, a := range state.Allocs {
			if !everHad(a.ID) {
				t.Fatalf("%s: invented allocation %q", where, a.ID)
			}
			for _, task := range a.Tasks {
				if h := task.Handle; h != nil && a.Origin != OriginIntact && !strings.HasPrefix(h.ID, a.ID+"/"+task.Name+"/") {
					t.Fatalf("%s: %s has the handle %s", where, a.ID, h.ID)
				}
			}
		}
		if got["meta/version"] == "" {
			t.Fatalf("%s: the rebuilt file has no version", where)
		}

		total.files++
		for key, value := range want {
			if strings.HasSuffix(key, "/") {
				continue
			}
			total.records++
			_, present := got[key]
			_, stillThere := reachable[key]
			switch {
			case got[key] == value:
				total.exact++
			case present && !stillThere:
				total.older++
			case slices.ContainsFunc(state.Lost, func(l Loss) bool { return !utf8.ValidString(strings.Join(l.Bucket, "/")) }):
				// A bucket's name was scrambled with it, and the loss is told under that name.
			case !present && len(state.Lost) > 0 && !covered(state.Lost, strings.Split(key, "/")):
				t.Fatalf("%s: %s is gone, but not in %v", where, key, state.Lost)
			}
			if reachable[key] == value {
				total.reachable++
			}
		}
		n.Write(page, 0, original[page*n.PageSize:])
	}
}

// pageRoles asks bbolt what each page of an undamaged file is.
func pageRoles(t *testing.T, path string) (roles []string) {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, PreLoadFreelist: true})
	must(t, err)
	defer db.Close()
	must(t, db.View(func(tx *bolt.Tx) error {
		for {
			info, err := tx.Page(len(roles))
			if info == nil {
				return err
			}
			if roles = append(roles, info.Type); info.Type != "free" {
				roles = append(roles, slices.Repeat([]string{"overflow"}, info.OverflowCount)...)
			}
		}
	}))
	return roles
}
