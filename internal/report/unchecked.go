package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
)

// gaps writes which sources could not be read, which checks did not run for that reason, and what would help.
// A check that had nothing to judge, or that never runs beside an agent, is named only with --verbose.
func (p *Page) gaps(d *Document) {
	rest := slices.Clone(d.Unchecked)
	for _, s := range d.Sources {
		// A source that nothing on the node uses gets no heading, unless the operator left it out.
		if s.Status == node.OK || s.Status == node.Skipped && s.Name != "server" && !p.Verbose {
			continue
		}
		p.Blank()
		p.heading("NOT CHECKED", s.Name+" ("+string(s.Status)+"): "+s.Detail)
		lacksIt := func(u checks.Unchecked) bool { return u.Needs == s.Name }
		if held := slices.DeleteFunc(slices.Clone(rest), func(u checks.Unchecked) bool { return !lacksIt(u) }); len(held) > 0 {
			p.wrap("  Did not run: ", "    ", p.checkIDs(held))
		}
		rest = slices.DeleteFunc(rest, lacksIt)
		if s.Status == node.Unavailable {
			p.wrap("  Advice: ", "    ", cmp.Or(s.Help, "nothing that depends on it was changed")+".")
		}
	}
	// What is left lacked no source, but a stopped agent.
	if len(rest) == 0 || !p.Verbose {
		return
	}
	p.Blank()
	p.Say("These checks did not run:")
	for _, held := range groups(rest, func(u checks.Unchecked) string { return u.Needs }) {
		p.item("  - ", p.checkIDs(held)+": only with "+held[0].Needs+".")
	}
}

// mostUnchecked keeps the list short where nearly every check was held back, as by a damaged state.db.
const mostUnchecked = 24

func (p *Page) checkIDs(unchecked []checks.Unchecked) string {
	ids := make([]string, len(unchecked))
	for i, u := range unchecked {
		ids[i] = u.Check
	}
	if len(ids) > mostUnchecked && !p.Verbose {
		return strconv.Itoa(len(ids)) + " checks, which --verbose lists"
	}
	return strings.Join(ids, ", ")
}
