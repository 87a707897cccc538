package node

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
)

func TestCheckIDForm(t *testing.T) {
	for form, releases := range map[boltstate.IDForm][]string{
		boltstate.FormLiteral:      {"1.4.13", "1.5.9", "1.6.2"},
		boltstate.FormInterpolated: {"1.4.14", "1.5.10", "1.6.3", "1.9.5"},
		boltstate.FormWithTLS:      {"1.9.6", "1.10.6+ent", "2.0.4"},
		boltstate.AnyForm:          {"", "1.8.12+ent", "1.9.6-dev"},
	} {
		for _, release := range releases {
			if got := CheckIDForm(release); got != form {
				t.Errorf("%q: got %d, want %d", release, got, form)
			}
		}
	}
}
