package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestEveryCheckThatDidNotRunIsNamedOnce(t *testing.T) {
	d := &Document{
		Sources: []node.Source{
			{Name: "state", Status: node.OK},
			{Name: "consul", Status: node.Skipped, Detail: "no \x1b answer"},
			{Name: "firewall", Status: node.Unavailable, Detail: "permission denied", Help: "run as root"},
		},
		Unchecked: []checks.Unchecked{
			{Check: "a.one", Needs: "a stopped agent"}, {Check: "a.two", Needs: "consul"},
			{Check: "a.three", Needs: "firewall"}, {Check: "a.four", Needs: "a stopped agent"},
		},
	}
	const needed = `
NOT CHECKED firewall (unavailable): permission denied
  Did not run: a.three
  Advice: run as root.
`
	const all = `
NOT CHECKED consul (skipped): no \x1b answer
  Did not run: a.two
` + needed + `
These checks did not run:
  - a.one, a.four: only with a stopped agent.
`
	for verbose, want := range map[bool]string{false: needed, true: all} {
		var out strings.Builder
		if (&Page{W: &out, Verbose: verbose}).gaps(d); out.String() != want {
			t.Errorf("got:\n%s\nwant:\n%s", &out, want)
		}
	}
}

func TestManyChecksThatDidNotRunAreCounted(t *testing.T) {
	d := &Document{
		Sources:   []node.Source{{Name: "state", Status: node.Unavailable, Detail: "it is damaged"}},
		Unchecked: slices.Repeat([]checks.Unchecked{{Check: "a.one", Needs: "state"}}, 50),
	}
	for verbose, want := range map[bool]string{false: "Did not run: 50 checks, which --verbose lists", true: "Did not run: a.one, a.one"} {
		var out strings.Builder
		if (&Page{W: &out, Verbose: verbose}).gaps(d); !strings.Contains(out.String(), want) {
			t.Errorf("got:\n%s\nwant: %s", &out, want)
		}
	}
}
