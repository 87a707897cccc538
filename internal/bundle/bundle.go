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

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	bundleFormat  = "statedoctor-bundle"
	bundleVersion = 1
	// maxBundleBytes bounds a bundle once unpacked. 10,000 allocations take a tenth of it.
	maxBundleBytes = 512 << 20
)

// bundle is the file format: one JSON object, optionally gzipped.
type bundle struct {
	header
	Evidence *node.Node `json:"evidence"`
}

type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// Write saves the facts.
func Write(w io.Writer, n *node.Node, compress bool) error {
	if compress {
		packed := gzip.NewWriter(w)
		return errors.Join(Write(packed, n, false), packed.Close())
	}
	return json.NewEncoder(w).Encode(bundle{header{bundleFormat, bundleVersion}, n})
}

// Read loads facts that Write saved. It measures the input first, and holds none that is too large or not a bundle.
func Read(r io.Reader) (*node.Node, error) {
	document, err := fsutil.MeasureJSON(r, maxBundleBytes, unpacked)
	var head header
	if err == nil {
		err = json.Unmarshal(document.Outline, &head)
	}
	switch {
	case errors.Is(err, fsutil.ErrTooLarge):
		return nil, err
	case head.Format == bundleFormat && head.Version > bundleVersion:
		return nil, fmt.Errorf("a bundle of version %d, which needs a newer statedoctor", head.Version)
	case errors.Is(err, io.EOF):
		return nil, errors.New("empty; `statedoctor bundle` makes a bundle")
	case err != nil:
		return nil, fmt.Errorf("not a whole statedoctor bundle: %w", err)
	case head.Format != bundleFormat:
		return nil, errors.New("not a statedoctor bundle; `statedoctor bundle` makes one")
	}
	var b bundle
	data, err := document.Load()
	if err == nil {
		err = json.Unmarshal(data, &b)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("not a whole statedoctor bundle: %w", err)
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
	return text.Reader(r), nil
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
