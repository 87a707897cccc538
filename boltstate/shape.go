package boltstate

import (
	_ "embed"
	"math"
	"strings"
	"sync"
)

// A shape is the type that Nomad decodes a value into. The one table of shapes
// decides whether a record is sound, what a redacted dump may show, and how
// the server's JSON becomes msgpack.
type shape struct {
	kind     shapeKind
	public   bool   // a string on the allow list
	min      int64  // of an integer
	max      uint64 // of an integer
	elem     *shape // of a list, map or document
	fields   []field
	fieldsBy *[256]uint8 // open hash table of indexes into fields, plus one
	first    *field      // the field to expect first
}

type field struct {
	name  []byte
	shape *shape
	stamp stamp
	next  *field // the field to expect after this one
}

type shapeKind uint8

const (
	shapeUnknown shapeKind = iota // skipped by Nomad, so anything well formed
	shapeAny                      // free form, but map keys must be strings
	shapeString
	shapeBytes
	shapeDocument
	shapeInt
	shapeFloat
	shapeBool
	shapeTime
	shapeList
	shapeMap
	shapeStruct
)

var (
	unknownShape = &shape{kind: shapeUnknown}
	anyShape     = &shape{kind: shapeAny}
	byteShape    = &shape{kind: shapeInt, max: math.MaxUint8}
)

//go:embed shapes.txt
var shapeTable string

// shapes returns the types of shapes.txt by name.
var shapes = sync.OnceValue(func() map[string]*shape {
	named := map[string]*shape{
		"any":    anyShape,
		"name":   {kind: shapeString, public: true},
		"text":   {kind: shapeString},
		"bytes":  {kind: shapeBytes},
		"float":  {kind: shapeFloat},
		"bool":   {kind: shapeBool},
		"time":   {kind: shapeTime},
		"int":    {kind: shapeInt, min: math.MinInt64, max: math.MaxUint64},
		"int8":   {kind: shapeInt, min: math.MinInt8, max: math.MaxInt8},
		"uint":   {kind: shapeInt, max: math.MaxUint64},
		"uint8":  byteShape,
		"uint16": {kind: shapeInt, max: math.MaxUint16},
		"uint32": {kind: shapeInt, max: math.MaxUint32},
	}
	var structs [][]string
	for line := range strings.Lines(strings.ReplaceAll(shapeTable, "\n    ", " ")) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			named[words[0]] = &shape{kind: shapeStruct, fieldsBy: new([256]uint8)}
			structs = append(structs, words)
		}
	}
	named["document"] = &shape{kind: shapeDocument, elem: named["DriverState"]}
	named["NodeMeta"] = parseShape("{}text", named)
	for _, words := range structs {
		for _, word := range words[1:] {
			name, typ, _ := strings.Cut(word, ":")
			named[words[0]].addField([]byte(name), parseShape(typ, named))
		}
		named[words[0]].chainFields()
	}
	return named
})

func parseShape(typ string, named map[string]*shape) *shape {
	if elem, ok := strings.CutPrefix(typ, "[]"); ok {
		return &shape{kind: shapeList, elem: parseShape(elem, named)}
	}
	if elem, ok := strings.CutPrefix(typ, "{}"); ok {
		return &shape{kind: shapeMap, elem: parseShape(elem, named)}
	}
	if named[typ] == nil {
		panic("shapes.txt: no type " + typ)
	}
	return named[typ]
}

// hashName is far cheaper than a Go map's hash.
func hashName(name []byte) uint8 {
	n := len(name)
	return uint8(n)*29 + name[0]*7 + name[n/2]*3 + name[n-1]
}

func (s *shape) addField(name []byte, of *shape) {
	s.fields = append(s.fields, field{name: name, shape: of})
	slot := hashName(name)
	for s.fieldsBy[slot] != 0 {
		slot++
	}
	s.fieldsBy[slot] = uint8(len(s.fields))
}

// field returns the struct's field of this name, or nil.
func (s *shape) field(name []byte) *field {
	if len(name) == 0 {
		return nil
	}
	for slot := hashName(name); s.fieldsBy[slot] != 0; slot++ {
		if f := &s.fields[s.fieldsBy[slot]-1]; string(f.name) == string(name) {
			return f
		}
	}
	return nil
}

// A recordType says how Nomad reads the value under one key, and what happens
// if it cannot.
type recordType struct {
	shape  string
	effect Effect
}

var (
	allocRecords = map[string]recordType{
		keyAlloc:        {"AllocRecord", EffectSkip},
		keyDeploy:       {"DeployRecord", EffectSkip},
		keyNetwork:      {"NetworkRecord", EffectSkip},
		keyVolumes:      {"VolumesRecord", EffectSkip},
		keyAcknowledged: {"AcknowledgedRecord", EffectIgnored},
		keyIdentities:   {"IdentitiesRecord", EffectIgnored},
		keyConsulTokens: {"ConsulTokensRecord", EffectIgnored},
	}
	taskRecords = map[string]recordType{
		keyTaskState:  {"TaskState", EffectSkip},
		keyLocalState: {"LocalState", EffectSkip},
	}
	// nodeRecords is by bucket and key; the key "" stands for every key.
	nodeRecords = map[string]map[string]recordType{
		bucketMeta:     {"upgraded": {"name", EffectIgnored}},
		bucketAllocs:   {},
		bucketChecks:   {"": {"CheckQueryResult", EffectIgnored}},
		bucketVolumes:  {"": {"HostVolume", EffectIgnored}},
		bucketDrivers:  {"plugin_state": {"PluginState", EffectIgnored}},
		bucketDevices:  {"plugin_state": {"PluginState", EffectIgnored}},
		bucketPlugins:  {"registry_state": {"Registry", EffectIgnored}},
		bucketNodeMeta: {"meta": {"NodeMeta", EffectExit}},
		bucketNode:     {"node_registration": {"Registration", EffectIgnored}},
		bucketIdentity: {keyIdentity: {"NodeIdentity", EffectIgnored}},
	}
)

// typeAt returns the type of the record at path, if Nomad reads one there.
func typeAt(path Path) (t recordType, known bool) {
	switch {
	case len(path) == 2:
		if t, known = nodeRecords[path[0]][path[1]]; !known {
			t, known = nodeRecords[path[0]][""]
		}
	case len(path) == 3 && path[0] == bucketAllocs:
		t, known = allocRecords[path[2]]
	case len(path) == 4 && path[0] == bucketAllocs && strings.HasPrefix(path[2], taskPrefix):
		t, known = taskRecords[path[3]]
	}
	return t, known
}
