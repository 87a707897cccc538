package boltstate

import (
	"bytes"
	"iter"
	"strings"
)

// backends is a set of the systems that a template asks for data.
type backends uint8

const (
	asksNomad backends = 1 << iota
	asksVault
	asksConsul
	// asksUnknown is for a template whose text is in a file, not in the job.
	asksUnknown
)

// backendOf returns the system that a function of consul-template asks.
func backendOf(function []byte) backends {
	switch string(function) {
	case "secret", "secrets", "pkiCert":
		return asksVault
	case "key", "keyExists", "keyOrDefault", "ls", "safeLs", "tree", "safeTree", "service", "services", "connect",
		"node", "nodes", "datacenters", "partitions", "peerings", "exportedServices", "importedServices", "caRoots", "caLeaf":
		return asksConsul
	}
	if bytes.HasPrefix(function, []byte("nomadVar")) || bytes.HasPrefix(function, []byte("nomadService")) {
		return asksNomad
	}
	return 0
}

// template reads a template block for the sake of what it asks, and notes in t if it renders a secret file.
func (d *decoder) template(t *Task) (asks backends) {
	var text []byte
	left, right := []byte("{{"), []byte("}}")
	for name := range d.Members() {
		switch string(name) {
		case "EmbeddedTmpl":
			text = d.Bytes()
		case "DestPath":
			if dest, inMemory := tmpfsPath(string(d.Bytes())); inMemory {
				t.SecretFiles = append(t.SecretFiles, dest)
			}
		case "SourcePath":
			if len(d.Bytes()) > 0 {
				asks |= asksUnknown
			}
		case "LeftDelim":
			if own := d.Bytes(); len(own) > 0 {
				left = own
			}
		case "RightDelim":
			if own := d.Bytes(); len(own) > 0 {
				right = own
			}
		}
	}
	for word := range actionWords(text, left, right) {
		asks |= backendOf(word)
	}
	return asks
}

// actionWords yields the words between a template's delimiters, outside strings and
// comments. A field or variable keeps its dot or dollar, so it looks like no function.
// Unlike text/template/parse, this allocates nothing and does not recurse.
func actionWords(text, left, right []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(text) > 0 {
			_, text, _ = bytes.Cut(text, left)
			for len(text) > 0 && !bytes.HasPrefix(text, right) {
				word, rest := cutWord(text)
				if text = rest; len(word) > 0 && !yield(word) {
					return
				}
			}
			text = bytes.TrimPrefix(text, right)
		}
	}
}

// cutWord takes a word off the start of an action, or else passes over a
// string, a comment or one byte.
func cutWord(text []byte) (word, rest []byte) {
	switch first := text[0]; {
	case bytes.HasPrefix(text, []byte("/*")):
		_, rest, _ = bytes.Cut(text[2:], []byte("*/"))
		return nil, rest
	case strings.IndexByte("\"'`", first) >= 0:
		for i := 1; i < len(text); i++ {
			if text[i] == first {
				return nil, text[i+1:]
			} else if text[i] == '\\' && first != '`' {
				i++
			}
		}
		return nil, nil
	case first != '.' && first != '$' && !inWord(first):
		return nil, text[1:]
	}
	n := 1
	for n < len(text) && inWord(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

func inWord(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_'
}
