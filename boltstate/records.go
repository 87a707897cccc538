package boltstate

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

//go:embed shapes.txt
var shapeTable string

// shapes returns the types of shapes.txt by name.
var shapes = sync.OnceValue(func() msgpack.Shapes {
	named := msgpack.ParseShapes(shapeTable)
	named["NodeMeta"] = named.Parse("{}text")
	return named
})

// A decoder has a method for each of Nomad's types that is read.
type decoder struct{ msgpack.Decoder }

func newDecoder(value []byte, shapeName string) *decoder {
	return &decoder{msgpack.NewDecoder(value, shapes()[shapeName])}
}

// checkValue returns why Nomad would refuse the value, or nil.
func checkValue(value []byte, shapeName string) error {
	d := newDecoder(value, shapeName)
	d.Check(d.Want)
	return d.Err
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
		bucketNode:     {keyRegistration: {"Registration", EffectIgnored}},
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

// stringMember reads from a struct only one string.
func (d *decoder) stringMember(want string) (value string) {
	for name := range d.Members() {
		if string(name) == want {
			value = d.Text()
		}
	}
	return value
}

// within reads from a struct only one member.
func (d *decoder) within(member string, read func()) {
	for name := range d.Members() {
		if string(name) == member {
			read()
		}
	}
}
