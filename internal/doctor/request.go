package doctor

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Request is a change to one allocation that an operator asks for, in place of the checks' fixes.
type Request struct {
	// Prefix is the start of the allocation's ID. The first look makes it the whole ID.
	Prefix string
	Plan   func(n *node.Node, allocID string) (checks.Finding, error)

	// tried says that its fix has been applied, or has failed. It is planned only once.
	tried bool
}

// narrow leaves in a result only the request's finding, and what a restart needs.
// With no request it changes nothing.
func (r *Request) narrow(found *result.Result) error {
	if r == nil {
		return nil
	}
	found.Findings = slices.DeleteFunc(found.Findings, func(f checks.Finding) bool { return !found.Node.Starting || f.Fix == nil || !f.Fix.OnlyDefers() })
	found.Unchecked = []checks.Unchecked{}
	if r.tried {
		return nil
	}
	a, err := found.Node.Find(r.Prefix)
	if err != nil {
		return err
	}
	r.Prefix = a.ID
	f, err := r.Plan(found.Node, a.ID)
	if err != nil {
		return fmt.Errorf("allocation %s: %w", text.ShortID(a.ID), err)
	}
	// Other fixes for this allocation depend on the record that is about to be replaced.
	others := slices.DeleteFunc(found.Findings, func(f checks.Finding) bool { return f.AllocID == a.ID })
	found.Findings = append([]checks.Finding{f}, others...)
	return nil
}
