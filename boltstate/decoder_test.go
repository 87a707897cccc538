package boltstate

import (
	"bufio"
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"pgregory.net/rapid"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// goType returns a Go type like the one that Nomad declares for a shape.
func goType(s *msgpack.Shape) reflect.Type {
	switch s.Kind {
	case msgpack.ShapeString:
		return reflect.TypeFor[string]()
	case msgpack.ShapeBytes, msgpack.ShapeDocument:
		return reflect.TypeFor[[]byte]()
	case msgpack.ShapeFloat:
		return reflect.TypeFor[float64]()
	case msgpack.ShapeBool:
		return reflect.TypeFor[bool]()
	case msgpack.ShapeTime:
		return reflect.TypeFor[time.Time]()
	case msgpack.ShapeInt:
		if s.Min == math.MinInt64 {
			return reflect.TypeFor[int64]()
		}
		return reflect.TypeOf(map[uint64]any{
			math.MaxInt8: int8(0), math.MaxUint8: uint8(0), math.MaxUint16: uint16(0),
			math.MaxUint32: uint32(0), math.MaxUint64: uint64(0),
		}[s.Max])
	case msgpack.ShapeList:
		return reflect.SliceOf(goType(s.Elem))
	case msgpack.ShapeMap:
		return reflect.MapOf(reflect.TypeFor[string](), goType(s.Elem))
	case msgpack.ShapeStruct:
		var fields []reflect.StructField
		for _, f := range s.Fields {
			fields = append(fields, reflect.StructField{Name: string(f.Name), Type: goType(f.Shape)})
		}
		return reflect.PointerTo(reflect.StructOf(fields))
	}
	return reflect.TypeFor[any]()
}

var (
	goTypes      = map[string]reflect.Type{}
	oracleHandle = func() *codec.MsgpackHandle {
		h := &codec.MsgpackHandle{}
		h.RawToString, h.TimeNotBuiltin, h.MapType = true, true, reflect.TypeFor[map[string]any]()
		return h
	}()
)

// oracle decodes a value with the library and the settings that Nomad uses.
func oracle(value []byte, typ string) (any, error) {
	if goTypes[typ] == nil {
		goTypes[typ] = goType(shapes().Parse(typ))
	}
	out := reflect.New(goTypes[typ])
	err := codec.NewDecoderBytes(append([]byte{}, value...), oracleHandle).Decode(out.Interface())
	return out.Elem().Interface(), err
}

func decodeAs(t failer, value []byte, typ string) any {
	t.Helper()
	decoded, err := oracle(value, typ)
	must(t, err)
	return decoded
}

// recordPaths has a path for each kind of record.
var recordPaths = func() []Path {
	paths := []Path{{bucketChecks, "a_b"}, {bucketVolumes, "v"}}
	for key := range allocRecords {
		paths = append(paths, AllocPath("aaaaaaaa-0000-4000-8000-000000000000").child(key))
	}
	for key := range taskRecords {
		paths = append(paths, AllocPath("aaaaaaaa-0000-4000-8000-000000000000").child("task-t").child(key))
	}
	for bucket, keys := range nodeRecords {
		for key := range keys {
			if key != "" && bucket != bucketMeta {
				paths = append(paths, Path{bucket, key})
			}
		}
	}
	slices.SortFunc(paths, slices.Compare)
	return paths
}()

// A sample is a real record and an index into recordPaths.
type sample struct {
	kind  uint8
	value []byte
}

func samples(t testing.TB) (all []sample) {
	for _, release := range []string{"1.4.9", newestRelease} {
		records := captured(t, release).Records()
		for _, key := range slices.Sorted(maps.Keys(records)) {
			typ, known := typeAt(strings.Split(key, "/"))
			kind := slices.IndexFunc(recordPaths, func(p Path) bool { other, _ := typeAt(p); return other == typ })
			if known && kind >= 0 && records[key] != "" {
				all = append(all, sample{uint8(kind), []byte(records[key])})
			}
		}
	}
	return all
}

// checkRecord demands that reading and dumping a record work, and that both
// call it undecodable just when Nomad's decoder does.
func checkRecord(t failer, kind uint8, value []byte) {
	path := recordPaths[int(kind)%len(recordPaths)]
	typ, _ := typeAt(path)
	ours := checkValue(value, typ.shape)
	_, theirs := oracle(value, typ.shape)
	stricter := ours != nil && strings.HasPrefix(ours.Error(), "an empty extension")
	repeatedKey := theirs != nil && path[0] == bucketPlugins && strings.Contains(theirs.Error(), "unaddressable")
	if (ours == nil) != (theirs == nil) && !stricter && !repeatedKey {
		t.Fatalf("%s: we say %v, go-msgpack says %v", path, ours, theirs)
	}

	var total tally
	entry := &pages.Item{Key: []byte(path[1])}
	entry.Graft(path[2:], value)
	must(t, total.add(&pages.Item{Key: []byte(path[0])}, entry))
	reported := slices.ContainsFunc(total.state.BadRecords, func(b BadRecord) bool { return b.Problem == ProblemUndecodable })
	equal(t, "reported as undecodable", reported, ours != nil)
	_, err := json.Marshal(total.state)
	must(t, err)

	(&clues{}).read(path, value, typ)
	for _, showSecrets := range []bool{false, true} {
		var text bytes.Buffer
		out := &dumper{w: bufio.NewWriter(&text), DumpOptions: DumpOptions{ShowSecrets: showSecrets}}
		must(t, out.item(path, &pages.Item{Value: value}))
		must(t, out.w.Flush())
		if !json.Valid(text.Bytes()) {
			t.Fatalf("the dump is not JSON: %.2000s", text.Bytes())
		}
	}
}

func FuzzRecord(f *testing.F) {
	for _, s := range samples(f) {
		f.Add(s.kind, s.value)
	}
	f.Fuzz(func(t *testing.T, kind uint8, value []byte) { checkRecord(t, kind, value) })
}

// mutate replaces one value, at any depth, so that the record stays well formed.
func mutate(t *rapid.T, value []byte) []byte {
	members, elements := msgpack.MembersOf(value), msgpack.ElementsOf(value)
	switch deeper := rapid.IntRange(0, 7).Draw(t, "deeper") > 0; {
	case deeper && len(members) > 0:
		m := &members[rapid.IntRange(0, len(members)-1).Draw(t, "member")]
		m.Value = mutate(t, m.Value)
		return msgpack.JoinMap(members)
	case deeper && len(elements) > 0:
		i := rapid.IntRange(0, len(elements)-1).Draw(t, "element")
		elements[i] = mutate(t, elements[i])
		return msgpack.JoinList(elements)
	}
	return msgpack.Encode(rapid.SampledFrom([]any{
		nil, true, 0, 1, 2, -1, 300, uint64(math.MaxUint64), 1.5, "", "text", time.Unix(1, 0).UTC(),
		[]any{}, []any{1}, []any{"a", nil}, msgpack.Object{}, msgpack.Object{"a": "b"}, msgpack.Object{"a": 1}, map[int]int{1: 2},
	}).Draw(t, "value"))
}

func TestDecoderAgreesWithNomadsLibrary(t *testing.T) {
	all := samples(t)
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			s := all[rapid.IntRange(0, len(all)-1).Draw(t, "sample")]
			checkRecord(t, s.kind, mutate(t, s.value))
		}
	})
}

func TestNilSuitsEveryType(t *testing.T) {
	for name := range shapes() {
		decodeAs(t, []byte{0xc0}, name)
		if err := checkValue([]byte{0xc0}, name); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRecordLimits(t *testing.T) {
	for want, value := range map[string]string{
		"a count runs past the end":        "\xdf\xff\xff\xff\xff",
		"a length runs past the end":       "\x81\xdb\xff\xff\xff\xff",
		"nesting beyond the limit of 1024": "\x81\xa1x" + strings.Repeat("\x91", 1<<20) + "\xc0",
	} {
		if err := checkValue([]byte(value), "AllocRecord"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for depth := 1021; depth <= 1024; depth++ {
		checkRecord(t, 0, []byte("\x81\xa1x"+strings.Repeat("\x91", depth)+"\xc0"))
	}
}

func TestCheckingARecordAllocatesNothing(t *testing.T) {
	n := captured(t, newestRelease)
	value := n.value(n.at("bridge", keyAlloc))
	equal(t, "allocations", testing.AllocsPerRun(10, func() { must(t, checkValue(value, "AllocRecord")) }), 0)
}
