package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"

	"github.com/statedoctor/statedoctor/internal/text"
)

// width is that of the narrowest terminal in use.
const width = 80

// Page writes text for a terminal. Everything that passes through it is escaped.
type Page struct {
	W      io.Writer
	Colour bool
	// Verbose unfolds repeated findings and shows all evidence.
	Verbose bool
}

// Blank writes an empty line.
func (p *Page) Blank() { fmt.Fprintln(p.W) }

// Say writes a paragraph.
func (p *Page) Say(format string, args ...any) { p.wrap("", "", fmt.Sprintf(format, args...)) }

// Command writes a line to be pasted, which is never wrapped.
func (p *Page) Command(indent, line string) { fmt.Fprintln(p.W, indent+text.Plain(line)) }

// item writes a paragraph that hangs from its label.
func (p *Page) item(label, body string) {
	label = text.Plain(label)
	p.wrap(label, strings.Repeat(" ", runewidth.StringWidth(label)), body)
}

// wrap writes body in lines that start with first, and then with rest.
func (p *Page) wrap(first, rest, body string) {
	fmt.Fprint(p.W, wrapped(first, rest, text.Plain(body)))
}

func wrapped(first, rest, body string) string {
	var b strings.Builder
	line, empty := first, true
	for word := range strings.FieldsSeq(body) {
		if !empty && runewidth.StringWidth(line)+1+runewidth.StringWidth(word) > width {
			b.WriteString(line + "\n")
			line, empty = rest, true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	b.WriteString(strings.TrimRight(line, " ") + "\n")
	return b.String()
}

var colours = map[string]string{"ERROR": "1;31", "FAILED": "1;31", "WARNING": "1;33", "NOTICE": "1;36", "FIXED": "1;32"}

// heading writes a paragraph whose first word is a status.
func (p *Page) heading(status, body string) {
	lines := wrapped(status+" ", "  ", text.Plain(body))
	if code := colours[status]; p.Colour && code != "" {
		lines = "\x1b[" + code + "m" + status + "\x1b[0m" + lines[len(status):]
	}
	fmt.Fprint(p.W, lines)
}

// table writes aligned columns with no borders.
func (p *Page) table(header []string, rows [][]string) {
	var out strings.Builder
	t := tablewriter.NewTable(&out,
		tablewriter.WithRendition(tw.Rendition{
			Borders:  tw.BorderNone,
			Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
		}),
		tablewriter.WithPadding(tw.Padding{Right: "  ", Overwrite: true}),
		tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithHeaderAutoFormat(tw.Off),
		tablewriter.WithRowAlignment(tw.AlignLeft),
	)
	t.Header(header)
	for _, row := range rows {
		for i := range row {
			row[i] = text.Plain(row[i])
		}
		_ = t.Append(row) // Strings into a buffer cannot fail.
	}
	_ = t.Render()
	for line := range strings.Lines(out.String()) {
		fmt.Fprintln(p.W, strings.TrimRight(line, " \n"))
	}
}

// clip shortens a cell to at most n columns.
func clip(s string, n int) string { return runewidth.Truncate(text.Plain(s), n, "~") }

// groups splits items by key, in order of first appearance.
func groups[T any, K comparable](items []T, key func(T) K) [][]T {
	var all [][]T
	index := map[K]int{}
	for _, item := range items {
		i, ok := index[key(item)]
		if !ok {
			i, index[key(item)] = len(all), len(all)
			all = append(all, nil)
		}
		all[i] = append(all[i], item)
	}
	return all
}

func spaces(n int) string { return strings.Repeat(" ", max(n, 1)) }
