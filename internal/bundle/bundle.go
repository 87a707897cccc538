// Package bundle saves the facts about a node in a file, and reads them back.
package bundle

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	bundleFormat  = "statedoctor-bundle"
	bundleVersion = 1
	// maxBundleBytes bounds a bundle once unpacked. 10,000 allocations take a tenth of it.
	maxBundleBytes = 512 << 20
)

// bundle is the file format: one JSON object, optionally gzipped.
type bundle struct {
	Format   string     `json:"format"`
	Version  int        `json:"version"`
	Evidence *node.Node `json:"evidence"`
}

// Write saves the facts.
func Write(w io.Writer, n *node.Node, compress bool) error {
	if compress {
		packed := gzip.NewWriter(w)
		return errors.Join(Write(packed, n, false), packed.Close())
	}
	return json.NewEncoder(w).Encode(bundle{bundleFormat, bundleVersion, n})
}

// Read loads facts that Write saved.
func Read(r io.Reader) (*node.Node, error) {
	r, err := unpacked(r)
	if err != nil {
		return nil, fmt.Errorf("not a whole statedoctor bundle: %w", err)
	}
	limited := &io.LimitedReader{R: r, N: maxBundleBytes + 1}
	var b bundle
	decoder := json.NewDecoder(limited)
	if err = decoder.Decode(&b); err == nil {
		err = atEnd(decoder)
	}
	switch {
	case limited.N == 0:
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxBundleBytes>>20)
	case b.Format == bundleFormat && b.Version > bundleVersion:
		return nil, fmt.Errorf("a bundle of version %d, which needs a newer statedoctor", b.Version)
	case errors.Is(err, io.EOF):
		return nil, errors.New("empty; `statedoctor bundle` makes a bundle")
	case err != nil:
		return nil, fmt.Errorf("not a whole statedoctor bundle: %w", err)
	case b.Format != bundleFormat:
		return nil, errors.New("not a statedoctor bundle; `statedoctor bundle` makes one")
	case b.Version < 1 || !whole(b.Evidence):
		return nil, errors.New("not a whole statedoctor bundle: a part is missing")
	}
	upgrade(b.Evidence)
	b.Evidence.Link()
	return b.Evidence, nil
}

// unpacked undoes gzip, and the encoding that an editor or PowerShell's > gives a file.
func unpacked(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if start, _ := buffered.Peek(2); bytes.Equal(start, []byte{0x1f, 0x8b}) {
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop)), nil
}

// atEnd reads on to the end, which is also where gzip keeps its checksum.
func atEnd(decoder *json.Decoder) error {
	switch _, err := decoder.Token(); {
	case err == nil:
		return errors.New("more follows its end")
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}

// whole reports whether there is no nil where gathering never leaves one.
func whole(n *node.Node) bool {
	if n == nil || n.State == nil || slices.Contains(n.State.Allocs, (*boltstate.Alloc)(nil)) {
		return false
	}
	if slices.ContainsFunc(n.State.BadRecords, func(b boltstate.BadRecord) bool { return len(b.Path) == 0 }) {
		return false
	}
	return n.Cluster == nil || !slices.Contains(slices.Collect(maps.Values(n.Cluster.Allocs)), nil) &&
		!slices.ContainsFunc(n.Cluster.Jobs, func(j *node.Job) bool { return j == nil || slices.Contains(j.Allocs, nil) })
}
