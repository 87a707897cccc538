// Package text keeps words from jobs, files and servers harmless wherever they
// are shown, and words numbers for people.
package text

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Plain escapes whatever a terminal or a log would act on: control characters,
// line breaks, direction overrides and bytes that are not UTF-8.
func Plain(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

var shellWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Command joins words into a line that a POSIX shell splits into those words again.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !shellWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// FromFile returns a file's text as UTF-8 with no byte-order mark, however an editor saved it.
func FromFile(raw []byte) []byte {
	decoded, _, err := transform.Bytes(xunicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return raw
	}
	return bytes.TrimPrefix(decoded, []byte("\ufeff"))
}

// Reader is FromFile for text that is too long to hold.
func Reader(r io.Reader) io.Reader {
	return transform.NewReader(r, xunicode.BOMOverride(transform.Nop))
}

// Sentence gives a clause its capital letter and its full stop.
func Sentence(clause string) string {
	first, size := utf8.DecodeRuneInString(clause)
	return string(unicode.ToUpper(first)) + clause[size:] + "."
}

// ShortID is the first eight characters of an ID, as Nomad shows them.
func ShortID(id string) string { return id[:min(len(id), 8)] }

// Alloc names an allocation as "a8b24236 (web)", or without its job if that is empty.
func Alloc(id, job string) string {
	if job == "" {
		return ShortID(id)
	}
	return ShortID(id) + " (" + job + ")"
}

// Count gives "1 error" or "2 errors".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s") || strings.HasSuffix(noun, "x"):
		noun += "es"
	default:
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Some lists the first few items and counts the rest.
func Some(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

// Bytes gives a size in KiB or MiB.
func Bytes(n int64) string {
	if n < 1<<20 {
		return fmt.Sprintf("%d KiB", n>>10)
	}
	return fmt.Sprintf("%d MiB", n>>20)
}
