package boltstate

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// objectFromJSON parses what the servers gave, with the types of the named shape.
func objectFromJSON(text []byte, shapeName string) (msgpack.Object, error) {
	if len(text) == 0 {
		return nil, errors.New("the edit does not hold the server's copy")
	}
	if len(text) > pages.MaxEntryBytes/2 {
		return nil, pages.ErrTooLarge
	}
	var parsed msgpack.Object
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&parsed); err != nil || parsed == nil {
		return nil, errors.New("the server's copy is not a JSON object")
	}
	return fromJSON(parsed, shapes()[shapeName]).(msgpack.Object), nil
}

// ReadCopy returns the allocation as it would read once WriteAlloc had stored the servers' copy, with no other record.
func ReadCopy(allocID string, text []byte) (*Alloc, error) {
	_, alloc, err := allocFromJSON(allocID, text)
	return alloc, err
}

// FieldOf says whether any release of Nomad up to 2.0.5 has a field in one of its structs, such as Task. If the
// field holds structs, inner is their name, and keyed says that they are in a map.
func FieldOf(structName, field string) (inner string, keyed, known bool) {
	s := shapes()[structName]
	if s == nil || s.Kind != msgpack.ShapeStruct {
		return "", false, false
	}
	f := s.FieldNamed([]byte(field))
	if f == nil {
		return "", false, false
	}
	return cmp.Or(f.Shape.Elem, f.Shape).Name, f.Shape.Kind == msgpack.ShapeMap, true
}

// allocFromJSON turns the HTTP API's form of an allocation into an alloc record.
func allocFromJSON(allocID string, text []byte) ([]byte, *Alloc, error) {
	alloc, err := objectFromJSON(text, "Allocation")
	if err != nil {
		return nil, nil, err
	}
	// The agent fetches an allocation again if the server's index is higher.
	alloc["AllocModifyIndex"] = 1
	if job, ok := alloc["Job"].(msgpack.Object); ok {
		// The API decompresses a dispatch payload; the agent expects it compressed.
		if payload, ok := job["Payload"].([]byte); ok && len(payload) > 0 {
			job["Payload"] = snappyLiteral(payload)
		}
	}
	record := msgpack.Encode(msgpack.Object{"Alloc": alloc})
	read, err := usableAlloc(allocID, record)
	if err != nil {
		return nil, nil, fmt.Errorf("the server's copy: %w", err)
	}
	return record, read, nil
}

// fromJSON gives parsed JSON the types that the shape calls for. A value that
// does not fit is left as it is, for the check of the whole record to refuse.
func fromJSON(value any, s *msgpack.Shape) any {
	switch v := value.(type) {
	case msgpack.Object:
		for key, member := range v {
			of := msgpack.AnyShape
			switch s.Kind {
			case msgpack.ShapeMap:
				of = s.Elem
			case msgpack.ShapeStruct, msgpack.ShapeUnknown:
				of = msgpack.UnknownShape
			}
			if s.Kind == msgpack.ShapeStruct {
				if f := s.FieldNamed([]byte(key)); f != nil {
					of = f.Shape
				}
			}
			v[key] = fromJSON(member, of)
		}
	case []any:
		if s.Kind == msgpack.ShapeList {
			s = s.Elem
		}
		for i := range v {
			v[i] = fromJSON(v[i], s)
		}
	case json.Number:
		return fromJSONNumber(v, s)
	case string:
		return fromJSONString(v, s)
	}
	return value
}

func fromJSONNumber(number json.Number, s *msgpack.Shape) any {
	if s.Kind != msgpack.ShapeFloat {
		if n, err := number.Int64(); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(number.String(), 10, 64); err == nil {
			return n
		}
	}
	// Out of range, this is an infinity, which is as near as a float gets.
	n, _ := number.Float64()
	return n
}

func fromJSONString(text string, s *msgpack.Shape) any {
	switch s.Kind {
	case msgpack.ShapeBytes:
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			return decoded
		}
	case msgpack.ShapeTime:
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return t.UTC()
		}
	case msgpack.ShapeUnknown:
		// A newer Nomad may have this field as a time or as a string, and would
		// refuse the whole record over the wrong one. Nil suits both.
		if _, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return nil
		}
	}
	return text
}

// snappyLiteral wraps data in a Snappy block of one uncompressed run.
func snappyLiteral(data []byte) []byte {
	const literalWith32BitLength = 63 << 2
	block := append(binary.AppendUvarint(nil, uint64(len(data))), literalWith32BitLength)
	return append(binary.LittleEndian.AppendUint32(block, uint32(len(data)-1)), data...)
}
