package checks

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// jobCommand is a `nomad job` command line for the allocation's job.
func jobCommand(a *node.Alloc, verb string, more ...string) string {
	spec := a.Spec()
	words := slices.Concat([]string{"nomad", "job", verb, "-namespace=" + spec.Namespace}, more, []string{"--", spec.Job})
	return text.Command(words...)
}

// stopCommand has the allocation replaced. It takes a namespace even with a whole ID,
// and the wildcard serves for an allocation whose record does not give one.
func stopCommand(a *node.Alloc) string {
	return text.Command("nomad", "alloc", "stop", "-namespace="+cmp.Or(a.Spec().Namespace, "*"), a.ID)
}
