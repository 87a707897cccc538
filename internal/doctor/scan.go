package doctor

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
)

// secondLook is the pause before a live node is looked at again.
const secondLook = 2 * time.Second

// Scan examines the node and writes nothing. Beside a running agent the sources are read at
// different moments, so a finding or a disagreement about an allocation counts only if it is seen twice.
func (d *Doctor) Scan(ctx context.Context, live bool) (*Result, error) {
	n, err := d.look(ctx, live)
	if err != nil {
		return nil, err
	}
	first := Judge(n)
	if !live {
		return first, nil
	}
	found, disagreed := allocFindings(first.Findings), disagreements(n)
	if len(found)+len(disagreed) == 0 {
		return first, nil
	}
	if err := sleep(ctx, secondLook); err != nil {
		return nil, err
	}
	if n, err = d.look(ctx, live); err != nil {
		return nil, err
	}
	for _, f := range Judge(n).Findings {
		if f.AllocID != "" && !found[allocFinding{f.Check, f.AllocID}] {
			n.Changing = append(n.Changing, f.AllocID)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(disagreements(n))) {
		if !disagreed[id] {
			n.DisagreedOnce = append(n.DisagreedOnce, id)
		}
	}
	return Judge(n), nil
}

// allocFinding identifies a finding from one look to the next.
type allocFinding struct{ check, allocID string }

func allocFindings(findings []checks.Finding) map[allocFinding]bool {
	found := map[allocFinding]bool{}
	for _, f := range findings {
		if f.AllocID != "" {
			found[allocFinding{f.Check, f.AllocID}] = true
		}
	}
	return found
}

// disagreements returns the IDs of the allocations whose sources conflict.
func disagreements(n *node.Node) map[string]bool {
	ids := map[string]bool{}
	for _, a := range n.Listed() {
		if a.Disagreement() != "" {
			ids[a.ID] = true
		}
	}
	return ids
}
