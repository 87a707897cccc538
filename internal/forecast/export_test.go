package forecast

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Combination is a node and an event, for a test of the package that prints them.
type Combination struct {
	Node  *node.Node
	Event Event
}

// Combinations yields every choice of one bend from each row, named by their positions.
func Combinations() iter.Seq2[string, Combination] {
	asIs := func(*machine) {}
	rows := [][]bend{
		{asIs, driver("exec"), jobType("batch"), disconnect(boltstate.Disconnect{LostAfter: time.Hour}), empty},
		{asIs, away(20 * time.Second), reboot, untimedReboot, lastBoot(func(*node.LastBoot) {})},
		{asIs, to("2.0.5"), to("9.9.9")},
		{asIs, hooks(node.HooksOff, node.GapOff), hooks(node.HooksObserve, node.GapObserve), hooks(node.HooksUnknown)},
		{asIs, stopped, drainsOnStop},
		{asIs, outage, offline, onlyServer},
		{asIs, func(m *machine) { m.Host.Sources.Mounts.Status = node.ReadFailed }},
	}
	total := 1
	for _, row := range rows {
		total *= len(row)
	}
	return func(yield func(string, Combination) bool) {
		for i := range total {
			m, chosen := newMachine(), []int{}
			for row := range slices.Values(rows) {
				row[i%len(row)](m)
				chosen, i = append(chosen, i%len(row)), i/len(row)
			}
			if m.Link(); !yield(fmt.Sprint(chosen), Combination{m.Node, m.Event}) {
				return
			}
		}
	}
}
