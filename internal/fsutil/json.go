package fsutil

import (
	"errors"
	"fmt"
	"io"
)

// What no file of statedoctor's has, however large. Decoding any of it takes many times its size in memory.
const (
	maxJSONDepth = 256
	// maxJSONWord bounds a string or a number. The longest is a saved file of 1 MiB, in base64.
	maxJSONWord    = 8 << 20
	maxJSONEntries = 2 << 20
	maxJSONOutline = 64 << 10
	// Beyond the first few, objects and values must take at least so many bytes each, on average.
	freeObjects, bytesPerObject = 50_000, 24
	freeValues, bytesPerValue   = 500_000, 6
)

// JSON is a document that has been measured, but is not yet in memory.
type JSON struct {
	// Outline is its top level, with every nested object and list emptied. That tells its format and version.
	Outline []byte
	size    int64
	again   func() (io.Reader, error)
}

// MeasureJSON reads through one JSON object of at most limit bytes, in little memory. It checks the size
// and the shape, and leaves the syntax to the decoder. unpack, if not nil, gives the text that r holds.
// Input with nothing in it gives io.EOF.
func MeasureJSON(r io.Reader, limit int64, unpack func(io.Reader) (io.Reader, error)) (*JSON, error) {
	if unpack == nil {
		unpack = func(r io.Reader) (io.Reader, error) { return r, nil }
		if size, known := sizeOf(r); known && size > limit {
			return nil, tooLarge(limit)
		}
	}
	first, again := twice(r)
	text, err := unpack(first)
	if err != nil {
		return nil, err
	}
	var s shape
	size, err := io.Copy(&s, io.LimitReader(text, limit+1))
	switch {
	case size > limit:
		return nil, tooLarge(limit)
	case err != nil:
		return nil, err
	case len(s.outline) == 0:
		return nil, io.EOF
	case len(s.entries) > 0 || s.inString:
		return nil, io.ErrUnexpectedEOF
	}
	return &JSON{s.outline, size, func() (io.Reader, error) {
		r, err := again()
		if err != nil {
			return nil, err
		}
		return unpack(r)
	}}, nil
}

// Load reads the document into memory. It can be called once.
func (d *JSON) Load() ([]byte, error) { return readExactly(d.again, d.size) }

// shape follows JSON text as it is written to it, and fails at the first bound that it passes.
type shape struct {
	outline []byte
	// entries counts the commas of each object and list that is open.
	entries           []int
	inString, escaped bool
	// word is the length of the string or number so far.
	word int
	// bytes leaves out the white space between values.
	bytes, objects, values int64
}

func (s *shape) Write(p []byte) (int, error) {
	for _, c := range p {
		depth := len(s.entries)
		switch {
		case s.inString:
			s.inString, s.escaped = s.escaped || c != '"', !s.escaped && c == '\\'
			s.word++
		case c == ' ' || c == '\n' || c == '\t' || c == '\r':
			continue
		default:
			if err := s.token(c); err != nil {
				return 0, err
			}
		}
		if s.bytes++; min(depth, len(s.entries)) <= 1 {
			s.outline = append(s.outline, c)
		}
	}
	switch {
	case s.word > maxJSONWord:
		return 0, fmt.Errorf("%w of %d MiB for one value", ErrTooLarge, maxJSONWord>>20)
	case len(s.outline) > maxJSONOutline:
		return 0, fmt.Errorf("%w of %d KiB for its top-level values", ErrTooLarge, maxJSONOutline>>10)
	case (s.objects-freeObjects)*bytesPerObject > s.bytes, (s.values-freeValues)*bytesPerValue > s.bytes:
		return 0, fmt.Errorf("%w on the number of values, for a file of its size", ErrTooLarge)
	}
	return len(p), nil
}

// token takes a byte that is outside any string.
func (s *shape) token(c byte) error {
	depth := len(s.entries)
	switch {
	case depth == 0 && len(s.outline) > 0:
		return errors.New("more follows its end")
	case depth == 0 && c != '{' && c != '[':
		return fmt.Errorf("invalid character %q at its start", c)
	}
	switch c {
	case '{', '[':
		if depth == maxJSONDepth {
			return fmt.Errorf("nested beyond the max depth of %d", maxJSONDepth)
		}
		s.entries, s.objects = append(s.entries, 0), s.objects+1
	case '}', ']':
		s.entries = s.entries[:depth-1]
	case ',':
		s.word, s.values = 0, s.values+1
		if s.entries[depth-1]++; s.entries[depth-1] == maxJSONEntries {
			return fmt.Errorf("%w of %d entries for one list", ErrTooLarge, maxJSONEntries)
		}
	default:
		s.inString = c == '"'
		s.word++
	}
	return nil
}
