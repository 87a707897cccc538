package boltstate

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	dumpVersion = 1
	redacted    = `"[redacted]"`
)

// DumpOptions says what Dump prints, and how.
type DumpOptions struct {
	ShowSecrets bool
	// AllocID, if set, keeps only that allocation's bucket and its check results.
	AllocID string
	// Indent spreads each entry over several lines.
	Indent bool
}

// Dump streams every reachable bucket and record as one JSON document, with a
// line for each:
//
//	{"schema": 1, "redacted": true, "entries": [
//	{"path": ["meta"], "bucket": true},
//	{"path": ["meta", "version"], "value": "3"},
//	{"path": ["nodemeta", "meta"], "error": "not a map at byte 1", "bytes": 4, "value": "[redacted]"}
//	], "tx_id": 7, "damage": [], "lost": []}
//
// A string that is not UTF-8 appears as {"base64": ...}, and whatever a terminal
// would act on is escaped. Unless o.ShowSecrets is set,
// the only strings shown are those of fields on an allow list.
func (f *File) Dump(w io.Writer, o DumpOptions) error {
	// A file of another kind is refused before anything is written.
	state, err := f.Read(ReadOptions{})
	if err != nil {
		return err
	}
	out := &dumper{w: bufio.NewWriterSize(w, 64<<10), DumpOptions: o}
	out.text(`{"schema": ` + strconv.Itoa(dumpVersion) + `, "redacted": ` + strconv.FormatBool(!o.ShowSecrets) + `, "entries": [`)
	_, err = f.scan(pages.Position{}, func(top, entry *pages.Item) error {
		path, it := Path{string(top.Key)}, top
		if entry != nil {
			path, it = path.child(string(entry.Key)), entry
		}
		if o.AllocID != "" && !belongsTo(path, o.AllocID) {
			return nil
		}
		return out.item(path, it)
	})
	if err != nil {
		return f.wrap(err)
	}
	out.text("\n], \"tx_id\": " + strconv.FormatUint(state.TxID, 10) + `, "damage": `)
	out.marshal(append([]Damage{}, state.Damage...))
	out.text(`, "lost": `)
	out.marshal(append([]Loss{}, state.Lost...))
	out.text("}\n")
	out.emit()
	return out.w.Flush()
}

func belongsTo(path Path, allocID string) bool {
	return len(path) == 2 && (path[0] == bucketAllocs && path[1] == allocID || path[0] == bucketChecks && strings.HasPrefix(path[1], allocID))
}

type dumper struct {
	DumpOptions
	w *bufio.Writer
	// pending is what has not been emitted yet.
	pending []byte
	started bool
	err     error
}

// text adds a piece of JSON. All output goes through it, so that none can act on a terminal.
func (o *dumper) text(s string) { o.pending = text.AppendPlainJSON(o.pending, s) }

// emit leaves errors to the writer, whose first one sticks.
func (o *dumper) emit() {
	_, o.err = o.w.Write(o.pending)
	o.pending = o.pending[:0]
}

// marshal takes only this package's plain types, which cannot fail.
func (o *dumper) marshal(value any) {
	encoded, _ := json.Marshal(value)
	o.text(string(encoded))
}

func (o *dumper) item(path Path, it *pages.Item) error {
	if o.started {
		o.text(",")
	}
	o.started = true
	o.text("\n")
	o.emit()
	o.text(`{"path": `)
	o.marshal(path)
	if it.IsBucket {
		o.text(`, "bucket": true}`)
	} else {
		o.record(path, it.Value)
		o.text("}")
	}
	if indented := new(bytes.Buffer); o.Indent && !it.IsBucket && json.Indent(indented, o.pending, "", "  ") == nil {
		o.pending = indented.Bytes()
	}
	o.emit()
	for i := 0; i < len(it.Children) && o.err == nil; i++ {
		o.err = o.item(path.child(string(it.Children[i].Key)), &it.Children[i])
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
	o.opaque(value, msgpack.UnknownShape)
}

// opaque writes bytes that may or may not be one msgpack value of the shape.
func (o *dumper) opaque(value []byte, s *msgpack.Shape) {
	trial := msgpack.NewDecoder(value, s)
	trial.Check(s)
	switch {
	case trial.AtEnd() && (o.ShowSecrets || s != msgpack.UnknownShape):
		o.value(&decoder{msgpack.NewDecoder(value, s)})
	case o.ShowSecrets:
		o.string(value)
	default:
		o.text(redacted)
	}
}

// value writes the decoder's next value, which is known to be sound.
func (o *dumper) value(d *decoder) {
	s := d.Want
	if !o.ShowSecrets && !showable(s) && !d.AtEmpty() {
		d.Check(s)
		o.text(redacted)
		return
	}
	if d.AtNil() {
		d.Skip()
		o.text("null")
		return
	}
	switch s.Kind {
	case msgpack.ShapeStruct:
		o.object(d, d.Members())
	case msgpack.ShapeMap:
		o.object(d, d.Entries())
	case msgpack.ShapeList:
		o.list(d)
	case msgpack.ShapeString, msgpack.ShapeBytes:
		o.string(d.Blob())
	case msgpack.ShapeDocument:
		o.opaque(d.Blob(), s.Elem)
	case msgpack.ShapeTime:
		o.text(`"` + d.Time().Format(time.RFC3339Nano) + `"`)
	default:
		o.untyped(d)
	}
}

// showable reports whether a redacted dump may look inside such a value.
func showable(s *msgpack.Shape) bool {
	switch s.Kind {
	case msgpack.ShapeString:
		return s.Public
	case msgpack.ShapeList:
		return showable(s.Elem)
	case msgpack.ShapeMap:
		// Only maps of structs are keyed by names; users choose the other keys.
		return s.Elem.Kind == msgpack.ShapeStruct || s.Elem.Kind == msgpack.ShapeMap && showable(s.Elem)
	case msgpack.ShapeUnknown, msgpack.ShapeAny, msgpack.ShapeBytes:
		return false
	}
	return true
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
	for i := range d.Elements() {
		if i > 0 {
			o.text(", ")
		}
		o.value(d)
	}
	o.text("]")
}

var unknownListShape = &msgpack.Shape{Kind: msgpack.ShapeList, Elem: msgpack.UnknownShape}

// untyped writes a value as its own tokens describe it.
func (o *dumper) untyped(d *decoder) {
	if d.Peek() == msgpack.TokenList {
		d.Want = unknownListShape
		o.list(d)
		return
	}
	switch kind, n := d.Token(); kind {
	case msgpack.TokenMap:
		o.text("{")
		for i := range n {
			if i > 0 {
				o.text(", ")
			}
			o.untypedKey(d)
			d.Want = msgpack.UnknownShape
			o.value(d)
		}
		o.text("}")
	case msgpack.TokenString, msgpack.TokenExt:
		o.string(d.Take(n))
	case msgpack.TokenBool:
		o.text(strconv.FormatBool(n == 1))
	case msgpack.TokenUint:
		o.text(strconv.FormatUint(n, 10))
	case msgpack.TokenNegative:
		o.text(strconv.FormatInt(int64(n), 10))
	case msgpack.TokenFloat:
		number := math.Float64frombits(n)
		digits := strconv.FormatFloat(number, 'g', -1, 64)
		if math.IsInf(number, 0) || math.IsNaN(number) {
			digits = `"` + digits + `"`
		}
		o.text(digits)
	}
}

// untypedKey writes a key that is not a string as its encoded bytes.
func (o *dumper) untypedKey(d *decoder) {
	if d.Peek() == msgpack.TokenString {
		o.key(d.Bytes())
		return
	}
	o.key(d.Raw())
}

// inString escapes what text would leave as it is.
var inString = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", `\n`)

func (o *dumper) string(s []byte) {
	if utf8.Valid(s) {
		o.text(`"` + inString.Replace(string(s)) + `"`)
	} else {
		o.text(`{"base64": "` + base64.StdEncoding.EncodeToString(s) + `"}`)
	}
}
