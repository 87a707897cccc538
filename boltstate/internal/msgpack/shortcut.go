package msgpack

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// The decoder's shortcuts. Most of a record is field names in a known order,
// each with a tiny value. Whatever a shortcut does not recognize takes the long
// way, so none decides that a record is bad. Each of the two, the stamps and the runs
// of tiny values, saves over a tenth of the work of a scan of 10,000 allocations.
// One that saves less is not worth keeping.

// A stamp is a field's name as Nomad encodes it, ready to compare in three words.
type stamp struct {
	word, mask [3]uint64
	// size is 0 if the name is too long for a stamp.
	size int
}

const stampBytes = 24

var le = binary.LittleEndian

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
func (s *Shape) chainFields() {
	sorted := make([]*Field, len(s.Fields))
	for i := range s.Fields {
		sorted[i] = &s.Fields[i]
	}
	slices.SortFunc(sorted, func(a, b *Field) int { return bytes.Compare(a.Name, b.Name) })
	for _, f := range slices.Backward(sorted) {
		if f.stamp, f.next = stampOf(f.Name), s.first; f.stamp.size > 0 {
			s.first = f
		}
	}
}

// expected reads the name of a field if it is the one that comes next.
func (d *Decoder) expected(f *Field) bool {
	if f == nil || d.pos+stampBytes > len(d.buf) || !f.stamp.begins((*[stampBytes]byte)(d.buf[d.pos:])) {
		return false
	}
	d.pos += f.stamp.size
	return true
}

// tinySizes has, by kind and first byte, the size of a value that this byte
// alone shows to be sound, or else 0.
var tinySizes = func() (sizes [ShapeStruct + 1][256]uint8) {
	for kind := range sizes {
		sizes[kind][msgpackNil] = 1
	}
	for n := range uint8(0x20) {
		sizes[ShapeString][0xa0|n], sizes[ShapeBytes][0xa0|n] = 1+n, 1+n
	}
	for n := range 0x80 {
		sizes[ShapeInt][n] = 1
	}
	sizes[ShapeBool][0xc2], sizes[ShapeBool][0xc3] = 1, 1
	sizes[ShapeList][0x90], sizes[ShapeMap][0x80] = 1, 1
	return sizes
}()

// passTinyFields passes over members for as long as each is expected, and has a tiny value.
func (d *Decoder) passTinyFields(c *structCursor) {
	const longestTiny = 0x20
	if c.positional {
		return
	}
	buf, pos, read, f := d.buf, d.pos, c.read, c.expect
	for read < c.count && f != nil && pos+stampBytes+longestTiny <= len(buf) && f.stamp.begins((*[stampBytes]byte)(buf[pos:])) {
		size := int(tinySizes[f.Shape.Kind][buf[pos+f.stamp.size]])
		if size == 0 {
			break
		}
		pos, read, f = pos+f.stamp.size+size, read+1, f.next
	}
	d.pos, c.read, c.expect = pos, read, f
}
