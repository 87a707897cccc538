package agentconf

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/token"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/text"
)

// shortestSecret keeps a value such as "1" from hiding parts of line numbers.
const shortestSecret = 4

// HideValues takes every text value of a config out of a message about it, since any may be a secret.
// The names of its files and its keys stay. It fails unless the config can be read.
func HideValues(message string, paths []string) (string, error) {
	if _, err := Load(paths); err != nil {
		return "", err
	}
	becomes := map[string]string{}
	var values []string
	for _, path := range paths {
		files, _ := filesOf(path) // Load has just read them.
		for _, name := range files {
			raw, err := fsutil.ReadFile(name, maxFileBytes)
			if err != nil {
				return "", err
			}
			root, err := hcl.ParseBytes(text.FromFile(raw))
			if err != nil {
				return "", withoutValues(err)
			}
			becomes[path], becomes[name] = path, name
			ast.Walk(root, func(n ast.Node) (ast.Node, bool) {
				switch n := n.(type) {
				case *ast.ObjectKey:
					key := strings.Trim(n.Token.Text, `"`)
					becomes[key] = key
				case *ast.LiteralType:
					values = append(values, spellings(n.Token)...)
				}
				return n, true
			})
		}
	}
	for _, value := range values {
		if len(value) >= shortestSecret && !slices.Contains(paths, value) {
			becomes[value] = "<hidden>"
		}
	}
	// At each place in the message the longest text wins, so a value does not spoil a name that contains it.
	var texts, pairs []string
	for known := range becomes {
		if known != "" {
			texts = append(texts, known)
		}
	}
	slices.SortFunc(texts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, known := range texts {
		pairs = append(pairs, known, becomes[known])
	}
	return strings.NewReplacer(pairs...).Replace(message), nil
}

// spellings are the ways in which a message may repeat a text value: as it was written, as it is, or quoted by Go.
func spellings(t token.Token) (all []string) {
	if t.Type != token.STRING && t.Type != token.HEREDOC {
		return nil
	}
	all = []string{strings.Trim(t.Text, `"`)}
	// The library panics on some malformed strings.
	defer func() { _ = recover() }()
	value, _ := t.Value().(string)
	quoted := strconv.Quote(value)
	return append(all, strings.TrimSpace(value), quoted[1:len(quoted)-1])
}
