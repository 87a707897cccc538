package msgpack

import (
	"iter"
	"time"
)

// A Decoder reads a record against its shape, in one pass. The caller picks
// the values that it wants; all others are checked and passed over.
//
// It accepts just what Nomad's decoder does, oddities included: nil for
// anything, 0 and 1 for booleans, a list for a struct or a string, a map for a
// list, and bytes after the end. It differs in refusing an empty extension, and in
// accepting a repeated key in the plugin registry, on which Nomad's can fail.
type Decoder struct {
	scanner
	// Want is the shape of the next value.
	Want *Shape
	// SawWildTime says that a time so far, read or passed over, is one that JSON cannot encode.
	SawWildTime bool
}

// NewDecoder returns a decoder at the start of a value that should have the shape.
func NewDecoder(value []byte, want *Shape) Decoder {
	return Decoder{scanner: scanner{buf: value}, Want: want}
}

// Check passes over one value, failing unless it has the shape.
func (d *Decoder) Check(s *Shape) {
	// Nil suits every shape.
	if d.AtNil() {
		d.pos++
		return
	}
	switch s.Kind {
	case ShapeString:
		d.Bytes()
	case ShapeBytes, ShapeDocument:
		d.Blob()
	case ShapeInt:
		d.integer(s)
	case ShapeBool:
		d.Bool()
	case ShapeTime:
		d.Time()
	case ShapeFloat:
		if kind, _ := d.Token(); kind != TokenFloat && kind != TokenUint && kind != TokenNegative {
			d.fail("not a number")
		}
	case ShapeStruct:
		c := d.openStruct(s)
		for d.passTinyFields(&c); c.read < c.count && d.Err == nil; d.passTinyFields(&c) {
			_, of := d.member(&c)
			d.Check(of)
		}
		d.depth--
	case ShapeList:
		for n := d.openList(); n > 0 && d.Err == nil; n-- {
			d.Check(s.Elem)
		}
		d.depth--
	case ShapeMap:
		for n := d.openMap(); n > 0 && d.Err == nil; n-- {
			d.Bytes()
			d.Check(s.Elem)
		}
		d.depth--
	case ShapeAny:
		d.checkAny()
	case ShapeUnknown:
		d.Skip()
	}
}

var (
	anyMapShape  = &Shape{Kind: ShapeMap, Elem: AnyShape}
	anyListShape = &Shape{Kind: ShapeList, Elem: AnyShape}
)

func (d *Decoder) checkAny() {
	switch d.Peek() {
	case TokenMap:
		d.Check(anyMapShape)
	case TokenList:
		d.Check(anyListShape)
	default:
		d.Skip()
	}
}

// A structCursor is the decoder's place among the members of a struct. Declare it
// outside a loop's clauses, or Go copies it at every turn.
type structCursor struct {
	shape       *Shape
	read, count int
	positional  bool
	expect      *Field
}

func (d *Decoder) openStruct(s *Shape) structCursor {
	kind, count := d.Token()
	if kind != TokenMap && kind != TokenList && kind != TokenNil {
		d.fail("not a struct")
		count = 0
	}
	return structCursor{shape: s, count: d.enter(count), positional: kind == TokenList, expect: s.first}
}

// member reads the name of a struct's next member and looks up its shape.
func (d *Decoder) member(c *structCursor) (name []byte, of *Shape) {
	var f *Field
	switch {
	case c.positional:
		if c.read < len(c.shape.Fields) {
			f = &c.shape.Fields[c.read]
		}
	case d.expected(c.expect):
		f = c.expect
	default:
		if name = d.Bytes(); len(name) == 0 {
			d.fail("a field has no name")
		}
		f = c.shape.FieldNamed(name)
	}
	if c.read++; f == nil {
		return name, UnknownShape
	}
	d.field, c.expect = f, f.next
	return f.Name, f.Shape
}

func (d *Decoder) openList() int {
	kind, n := d.Token()
	switch kind {
	case TokenList, TokenNil:
	case TokenMap:
		n *= 2
	default:
		d.fail("not a list")
		n = 0
	}
	return d.enter(n)
}

func (d *Decoder) openMap() int {
	var n uint64
	// Nomad's decoder also takes a zero before a one-byte count, and any byte
	// with the top bit set, for the header of a map.
	switch header := d.number(1); {
	case header == msgpackNil:
	case header == 0:
		n = d.number(1)
	case header == 0xde, header == 0xdf:
		n = d.number(2 << (header - 0xde))
	case header >= 0x80:
		n = header ^ 0x80
	default:
		d.fail("not a map")
	}
	return d.enter(n)
}

// Members yields the name of each member of a struct. The loop's body may
// read the value, and must not break.
func (d *Decoder) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		c := d.openStruct(d.Want)
		for c.read < c.count && d.Err == nil {
			name, of := d.member(&c)
			d.Want = of
			start := d.pos
			if yield(name); d.pos == start {
				d.Check(of)
			}
		}
		d.depth--
	}
}

// Entries is Members for a map.
func (d *Decoder) Entries() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		elem := d.Want.Elem
		for n := d.openMap(); n > 0 && d.Err == nil; n-- {
			key := d.Bytes()
			d.Want = elem
			start := d.pos
			if yield(key); d.pos == start {
				d.Check(elem)
			}
		}
		d.depth--
	}
}

// Elements is Members for a list; it yields the index.
func (d *Decoder) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		elem := d.Want.Elem
		n := d.openList()
		for i := 0; i < n && d.Err == nil; i++ {
			d.Want = elem
			start := d.pos
			if yield(i); d.pos == start {
				d.Check(elem)
			}
		}
		d.depth--
	}
}

// Bytes reads a string. The result is part of the record's buffer.
func (d *Decoder) Bytes() []byte {
	// Most tokens of a record are short strings.
	if buf, pos := d.buf, d.pos; pos < len(buf) && buf[pos]&0xe0 == 0xa0 {
		if end := pos + 1 + int(buf[pos]&0x1f); end <= len(buf) {
			d.pos = end
			return buf[pos+1 : end]
		}
	}
	start := d.pos
	switch kind, n := d.Token(); kind {
	case TokenString:
		return d.Take(n)
	case TokenNil:
	case TokenList:
		d.pos = start
		return d.spelledBytes()
	default:
		d.fail("not a string")
	}
	return nil
}

// Blob reads a field that Nomad has as a byte slice.
func (d *Decoder) Blob() []byte {
	if d.Peek() == TokenMap {
		return d.spelledBytes()
	}
	return d.Bytes()
}

// spelledBytes reads bytes that are given as a list of numbers.
func (d *Decoder) spelledBytes() (spelled []byte) {
	for n := d.openList(); n > 0 && d.Err == nil; n-- {
		spelled = append(spelled, byte(d.integer(byteShape)))
	}
	d.depth--
	return spelled
}

// Text reads a string, and copies it.
func (d *Decoder) Text() string { return string(d.Bytes()) }

func (d *Decoder) integer(s *Shape) uint64 {
	kind, n := d.Token()
	switch {
	case kind == TokenNil, kind == TokenUint && n <= s.Max, kind == TokenNegative && int64(n) >= s.Min:
		return n
	case kind == TokenUint, kind == TokenNegative:
		d.fail("an integer out of range")
	default:
		d.fail("not an integer")
	}
	return 0
}

// Uint reads an integer of the wanted shape. A negative one gives its bits.
func (d *Decoder) Uint() uint64 { return d.integer(d.Want) }

// Int reads an integer of the wanted shape.
func (d *Decoder) Int() int { return int(d.Uint()) }

// Duration reads nanoseconds.
func (d *Decoder) Duration() time.Duration { return time.Duration(d.Uint()) }

// Bool reads a boolean.
func (d *Decoder) Bool() bool {
	start := d.pos
	kind, n := d.Token()
	if kind != TokenBool && kind != TokenNil && (kind != TokenUint || n > 1 || d.pos > start+1) {
		d.fail("not a boolean")
	}
	return n == 1
}

// OptionalBool reads a boolean that may be unset.
func (d *Decoder) OptionalBool() *bool {
	if d.AtNil() {
		return nil
	}
	return new(d.Bool())
}

// Time reads Go's binary form of a time.
func (d *Decoder) Time() time.Time {
	var t time.Time
	if d.AtNil() {
		d.pos++
	} else if t.UnmarshalBinary(d.Bytes()) != nil {
		d.fail("not a time")
	}
	const day = 24 * 60 * 60
	if _, offset := t.Zone(); offset <= -day || offset >= day || t.Year() < 0 || t.Year() > 9999 {
		d.SawWildTime = true
	}
	return Printable(t)
}

// UnixNano reads a time stored as nanoseconds, where 0 means none.
func (d *Decoder) UnixNano() time.Time {
	n := int64(d.Uint())
	if n == 0 {
		return time.Time{}
	}
	return time.Unix(0, n).UTC()
}

// Printable gives the time in UTC, or the zero time if JSON cannot hold it.
func Printable(t time.Time) time.Time {
	const year1, year10000 = -62135596800, 253402300800
	if sec := t.Unix(); sec < year1 || sec >= year10000 {
		return time.Time{}
	}
	return t.UTC()
}
