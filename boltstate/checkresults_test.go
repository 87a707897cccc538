package boltstate

import (
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

func mismatchesOf(s *State) (all []Mismatch) {
	for _, r := range s.CheckResults {
		all = append(all, r.Mismatch)
	}
	return all
}

func TestCheckIDsOfRealAgents(t *testing.T) {
	for release, form := range map[string]IDForm{"1.4.9": FormInterpolated, "1.7.7": FormInterpolated, "1.9.7": FormWithTLS, "1.11.3": FormWithTLS} {
		t.Run(release, func(t *testing.T) {
			state := captured(t, release).read()
			equal(t, "older IDs", state.HasOlderCheckIDs(nil), form != FormWithTLS)
			other := FormInterpolated + FormWithTLS - form
			for next, want := range map[IDForm]Mismatch{AnyForm: "", form: "", other: MismatchAtStart} {
				state.MatchCheckResults(&NextAgent{Form: next})
				equal(t, "mismatches", slices.Compact(mismatchesOf(state)), []Mismatch{want})
			}
		})
	}
}

func TestAResultWithAnotherIDInsideIsStale(t *testing.T) {
	n := captured(t, newestRelease)
	n.patch(n.read().CheckResults[0].Path(), "0123", "ID")
	state := n.read()
	state.MatchCheckResults(nil)
	equal(t, "mismatch", state.CheckResults[0].Mismatch, MismatchStale)
}

func TestMatchCheckResults(t *testing.T) {
	rack := func(value string) *NextAgent {
		return &NextAgent{Variables: map[string]Variable{"meta.rack": {Value: value}}}
	}
	const stale, atStart, possible = MismatchStale, MismatchAtStart, MismatchPossible
	for _, c := range []struct {
		name, path string
		// ranWith has the path of each stored result's check as its agent filled it in, the newest first.
		ranWith []string
		next    *NextAgent
		want    []Mismatch
	}{
		{"a plain check", "/", []string{"/"}, rack("r1"), []Mismatch{""}},
		{"the job's earlier check", "/", []string{"/old"}, nil, []Mismatch{stale}},
		{"the same metadata", "/${meta.rack}", []string{"/r1"}, rack("r1"), []Mismatch{""}},
		{"other metadata", "/${meta.rack}", []string{"/r1"}, rack("r2"), []Mismatch{atStart}},
		{"metadata that is gone", "/${meta.rack}", []string{"/r1"}, &NextAgent{}, []Mismatch{possible}},
		{"metadata that never was", "/${meta.rack}", []string{"/${meta.rack}"}, &NextAgent{}, []Mismatch{""}},
		{"by way of the group's meta", "/${NOMAD_META_PLACE}", []string{"/at-r1"}, rack("r1"), []Mismatch{""}},
		{"changed by that way", "/${NOMAD_META_place}", []string{"/at-r1"}, rack("r2"), []Mismatch{atStart}},
		{"an attribute", "/${attr.kernel.version}", []string{"/6.1"}, rack("r1"), []Mismatch{possible}},
		{"beside the agent", "/${meta.rack}", []string{"/r1"}, nil, []Mismatch{""}},
		{"two beside the agent", "/${meta.rack}", []string{"/r2", "/r1"}, nil, []Mismatch{"", stale}},
		{"back to the older", "/${meta.rack}", []string{"/r2", "/r1"}, rack("r1"), []Mismatch{stale, ""}},
		{"on to a third", "/${meta.rack}", []string{"/r2", "/r1"}, rack("r3"), []Mismatch{atStart, stale}},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := captured(t, newestRelease)
			check := msgpack.Object{"Name": "up", "Type": "http", "Path": c.path}
			n.patchGroup(func(group []byte) []byte {
				group = msgpack.Set(group, msgpack.Encode(msgpack.Object{"place": "at-${meta.rack}"}), "Meta")
				return msgpack.Set(group, msgpack.Encode([]msgpack.Object{
					{"Provider": "nomad", "Checks": []msgpack.Object{check}},
					{"Provider": "nomad", "Checks": []msgpack.Object{check}},
					{"Provider": "consul", "Checks": []msgpack.Object{{"Name": "up", "Path": "/${meta.other}"}}},
				}), "Services")
			})
			state := n.read()
			a := state.Alloc(n.Allocs["bridge"])
			state.CheckResults = nil
			for age, path := range c.ranWith {
				id := nomadCheck{name: "up", kind: "http", path: path}.id(a, FormWithTLS, func(text string) string { return text })
				state.CheckResults = append(state.CheckResults, CheckResult{AllocID: a.ID, CheckID: id, Check: "up", Timestamp: time.Unix(int64(100-age), 0)})
			}
			state.MatchCheckResults(c.next)
			equal(t, "mismatches", mismatchesOf(state), c.want)
		})
	}
}

func TestPendingRisk(t *testing.T) {
	for _, c := range []struct {
		limit int
		grace time.Duration
		want  PendingRisk
	}{{0, 0, ""}, {1, time.Minute, ""}, {1, time.Second, RiskRestart}, {2, time.Second, RiskEarlierRestart}} {
		check := nomadCheck{interval: 10 * time.Second, timeout: 2 * time.Second, restartLimit: c.limit, restartGrace: c.grace}
		equal(t, "risk", check.pendingRisk(), c.want)
	}
}
