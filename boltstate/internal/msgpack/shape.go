package msgpack

import (
	"math"
	"strings"
)

// A Shape is the type that Nomad decodes a value into. The one table of shapes
// decides whether a record is sound, what a redacted dump may show, and how
// the server's JSON becomes msgpack.
type Shape struct {
	Kind     ShapeKind
	Name     string // of a struct
	Public   bool   // a string on the allow list
	Min      int64  // of an integer
	Max      uint64 // of an integer
	Elem     *Shape // of a list, map or document
	Fields   []Field
	fieldsBy *[256]uint8 // open hash table of indexes into fields, plus one
	first    *Field      // the field to expect first
}

// A Field is one member of a struct.
type Field struct {
	Name  []byte
	Shape *Shape
	stamp stamp
	next  *Field // the field to expect after this one
}

// A ShapeKind says which Go type a shape stands for.
type ShapeKind uint8

// The kinds of shape.
const (
	ShapeUnknown ShapeKind = iota // skipped by Nomad, so anything well formed
	ShapeAny                      // free form, but map keys must be strings
	ShapeString
	ShapeBytes
	ShapeDocument
	ShapeInt
	ShapeFloat
	ShapeBool
	ShapeTime
	ShapeList
	ShapeMap
	ShapeStruct
)

// The shapes that have no parts.
var (
	UnknownShape = &Shape{Kind: ShapeUnknown}
	AnyShape     = &Shape{Kind: ShapeAny}
	byteShape    = &Shape{Kind: ShapeInt, Max: math.MaxUint8}
)

// Shapes has shapes by name.
type Shapes map[string]*Shape

// ParseShapes reads a table with a line for each struct: its name, then FIELD:TYPE for each
// field. An indented line continues the one above. It panics if a type is not defined.
func ParseShapes(table string) Shapes {
	named := Shapes{
		"any":    AnyShape,
		"name":   {Kind: ShapeString, Public: true},
		"text":   {Kind: ShapeString},
		"bytes":  {Kind: ShapeBytes},
		"float":  {Kind: ShapeFloat},
		"bool":   {Kind: ShapeBool},
		"time":   {Kind: ShapeTime},
		"int":    {Kind: ShapeInt, Min: math.MinInt64, Max: math.MaxUint64},
		"int8":   {Kind: ShapeInt, Min: math.MinInt8, Max: math.MaxInt8},
		"uint":   {Kind: ShapeInt, Max: math.MaxUint64},
		"uint8":  byteShape,
		"uint16": {Kind: ShapeInt, Max: math.MaxUint16},
		"uint32": {Kind: ShapeInt, Max: math.MaxUint32},
	}
	var structs [][]string
	for line := range strings.Lines(strings.ReplaceAll(table, "\n    ", " ")) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			named[words[0]] = &Shape{Kind: ShapeStruct, Name: words[0], fieldsBy: new([256]uint8)}
			structs = append(structs, words)
		}
	}
	for _, words := range structs {
		for _, word := range words[1:] {
			name, typ, _ := strings.Cut(word, ":")
			named[words[0]].addField([]byte(name), named.Parse(typ))
		}
		named[words[0]].chainFields()
	}
	return named
}

// Parse returns the shape of a type: a name, []TYPE for a list, {}TYPE for a map
// with string keys, or @TYPE for bytes that hold a msgpack value of their own.
func (named Shapes) Parse(typ string) *Shape {
	if elem, ok := strings.CutPrefix(typ, "@"); ok {
		return &Shape{Kind: ShapeDocument, Elem: named.Parse(elem)}
	}
	if elem, ok := strings.CutPrefix(typ, "[]"); ok {
		return &Shape{Kind: ShapeList, Elem: named.Parse(elem)}
	}
	if elem, ok := strings.CutPrefix(typ, "{}"); ok {
		return &Shape{Kind: ShapeMap, Elem: named.Parse(elem)}
	}
	if named[typ] == nil {
		panic("the table of shapes has no type " + typ)
	}
	return named[typ]
}

// hashName is far cheaper than a Go map's hash.
func hashName(name []byte) uint8 {
	n := len(name)
	return uint8(n)*29 + name[0]*7 + name[n/2]*3 + name[n-1]
}

func (s *Shape) addField(name []byte, of *Shape) {
	s.Fields = append(s.Fields, Field{Name: name, Shape: of})
	slot := hashName(name)
	for s.fieldsBy[slot] != 0 {
		slot++
	}
	s.fieldsBy[slot] = uint8(len(s.Fields))
}

// FieldNamed returns the struct's field of this name, or nil.
func (s *Shape) FieldNamed(name []byte) *Field {
	if len(name) == 0 {
		return nil
	}
	for slot := hashName(name); s.fieldsBy[slot] != 0; slot++ {
		if f := &s.Fields[s.fieldsBy[slot]-1]; string(f.Name) == string(name) {
			return f
		}
	}
	return nil
}
