package main

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/report"
)

var wholeSweep = flag.Bool("sweep", false, "scan every file of the damage sweep, not a seeded part")

// harmful matches, by record, the keys and values that an agent needs to start, to keep a
// task and to run it again as it was. The list is from Nomad's behaviour, not from the checks.
var harmful = map[string]*regexp.Regexp{
	"alloc": regexp.MustCompile(`^/Alloc(/(ID|NodeID|Namespace|JobID|TaskGroup|DesiredStatus|Job(/(ID|Namespace|Type|TaskGroups))?)|` +
		`/AllocatedResources(/Tasks(/main(/Memory(/MemoryMB)?)?)?|/Shared(/Ports(/\w+)?)?)?|` +
		`/Job/TaskGroups/(Name|Tasks|(Networks|Services|RestartPolicy)(/\w+)?)|` +
		`/Job/TaskGroups/Tasks/(Name|Driver|(Config|Env|LogConfig|Templates|Services)(/\w+)?))?$`),
	"task-main/local_state": regexp.MustCompile(`^/TaskHandle(/Config(/ID)?|/DriverState)?$`),
	"task-main/task_state":  regexp.MustCompile(`^/State$`),
}

// A sweep scans many damaged copies of one captured node, with its server to ask.
type sweep struct {
	*bench
	t      *testing.T
	db     *damage.DB
	sound  []byte
	usual  map[string]bool
	random *rand.Rand
	counts map[string]*sweepCount
}

type sweepCount struct{ files, noticed int }

// TestDamageSweep scans captured nodes with one lost write or one flipped bit each. It demands a new finding if the
// write changed a running task's handle, or if the bit is at a harmful place. These nodes have no live task, and that
// list may be incomplete, so TestFlipsThatScanCleanAreHarmless has a real agent check a sample of the rest.
func TestDamageSweep(t *testing.T) {
	if testing.Short() {
		t.Skip("scans hundreds of files")
	}
	counts := map[string]*sweepCount{}
	for i, name := range fixtures.Names() {
		if name == "demo" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			s := &sweep{bench: newBench(t, name), t: t, random: rand.New(rand.NewPCG(1, uint64(i))), counts: counts}
			var err error
			s.sound, err = os.ReadFile(s.stateDB())
			must(t, err)
			s.db, s.usual = damage.Open(t, s.stateDB()), findingsOf(s.run("scan", "--format=json").document())
			s.loseWrites()
			for _, record := range []string{"alloc", "task-main/local_state", "task-main/task_state", "network_status"} {
				s.flipBits("bridge", record)
			}
			s.flipBits("secrets", "alloc")
			s.flipBits("docker", "task-main/local_state")
		})
	}
	total := 0
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%-28s %5d files, %5d with a new finding", kind, counts[kind].files, counts[kind].noticed)
		total += counts[kind].files
	}
	if t.Logf("%d files in all", total); *wholeSweep && total < 10000 {
		t.Error("want at least 10,000 files")
	}
}

func findingsOf(d report.Document) map[string]bool {
	found := map[string]bool{}
	for _, f := range d.Findings {
		found[f.Check+" "+f.AllocID] = true
	}
	return found
}

// skips draws whether the seeded part leaves a file out.
func (s *sweep) skips() bool {
	const oneIn = 40
	return s.random.IntN(oneIn) != 0 && !*wholeSweep
}

// notices scans the file, and reports whether it has a finding that the sound one lacks.
func (s *sweep) notices(kind, where string) bool {
	result := s.run("scan", "--format=json")
	d := result.document()
	if d.Error != "" {
		s.t.Errorf("%s: %s", where, d.Error)
	}
	if strings.Contains(result.stdout, "PLANTED-SECRET") {
		s.t.Errorf("%s: a secret is in the report", where)
	}
	if strings.Contains(result.stdout, "snapshot restore") {
		s.t.Errorf("%s: the cluster is blamed", where)
	}
	found := findingsOf(d)
	maps.DeleteFunc(found, func(key string, _ bool) bool { return s.usual[key] })
	if s.counts[kind] == nil {
		s.counts[kind] = &sweepCount{}
	}
	if s.counts[kind].files++; len(found) > 0 {
		s.counts[kind].noticed++
	}
	return len(found) > 0
}

func (s *sweep) restore() { must(s.t, os.WriteFile(s.stateDB(), s.sound, 0o600)) }

// loseWrites gives each page in use the content of each free page in turn, and the root that of every page.
func (s *sweep) loseWrites() {
	want, pages, free, root := tasksOf(readState(s.t, s.stateDB())), s.db.TreePages(), s.db.FreePages(), s.db.Root()
	for _, page := range pages {
		for _, like := range pages {
			if page == like || slices.Contains(free, page) || page != root && !slices.Contains(free, like) || s.skips() {
				continue
			}
			s.db.LoseWrite(page, like)
			where := fmt.Sprintf("page %d like page %d", page, like)
			if !s.notices("lost write", where) && !reflect.DeepEqual(tasksOf(readState(s.t, s.stateDB())), want) {
				s.t.Errorf("%s: a running task is lost, and the scan does not say so", where)
			}
			s.restore()
		}
	}
}

// tasksOf has the handle of each task that the agent would attach to.
func tasksOf(state *boltstate.State) map[string]boltstate.Handle {
	tasks := map[string]boltstate.Handle{}
	for _, a := range state.Allocs {
		for _, t := range a.Tasks {
			if t.Handle != nil && !a.TerminalAtRestore() {
				tasks[a.ID+"/"+t.Name] = *t.Handle
			}
		}
	}
	return tasks
}

// flipBits flips a bit in each key and each value of one record in turn.
func (s *sweep) flipBits(role, record string) {
	path := append([]string{"allocations", s.Allocs[role]}, strings.Split(record, "/")...)
	sound := []byte(s.db.Records()[strings.Join(path, "/")])
	for _, site := range damage.Sites(sound) {
		flipped := site.Flip(sound, s.random)
		if s.skips() {
			continue
		}
		s.db.Put(flipped, path...)
		where, kind := fmt.Sprintf("%s of %s's %s", site, role, record), "bit in "+path[len(path)-1]
		matters := !site.Empty && harmful[record] != nil && harmful[record].MatchString(site.Path)
		if role == "docker" && site.String() == "value /TaskHandle/Config/ID" {
			// The driver takes its random end for a name and nothing more. TestZoo shows that with a real agent.
			owner := []byte(s.Allocs[role] + "/main/")
			matters = bytes.Count(flipped, owner) != bytes.Count(sound, owner)
		}
		if matters {
			kind += ", harmful"
		}
		if !s.notices(kind, where) && matters {
			s.t.Errorf("%s: scans clean", where)
		}
	}
	s.restore()
}
