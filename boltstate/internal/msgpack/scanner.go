package msgpack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// maxNesting is how deep lists and maps may nest. It is the limit of Nomad's
// own decoder.
const maxNesting = 1024

const msgpackNil = 0xc0

// A scanner splits msgpack into tokens without allocating. Its first error
// sticks and ends the input, so callers need check only once, at the end.
type scanner struct {
	buf   []byte
	pos   int
	depth int
	// Err is the first error.
	Err error
	// field is the last known field entered, for the error's sake.
	field *Field
}

// A TokenKind is the type of a token. With some comes a number.
type TokenKind uint8

// The kinds of token.
const (
	TokenEnd TokenKind = iota // after an error
	TokenNil
	TokenBool
	TokenUint
	TokenNegative // the number is an int64's bits
	TokenFloat    // the number is a float64's bits
	TokenString   // the number is the length; the bytes come next
	TokenExt      // likewise
	TokenList     // the number is the count; the elements come next
	TokenMap      // likewise
)

func (s *scanner) fail(why string) {
	switch {
	case s.Err != nil:
	case s.field != nil:
		s.Err = fmt.Errorf("%s at byte %d, near field %s", why, s.pos, s.field.Name)
	case len(s.buf) == 0:
		s.Err = errors.New("the value is empty")
	default:
		s.Err = fmt.Errorf("%s at byte %d", why, s.pos)
	}
	s.pos = len(s.buf)
}

// Take returns the next n bytes.
func (s *scanner) Take(n uint64) []byte {
	if n > uint64(len(s.buf)-s.pos) {
		s.fail("a length runs past the end")
		return nil
	}
	start := s.pos
	s.pos += int(n)
	return s.buf[start:s.pos]
}

// number reads a big-endian integer of size bytes.
func (s *scanner) number(size uint64) uint64 {
	switch b := s.Take(size); len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.BigEndian.Uint16(b))
	case 4:
		return uint64(binary.BigEndian.Uint32(b))
	case 8:
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// AtNil reports whether the next value is nil.
func (s *scanner) AtNil() bool { return s.pos < len(s.buf) && s.buf[s.pos] == msgpackNil }

// Token reads a scalar, or the header of anything else.
func (s *scanner) Token() (TokenKind, uint64) {
	if s.pos >= len(s.buf) {
		s.fail("the value ends early")
		return TokenEnd, 0
	}
	b := s.buf[s.pos]
	s.pos++
	switch {
	case b < 0x80:
		return TokenUint, uint64(b)
	case b < 0x90:
		return TokenMap, uint64(b & 0x0f)
	case b < 0xa0:
		return TokenList, uint64(b & 0x0f)
	case b < 0xc0:
		return TokenString, uint64(b & 0x1f)
	case b >= 0xe0:
		return TokenNegative, uint64(int8(b))
	}
	switch b {
	case msgpackNil:
		return TokenNil, 0
	case 0xc2, 0xc3:
		return TokenBool, uint64(b - 0xc2)
	case 0xc4, 0xc5, 0xc6:
		return TokenString, s.number(1 << (b - 0xc4))
	case 0xc7, 0xc8, 0xc9:
		return TokenExt, s.number(1<<(b-0xc7)) + 1
	case 0xca:
		return TokenFloat, math.Float64bits(float64(math.Float32frombits(uint32(s.number(4)))))
	case 0xcb:
		return TokenFloat, s.number(8)
	case 0xcc, 0xcd, 0xce, 0xcf:
		return TokenUint, s.number(1 << (b - 0xcc))
	case 0xd0, 0xd1, 0xd2, 0xd3:
		size := uint64(1) << (b - 0xd0)
		n := int64(s.number(size)<<(64-8*size)) >> (64 - 8*size)
		if n < 0 {
			return TokenNegative, uint64(n)
		}
		return TokenUint, uint64(n)
	case 0xd4, 0xd5, 0xd6, 0xd7, 0xd8:
		return TokenExt, 1<<(b-0xd4) + 1
	case 0xd9, 0xda, 0xdb:
		return TokenString, s.number(1 << (b - 0xd9))
	case 0xdc, 0xdd:
		return TokenList, s.number(2 << (b - 0xdc))
	case 0xde, 0xdf:
		return TokenMap, s.number(2 << (b - 0xde))
	}
	s.fail("not msgpack")
	return TokenEnd, 0
}

// Peek returns the kind of the next token without reading it.
func (s *scanner) Peek() TokenKind {
	ahead := *s
	kind, _ := ahead.Token()
	return kind
}

// enter opens a container of n values, which the caller closes with depth--.
// Every value takes a byte, so a huge claimed count is refused at once.
func (s *scanner) enter(n uint64) int {
	s.depth++
	switch {
	case n > uint64(len(s.buf)-s.pos):
		s.fail("a count runs past the end")
	case n > 0 && s.depth >= maxNesting:
		s.fail(fmt.Sprintf("nesting beyond the limit of %d", maxNesting))
	default:
		return int(n)
	}
	return 0
}

// emptyExtension is always refused. Nomad writes none, and its decoder takes the
// next value for the content, so it misreads whatever follows.
const emptyExtension = "an empty extension"

// Skip passes over one well-formed value of any type.
func (s *scanner) Skip() {
	kind, n := s.Token()
	switch kind {
	case TokenString:
		s.Take(n)
	case TokenExt:
		// The timestamp is the one extension whose length Nomad checks.
		if ext := s.Take(n); len(ext) > 0 && ext[0] == 0xff && n != 5 && n != 9 && n != 13 {
			s.fail("a malformed timestamp")
		} else if n == 1 {
			s.fail(emptyExtension)
		}
	case TokenMap, TokenList:
		if kind == TokenMap {
			n *= 2
		}
		for i := s.enter(n); i > 0 && s.Err == nil; i-- {
			s.Skip()
		}
		s.depth--
	}
}

// AtEmpty reports whether the next value is nil, or an empty string, list or map.
func (s *scanner) AtEmpty() bool {
	ahead := *s
	kind, n := ahead.Token()
	return kind == TokenNil || n == 0 && (kind == TokenString || kind == TokenList || kind == TokenMap)
}

// AtEnd reports whether all of the input has been read, with no error.
func (s *scanner) AtEnd() bool { return s.Err == nil && s.pos == len(s.buf) }

// Raw passes over one value, and returns it as it is encoded.
func (s *scanner) Raw() []byte {
	start := s.pos
	s.Skip()
	return s.buf[start:s.pos]
}
