package fsutil

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"os"
)

const (
	// maxSpoolBytes bounds the memory of a spool. JSON packs to a tenth or less.
	maxSpoolBytes = 128 << 20
	spoolChunk    = 1 << 20
)

var errSpoolFull = errors.New("too large to take from a pipe; save it as a file")

// spool keeps a stream in memory, compressed, so that its size can be known before it is held whole.
// It needs no disk, which may be full.
type spool struct {
	packer *flate.Writer
	chunks chunks
}

func newSpool() *spool {
	s := new(spool)
	s.packer, _ = flate.NewWriter(&s.chunks, flate.BestSpeed) // Only a wrong level is an error.
	return s
}

func (s *spool) Write(p []byte) (int, error) { return s.packer.Write(p) }

// replay ends the writing, and returns what was written.
func (s *spool) replay() (io.Reader, error) {
	if err := s.packer.Close(); err != nil {
		return nil, err
	}
	parts := make([]io.Reader, len(s.chunks))
	for i, chunk := range s.chunks {
		parts[i], s.chunks[i] = bytes.NewReader(chunk), nil
	}
	return flate.NewReader(io.MultiReader(parts...)), nil
}

// chunks is a buffer that grows without being copied.
type chunks [][]byte

func (c *chunks) Write(p []byte) (int, error) {
	if len(*c) == 0 || len((*c)[len(*c)-1])+len(p) > spoolChunk {
		if len(*c)*spoolChunk >= maxSpoolBytes {
			return 0, errSpoolFull
		}
		*c = append(*c, make([]byte, 0, spoolChunk))
	}
	last := &(*c)[len(*c)-1]
	*last = append(*last, p...)
	return len(p), nil
}

// twice lets r be read a second time: first reads it, and again then gives the same bytes.
func twice(r io.Reader) (first io.Reader, again func() (io.Reader, error)) {
	if _, regular := sizeOf(r); regular {
		file := r.(*os.File)
		if start, err := file.Seek(0, io.SeekCurrent); err == nil {
			return r, func() (io.Reader, error) {
				_, err := file.Seek(start, io.SeekStart)
				return r, err
			}
		}
	}
	kept := newSpool()
	return io.TeeReader(r, kept), kept.replay
}
