package main

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/damage"
)

func TestAChangedSecretIsNamedByItsFieldAlone(t *testing.T) {
	b := newBench(t, "1.11.3")
	damage.Open(t, b.stateDB()).FlipAt("value /Alloc/Job/TaskGroups/Tasks/Templates/EmbeddedTmpl", "allocations", b.Allocs["secrets"], "alloc")
	const field = "Group.Tasks[0].Templates[0].EmbeddedTmpl"
	bundle := b.path("bundle.json.gz")
	b.run("bundle", "-o", bundle)
	for _, args := range [][]string{{"scan", "--verbose"}, {"scan", "--verbose", "--bundle", bundle}, {"repair", "--yes"}} {
		if out := b.run(args...).stdout; !strings.Contains(out, "alloc.diverged") || strings.Contains(out, "PLANTED") {
			t.Fatalf("%s: want the finding and no secret:\n%s", args, out)
		} else if args[0] == "scan" && !strings.Contains(out, field) {
			t.Fatalf("%s: want the field %s:\n%s", args, field, out)
		}
	}
	if out := b.run("scan").stdout; strings.Contains(out, "alloc.diverged") {
		t.Fatalf("the finding outlives its fix:\n%s", out)
	}
}
