package boltstate

import (
	"bytes"
	"slices"
	"strconv"
)

// The decoder's shortcuts. Most of a record is field names in a known order,
// each with a tiny value. Whatever a shortcut does not recognize takes the long
// way, so none decides that a record is bad.

// A stamp is a field's name as Nomad encodes it, ready to compare in three words.
type stamp struct {
	word, mask [3]uint64
	// size is 0 if the name is too long for a stamp.
	size int
}

const stampBytes = 24

func stampOf(name []byte) (s stamp) {
	if len(name) >= stampBytes {
		return stamp{}
	}
	s.size = 1 + len(name)
	var word, mask [stampBytes]byte
	copy(word[:], append([]byte{0xa0 | byte(len(name))}, name...))
	copy(mask[:], bytes.Repeat([]byte{0xff}, s.size))
	for i := range s.word {
		s.word[i], s.mask[i] = le.Uint64(word[8*i:]), le.Uint64(mask[8*i:])
	}
	return s
}

// begins reports whether the bytes start with the stamp.
func (s *stamp) begins(b *[stampBytes]byte) bool {
	return (le.Uint64(b[:])&s.mask[0]^s.word[0])|(le.Uint64(b[8:])&s.mask[1]^s.word[1])|(le.Uint64(b[16:])&s.mask[2]^s.word[2]) == 0
}

// chainFields tells each field of a struct which one to expect next. Nomad writes them sorted by name.
func (s *shape) chainFields() {
	sorted := make([]*field, len(s.fields))
	for i := range s.fields {
		sorted[i] = &s.fields[i]
	}
	slices.SortFunc(sorted, func(a, b *field) int { return bytes.Compare(a.name, b.name) })
	for _, f := range slices.Backward(sorted) {
		if f.stamp, f.next = stampOf(f.name), s.first; f.stamp.size > 0 {
			s.first = f
		}
	}
}

// expected reads the name of a field if it is the one that comes next.
func (d *decoder) expected(f *field) bool {
	if f == nil || d.pos+stampBytes > len(d.buf) || !f.stamp.begins((*[stampBytes]byte)(d.buf[d.pos:])) {
		return false
	}
	d.pos += f.stamp.size
	return true
}

// tinySizes has, by kind and first byte, the size of a value that this byte
// alone shows to be sound, or else 0.
var tinySizes = func() (sizes [shapeStruct + 1][256]uint8) {
	for kind := range sizes {
		sizes[kind][msgpackNil] = 1
	}
	for n := range uint8(0x20) {
		sizes[shapeString][0xa0|n], sizes[shapeBytes][0xa0|n] = 1+n, 1+n
	}
	for n := range 0x80 {
		sizes[shapeInt][n] = 1
	}
	sizes[shapeBool][0xc2], sizes[shapeBool][0xc3] = 1, 1
	sizes[shapeList][0x90], sizes[shapeMap][0x80] = 1, 1
	return sizes
}()

// passTiny passes over such a value.
func (d *decoder) passTiny(s *shape) bool {
	if d.pos >= len(d.buf) {
		return false
	}
	size := int(tinySizes[s.kind][d.buf[d.pos]])
	if size == 0 || d.pos+size > len(d.buf) {
		return false
	}
	d.pos += size
	return true
}

// passTinyFields passes over members for as long as each is expected, and has a tiny value.
func (d *decoder) passTinyFields(c *structCursor) {
	const longestTiny = 0x20
	if c.positional {
		return
	}
	buf, pos, read, f := d.buf, d.pos, c.read, c.expect
	for read < c.count && f != nil && pos+stampBytes+longestTiny <= len(buf) && f.stamp.begins((*[stampBytes]byte)(buf[pos:])) {
		size := int(tinySizes[f.shape.kind][buf[pos+f.stamp.size]])
		if size == 0 {
			break
		}
		pos, read, f = pos+f.stamp.size+size, read+1, f.next
	}
	d.pos, c.read, c.expect = pos, read, f
}

// usualLogmon reads a log shipper's JSON if it is spelled just as Nomad spells it.
func usualLogmon(text []byte) (Plugin, bool) {
	rest, opens := bytes.CutPrefix(text, []byte(`{"Protocol":"grpc","Network":"unix","Addr":"`))
	socket, rest, _ := bytes.Cut(rest, []byte(`","Pid":`))
	digits, closes := bytes.CutSuffix(rest, []byte("}"))
	pid, err := strconv.ParseUint(string(digits), 10, 31)
	escaped := slices.ContainsFunc(socket, func(b byte) bool { return b < ' ' || b > '~' || b == '"' || b == '\\' })
	if !opens || !closes || err != nil || digits[0] == '0' || escaped {
		return Plugin{}, false
	}
	return Plugin{PID: realPID(int(pid)), Socket: string(socket)}, true
}
