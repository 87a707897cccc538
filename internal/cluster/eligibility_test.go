package cluster

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

var drainedAt = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// drainedNode is the reply for a node that its own shutdown drained, with some fields changed.
func drainedNode(changes object) object {
	record := object{
		"ID": nodeID, "Status": "ready", "SchedulingEligibility": "ineligible",
		"LastDrain": object{"StartedAt": drainedAt, "Status": "complete", "AccessorID": "client:" + nodeID, "Meta": object{"message": "shutting down"}},
	}
	maps.Copy(record, changes)
	return object{"Node": record}
}

func TestMakeEligibleLooksAgainFirst(t *testing.T) {
	for name, changes := range map[string]object{
		"made eligible":   {"SchedulingEligibility": "eligible"},
		"draining":        {"DrainStrategy": object{}},
		"drained again":   {"LastDrain": object{"StartedAt": drainedAt.Add(time.Minute)}},
		"marked by hand":  {"Events": []object{{"Message": "Node marked as ineligible for scheduling"}}},
		"nothing changed": nil,
	} {
		f := newFake(t)
		f.answer("Node.GetNode", drainedNode(changes), nil)
		f.answer("Node.UpdateEligibility", nil, errDenied)
		f.answer("Node.UpdateDrain", object{}, nil)
		err, sent := f.connect().MakeEligible(t.Context(), nodeID, drainedAt), f.received("Node.UpdateDrain")
		if changes != nil && (!errors.Is(err, fsutil.ErrChanged) || len(sent)+len(f.received("Node.UpdateEligibility")) > 0) {
			t.Errorf("%s: got %v, after %d calls", name, err, len(sent))
		}
		if changes == nil && (err != nil || len(sent) != 1 || !sent[0].MarkEligible || !slices.Contains(f.tokens, sent[0].AuthToken)) {
			t.Errorf("%s: got %v, after %+v", name, err, sent)
		}
	}
}

func TestAFullListOfEventsMayHaveLostSome(t *testing.T) {
	missed := object{"Message": "Node heartbeat missed", "Timestamp": drainedAt}
	for count, want := range map[int]time.Time{9: {}, 10: drainedAt} {
		f := newFake(t)
		f.answer("Node.GetNode", drainedNode(object{"Events": slices.Repeat([]object{missed}, count)}), nil)
		if got := f.gather(Question{}).Node.EventsSince; !got.Equal(want) {
			t.Errorf("%d events: got %s, want %s", count, got, want)
		}
	}
}

func TestWhoMadeTheNodeIneligible(t *testing.T) {
	f := newFake(t)
	f.answer("Node.GetNode", drainedNode(object{
		"LastDrain": object{"AccessorID": "token:" + aclToken, "Meta": object{"message": "shutting down"}},
		"Events": []object{
			{"Message": "Node registered"},
			{"Message": "Node marked as ineligible for scheduling due to multiple plan rejections, refer to the manual", "Timestamp": drainedAt},
		},
	}), nil)
	record := f.gather(Question{}).Node
	if record.Drain.ByShutdown || !slices.Equal(record.Events, []node.NodeEvent{{Kind: node.PlansRejected, Time: drainedAt}}) {
		t.Errorf("got %+v and %+v", record.Drain, record.Events)
	}
}
