package boltstate

import (
	"iter"
	"time"
)

// A decoder reads a record against its shape, in one pass. The caller picks
// the values that it wants; all others are checked and passed over.
//
// It accepts just what Nomad's decoder does, oddities included: nil for
// anything, 0 and 1 for booleans, a list for a struct or a string, a map for a
// list, and bytes after the end. It differs in refusing emptyExtension, and in
// accepting a repeated key in the plugin registry, on which Nomad's can fail.
type decoder struct {
	scanner
	// want is the shape of the next value.
	want *shape
}

func newDecoder(value []byte, shapeName string) *decoder {
	return &decoder{scanner: scanner{buf: value}, want: shapes()[shapeName]}
}

// checkValue returns why Nomad would refuse the value, or nil.
func checkValue(value []byte, shapeName string) error {
	d := newDecoder(value, shapeName)
	d.check(d.want)
	return d.err
}

// check passes over one value, failing unless it has the shape.
func (d *decoder) check(s *shape) {
	if d.passTiny(s) {
		return
	}
	switch s.kind {
	case shapeString:
		d.bytes()
	case shapeBytes, shapeDocument:
		d.blob()
	case shapeInt:
		d.integer(s)
	case shapeBool:
		d.bool()
	case shapeTime:
		d.time()
	case shapeFloat:
		if kind, _ := d.token(); kind != tokenFloat && kind != tokenUint && kind != tokenNegative {
			d.fail("not a number")
		}
	case shapeStruct:
		c := d.openStruct(s)
		for d.passTinyFields(&c); c.read < c.count && d.err == nil; d.passTinyFields(&c) {
			_, of := d.member(&c)
			d.check(of)
		}
		d.depth--
	case shapeList:
		for n := d.openList(); n > 0 && d.err == nil; n-- {
			d.check(s.elem)
		}
		d.depth--
	case shapeMap:
		for n := d.openMap(); n > 0 && d.err == nil; n-- {
			d.bytes()
			d.check(s.elem)
		}
		d.depth--
	case shapeAny:
		d.checkAny()
	case shapeUnknown:
		d.skip()
	}
}

var (
	anyMapShape  = &shape{kind: shapeMap, elem: anyShape}
	anyListShape = &shape{kind: shapeList, elem: anyShape}
)

func (d *decoder) checkAny() {
	switch d.peek() {
	case tokenMap:
		d.check(anyMapShape)
	case tokenList:
		d.check(anyListShape)
	default:
		d.skip()
	}
}

// A structCursor is the decoder's place among the members of a struct. Declare it
// outside a loop's clauses, or Go copies it at every turn.
type structCursor struct {
	shape       *shape
	read, count int
	positional  bool
	expect      *field
}

func (d *decoder) openStruct(s *shape) structCursor {
	kind, count := d.token()
	if kind != tokenMap && kind != tokenList && kind != tokenNil {
		d.fail("not a struct")
		count = 0
	}
	return structCursor{shape: s, count: d.enter(count), positional: kind == tokenList, expect: s.first}
}

// member reads the name of a struct's next member and looks up its shape.
func (d *decoder) member(c *structCursor) (name []byte, of *shape) {
	var f *field
	switch {
	case c.positional:
		if c.read < len(c.shape.fields) {
			f = &c.shape.fields[c.read]
		}
	case d.expected(c.expect):
		f = c.expect
	default:
		if name = d.bytes(); len(name) == 0 {
			d.fail("a field has no name")
		}
		f = c.shape.field(name)
	}
	if c.read++; f == nil {
		return name, unknownShape
	}
	d.field, c.expect = f, f.next
	return f.name, f.shape
}

func (d *decoder) openList() int {
	kind, n := d.token()
	switch kind {
	case tokenList, tokenNil:
	case tokenMap:
		n *= 2
	default:
		d.fail("not a list")
		n = 0
	}
	return d.enter(n)
}

func (d *decoder) openMap() int {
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

// members yields the name of each member of a struct. The loop's body may
// read the value, and must not break.
func (d *decoder) members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		c := d.openStruct(d.want)
		for c.read < c.count && d.err == nil {
			name, of := d.member(&c)
			d.want = of
			start := d.pos
			if yield(name); d.pos == start && !d.passTiny(of) {
				d.check(of)
			}
		}
		d.depth--
	}
}

// entries is members for a map.
func (d *decoder) entries() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		elem := d.want.elem
		for n := d.openMap(); n > 0 && d.err == nil; n-- {
			key := d.bytes()
			d.want = elem
			start := d.pos
			if yield(key); d.pos == start {
				d.check(elem)
			}
		}
		d.depth--
	}
}

// elements is members for a list; it yields the index.
func (d *decoder) elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		elem := d.want.elem
		n := d.openList()
		for i := 0; i < n && d.err == nil; i++ {
			d.want = elem
			start := d.pos
			if yield(i); d.pos == start {
				d.check(elem)
			}
		}
		d.depth--
	}
}

// count passes over a list and returns its length.
func (d *decoder) count() (n int) {
	for range d.elements() {
		n++
	}
	return n
}

// bytes reads a string. The result is part of the record's buffer.
func (d *decoder) bytes() []byte {
	// Most tokens of a record are short strings.
	if buf, pos := d.buf, d.pos; pos < len(buf) && buf[pos]&0xe0 == 0xa0 {
		if end := pos + 1 + int(buf[pos]&0x1f); end <= len(buf) {
			d.pos = end
			return buf[pos+1 : end]
		}
	}
	start := d.pos
	switch kind, n := d.token(); kind {
	case tokenString:
		return d.take(n)
	case tokenNil:
	case tokenList:
		d.pos = start
		return d.spelledBytes()
	default:
		d.fail("not a string")
	}
	return nil
}

// blob reads a field that Nomad has as a byte slice.
func (d *decoder) blob() []byte {
	if d.peek() == tokenMap {
		return d.spelledBytes()
	}
	return d.bytes()
}

// spelledBytes reads bytes that are given as a list of numbers.
func (d *decoder) spelledBytes() (spelled []byte) {
	for n := d.openList(); n > 0 && d.err == nil; n-- {
		spelled = append(spelled, byte(d.integer(byteShape)))
	}
	d.depth--
	return spelled
}

func (d *decoder) string() string { return string(d.bytes()) }

func (d *decoder) integer(s *shape) uint64 {
	kind, n := d.token()
	switch {
	case kind == tokenNil, kind == tokenUint && n <= s.max, kind == tokenNegative && int64(n) >= s.min:
		return n
	case kind == tokenUint, kind == tokenNegative:
		d.fail("an integer out of range")
	default:
		d.fail("not an integer")
	}
	return 0
}

func (d *decoder) uint() uint64 { return d.integer(d.want) }

func (d *decoder) int() int { return int(d.uint()) }

func (d *decoder) duration() time.Duration { return time.Duration(d.uint()) }

func (d *decoder) bool() bool {
	start := d.pos
	kind, n := d.token()
	if kind != tokenBool && kind != tokenNil && (kind != tokenUint || n > 1 || d.pos > start+1) {
		d.fail("not a boolean")
	}
	return n == 1
}

// optionalBool reads a boolean that may be unset.
func (d *decoder) optionalBool() *bool {
	if d.atNil() {
		return nil
	}
	return new(d.bool())
}

// time reads Go's binary form of a time.
func (d *decoder) time() time.Time {
	var t time.Time
	if d.atNil() {
		d.pos++
	} else if t.UnmarshalBinary(d.bytes()) != nil {
		d.fail("not a time")
	}
	return printable(t)
}

// unixNano reads a time stored as nanoseconds, where 0 means none.
func (d *decoder) unixNano() time.Time {
	n := int64(d.uint())
	if n == 0 {
		return time.Time{}
	}
	return time.Unix(0, n).UTC()
}

// printable gives the time in UTC, or the zero time if JSON cannot hold it.
func printable(t time.Time) time.Time {
	const year1, year10000 = -62135596800, 253402300800
	if sec := t.Unix(); sec < year1 || sec >= year10000 {
		return time.Time{}
	}
	return t.UTC()
}
