package main

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode   = regexp.MustCompile("`[^`\n]*`")
	markdownLink = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^]]+\]: +(\S+)`)
	pageHeading  = regexp.MustCompile(`(?m)^#+ +(.*)`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN_ -]`)
	// A page's name that follows a slash is part of another path or a URL.
	namedPage = regexp.MustCompile(`(?m)(?:^|[^\w/]|\.\./)(docs/[\w-]+\.md)`)
)

// anchorsOf returns the anchors that GitHub gives a page's headings.
func anchorsOf(page string) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range pageHeading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

// brokenLinks returns a page's relative links that lead to no file, or to no heading.
func brokenLinks(tree fs.FS, name, page string) (broken []string) {
	prose := inlineCode.ReplaceAllString(codeBlock.ReplaceAllString(page, ""), "")
	for _, link := range markdownLink.FindAllStringSubmatch(prose, -1) {
		if written := link[1] + link[2]; !resolves(tree, name, written) {
			broken = append(broken, written)
		}
	}
	return broken
}

func resolves(tree fs.FS, from, written string) bool {
	link, err := url.Parse(written)
	if err != nil || link.IsAbs() {
		return err == nil
	}
	target := from
	if link.Path != "" {
		target = path.Join(path.Dir(from), link.Path)
	}
	if link.Fragment == "" {
		_, err := fs.Stat(tree, target)
		return err == nil
	}
	page, err := fs.ReadFile(tree, target)
	return err == nil && slices.Contains(anchorsOf(string(page)), link.Fragment)
}

// missingPages returns the pages of the manual that a source file names, and that do not exist.
func missingPages(tree fs.FS, source string) (missing []string) {
	for _, named := range namedPage.FindAllStringSubmatch(source, -1) {
		if _, err := fs.Stat(tree, named[1]); err != nil {
			missing = append(missing, named[1])
		}
	}
	return missing
}

// brokenReferences checks the links of each page, and the pages that the code and the build name.
func brokenReferences(t *testing.T, tree fs.FS) (broken []string) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		isPage := path.Ext(name) == ".md" && (path.Dir(name) == "." || strings.HasPrefix(name, "docs/"))
		isSource := path.Ext(name) == ".go" || name == "Makefile" || strings.HasPrefix(name, "packaging/")
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name == ".git":
			return fs.SkipDir
		case entry.IsDir() || !isPage && !isSource:
			return nil
		}
		content, err := fs.ReadFile(tree, name)
		targets := missingPages(tree, string(content))
		if isPage {
			targets = brokenLinks(tree, name, string(content))
		}
		for _, target := range targets {
			broken = append(broken, name+": "+target)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return broken
}

func TestEveryReferenceToTheManualResolves(t *testing.T) {
	for _, reference := range brokenReferences(t, os.DirFS("../..")) {
		t.Errorf("%s does not exist", reference)
	}
}

func TestBrokenReferencesAreFound(t *testing.T) {
	// Spelled in one piece, these would be broken references of this file.
	const docs = "docs/"
	tree := fstest.MapFS{
		"README.md":   {Data: []byte("[a](" + docs + "a.md#the-statedb-file-1) [b](" + docs + "b.md) [c](https://example.com/c.md) `[d](d.md)`\n\n[e]: e.md\n")},
		docs + "a.md": {Data: []byte("# The `state.db` file\n## The `state.db` file\n```\n# code\n```\n[up](../README.md) [here](#the-statedb-file) [code](#code)\n")},
		"main.go":     {Data: []byte("// See " + docs + "a.md, " + docs + "gone.md and https://example.com/" + docs + "other.md.\n")},
	}
	want := []string{"README.md: " + docs + "b.md", "README.md: e.md", docs + "a.md: #code", "main.go: " + docs + "gone.md"}
	if got := brokenReferences(t, tree); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
