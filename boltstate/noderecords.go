package boltstate

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

// WriteHostVolume records a dynamic host volume, unless it has a record that decodes.
// recordJSON is that record in JSON: its ID, HostPath and CreateReq.
func WriteHostVolume(id string, recordJSON []byte) Edit {
	return Edit{Op: OpWriteHostVolume, Path: HostVolume{ID: id}.Record(), secret: recordJSON}
}

// WriteNodeMeta adds to the node's dynamic metadata those keys that its record lacks.
func WriteNodeMeta(meta map[string]string) Edit {
	// A map of strings always has a JSON form.
	text, _ := json.Marshal(meta)
	return Edit{Op: OpWriteNodeMeta, Path: nodeMetaPath(), Keys: slices.Sorted(maps.Keys(meta)), secret: text}
}

// Record returns where the volume is stored.
func (v HostVolume) Record() Path { return Path{bucketVolumes, v.ID} }

func nodeMetaPath() Path { return Path{bucketNodeMeta, "meta"} }

func (t *transaction) writeNodeRecord(e Edit) error {
	isVolume := e.Op == OpWriteHostVolume && len(e.Path) == 2 && e.Path[0] == bucketVolumes
	if !isVolume && (e.Op != OpWriteNodeMeta || !slices.Equal(e.Path, nodeMetaPath())) {
		return errors.New("that is not the record's place")
	}
	old := t.decodable(e.Path)
	if isVolume && old != nil {
		return nil
	}
	typ, _ := typeAt(e.Path)
	record, err := objectFromJSON(e.secret, typ.shape)
	if err != nil {
		return err
	}
	// The agent panics on a volume with no request.
	if isVolume && (record["ID"] != e.Path[1] || record["CreateReq"] == nil) {
		return errors.New("the record is another volume's, or has no request")
	}
	if old == nil {
		return t.putChecked(e.Path, msgpack.Encode(record))
	}
	for _, key := range e.Keys {
		if msgpack.Lookup(old, key) == nil {
			old = msgpack.Set(old, msgpack.Encode(record[key]), key)
		}
	}
	return t.putChecked(e.Path, old)
}

func volumeName(id string, record []byte) VolumeName {
	member := func(name string) string { return msgpack.StringOf(msgpack.Lookup(record, "CreateReq", name)) }
	return VolumeName{ID: id, Name: member("Name"), Namespace: member("Namespace")}
}
