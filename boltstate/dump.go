package boltstate

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	dumpVersion = 1
	redacted    = `"[redacted]"`
)

// Dump streams every reachable bucket and record as one JSON document, with a
// line for each:
//
//	{"schema": 1, "redacted": true, "entries": [
//	{"path": ["meta"], "bucket": true},
//	{"path": ["meta", "version"], "value": "3"},
//	{"path": ["nodemeta", "meta"], "error": "not a map at byte 1", "bytes": 4, "value": "[redacted]"}
//	], "tx_id": 7, "damage": [], "lost": []}
//
// A string that is not UTF-8 appears as {"base64": ...}. Unless showSecrets is
// set, the only strings shown are those of fields on an allow list.
func (f *File) Dump(w io.Writer, showSecrets bool) error {
	// A file of another kind is refused before anything is written.
	state, err := f.Read(ReadOptions{})
	if err != nil {
		return err
	}
	out := &dumper{w: bufio.NewWriterSize(w, 64<<10), showSecrets: showSecrets}
	out.text(`{"schema": ` + strconv.Itoa(dumpVersion) + `, "redacted": ` + strconv.FormatBool(!showSecrets) + `, "entries": [`)
	_, err = f.scan(position{}, func(top, entry *item) error {
		if entry == nil {
			return out.item(Path{string(top.key)}, top)
		}
		return out.item(Path{string(top.key), string(entry.key)}, entry)
	})
	if err != nil {
		return f.wrap(err)
	}
	out.text("\n], \"tx_id\": " + strconv.FormatUint(state.TxID, 10) + `, "damage": `)
	out.marshal(append([]Damage{}, state.Damage...))
	out.text(`, "lost": `)
	out.marshal(append([]Loss{}, state.Lost...))
	out.text("}\n")
	return out.w.Flush()
}

type dumper struct {
	w           *bufio.Writer
	showSecrets bool
	started     bool
	err         error
}

// text and bytes leave errors to the writer, whose first one sticks.
func (o *dumper) text(s string) { _, o.err = o.w.WriteString(s) }

func (o *dumper) bytes(b []byte) { _, o.err = o.w.Write(b) }

// marshal takes only this package's plain types, which cannot fail.
func (o *dumper) marshal(value any) {
	text, _ := json.Marshal(value)
	o.bytes(text)
}

func (o *dumper) item(path Path, it *item) error {
	if o.started {
		o.text(",")
	}
	o.started = true
	o.text("\n" + `{"path": `)
	o.marshal(path)
	if it.isBucket {
		o.text(`, "bucket": true}`)
	} else {
		o.record(path, it.value)
		o.text("}")
	}
	for i := 0; i < len(it.children) && o.err == nil; i++ {
		o.err = o.item(path.child(string(it.children[i].key)), &it.children[i])
	}
	return o.err
}

func (o *dumper) record(path Path, value []byte) {
	typ, known := typeAt(path)
	if slices.Equal(path, Path{bucketMeta, keyVersion}) && len(value) == 1 {
		o.text(`, "value": `)
		o.string(value)
		return
	}
	if known {
		err := checkValue(value, typ.shape)
		if err == nil {
			o.text(`, "value": `)
			o.value(newDecoder(value, typ.shape))
			return
		}
		o.text(`, "error": `)
		o.marshal(err.Error())
	}
	o.text(`, "bytes": ` + strconv.Itoa(len(value)) + `, "value": `)
	o.opaque(value, unknownShape)
}

// opaque writes bytes that may or may not be one msgpack value of the shape.
func (o *dumper) opaque(value []byte, s *shape) {
	trial := decoder{scanner: scanner{buf: value}}
	trial.check(s)
	switch {
	case trial.err == nil && trial.pos == len(value) && (o.showSecrets || s != unknownShape):
		o.value(&decoder{scanner: scanner{buf: value}, want: s})
	case o.showSecrets:
		o.string(value)
	default:
		o.text(redacted)
	}
}

// value writes the decoder's next value, which is known to be sound.
func (o *dumper) value(d *decoder) {
	s := d.want
	if !o.showSecrets && !s.showable() && !d.atEmpty() {
		d.check(s)
		o.text(redacted)
		return
	}
	if d.atNil() {
		d.skip()
		o.text("null")
		return
	}
	switch s.kind {
	case shapeStruct:
		o.object(d, d.members())
	case shapeMap:
		o.object(d, d.entries())
	case shapeList:
		o.list(d)
	case shapeString, shapeBytes:
		o.string(d.blob())
	case shapeDocument:
		o.opaque(d.blob(), s.elem)
	case shapeTime:
		o.text(`"` + d.time().Format(time.RFC3339Nano) + `"`)
	default:
		o.untyped(d)
	}
}

// showable reports whether a redacted dump may look inside such a value.
func (s *shape) showable() bool {
	switch s.kind {
	case shapeString:
		return s.public
	case shapeList:
		return s.elem.showable()
	case shapeMap:
		// Only maps of structs are keyed by names; users choose the other keys.
		return s.elem.kind == shapeStruct || s.elem.kind == shapeMap && s.elem.showable()
	case shapeUnknown, shapeAny, shapeBytes:
		return false
	}
	return true
}

// atEmpty reports whether the next value is nil, or an empty string, list or map.
func (s *scanner) atEmpty() bool {
	ahead := *s
	kind, n := ahead.token()
	return kind == tokenNil || n == 0 && (kind == tokenString || kind == tokenList || kind == tokenMap)
}

func (o *dumper) object(d *decoder, keys iter.Seq[[]byte]) {
	separator := ""
	o.text("{")
	for key := range keys {
		o.text(separator)
		separator = ", "
		o.key(key)
		o.value(d)
	}
	o.text("}")
}

func (o *dumper) key(key []byte) {
	if !utf8.Valid(key) {
		key = base64.StdEncoding.AppendEncode([]byte("base64:"), key)
	}
	o.string(key)
	o.text(": ")
}

func (o *dumper) list(d *decoder) {
	o.text("[")
	for i := range d.elements() {
		if i > 0 {
			o.text(", ")
		}
		o.value(d)
	}
	o.text("]")
}

var unknownListShape = &shape{kind: shapeList, elem: unknownShape}

// untyped writes a value as its own tokens describe it.
func (o *dumper) untyped(d *decoder) {
	if d.peek() == tokenList {
		d.want = unknownListShape
		o.list(d)
		return
	}
	switch kind, n := d.token(); kind {
	case tokenMap:
		o.text("{")
		for i := range n {
			if i > 0 {
				o.text(", ")
			}
			o.untypedKey(d)
			d.want = unknownShape
			o.value(d)
		}
		o.text("}")
	case tokenString, tokenExt:
		o.string(d.take(n))
	case tokenBool:
		o.text(strconv.FormatBool(n == 1))
	case tokenUint:
		o.text(strconv.FormatUint(n, 10))
	case tokenNegative:
		o.text(strconv.FormatInt(int64(n), 10))
	case tokenFloat:
		number := math.Float64frombits(n)
		text := strconv.FormatFloat(number, 'g', -1, 64)
		if math.IsInf(number, 0) || math.IsNaN(number) {
			text = `"` + text + `"`
		}
		o.text(text)
	}
}

// untypedKey writes a key that is not a string as its encoded bytes.
func (o *dumper) untypedKey(d *decoder) {
	if d.peek() == tokenString {
		o.key(d.bytes())
		return
	}
	start := d.pos
	d.skip()
	o.key(d.buf[start:d.pos])
}

// string writes JSON that is safe on a terminal: unlike encoding/json, it
// escapes every control character.
func (o *dumper) string(s []byte) {
	out := o.w.AvailableBuffer()
	if !utf8.Valid(s) {
		out = base64.StdEncoding.AppendEncode(append(out, `{"base64": "`...), s)
		o.bytes(append(out, `"}`...))
		return
	}
	out = append(out, '"')
	for _, r := range string(s) {
		switch {
		case r == '"', r == '\\':
			out = append(out, '\\', byte(r))
		case r == '\n':
			out = append(out, `\n`...)
		case unicode.IsPrint(r):
			out = utf8.AppendRune(out, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
	}
	o.bytes(append(out, '"'))
}
