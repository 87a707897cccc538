package boltstate

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// allocFromJSON turns the HTTP API's form of an allocation into an alloc record.
func allocFromJSON(allocID string, text []byte) ([]byte, error) {
	if len(text) == 0 {
		return nil, errors.New("the edit does not hold the server's copy")
	}
	if len(text) > maxEntryBytes/2 {
		return nil, errTooLarge
	}
	var parsed object
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&parsed); err != nil || parsed == nil {
		return nil, errors.New("the server's copy is not a JSON object")
	}
	alloc := fromJSON(parsed, shapes()["Allocation"]).(object)
	// The agent fetches an allocation again if the server's index is higher.
	alloc["AllocModifyIndex"] = 1
	if job, ok := alloc["Job"].(object); ok {
		// The API decompresses a dispatch payload; the agent expects it compressed.
		if payload, ok := job["Payload"].([]byte); ok && len(payload) > 0 {
			job["Payload"] = snappyLiteral(payload)
		}
	}
	record := encode(object{"Alloc": alloc})
	if _, err := usableAlloc(allocID, record); err != nil {
		return nil, fmt.Errorf("the server's copy: %w", err)
	}
	return record, nil
}

// fromJSON gives parsed JSON the types that the shape calls for. A value that
// does not fit is left as it is, for the check of the whole record to refuse.
func fromJSON(value any, s *shape) any {
	switch v := value.(type) {
	case object:
		for key, member := range v {
			of := anyShape
			switch s.kind {
			case shapeMap:
				of = s.elem
			case shapeStruct, shapeUnknown:
				of = unknownShape
			}
			if s.kind == shapeStruct {
				if f := s.field([]byte(key)); f != nil {
					of = f.shape
				}
			}
			v[key] = fromJSON(member, of)
		}
	case []any:
		if s.kind == shapeList {
			s = s.elem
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

func fromJSONNumber(number json.Number, s *shape) any {
	if s.kind != shapeFloat {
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

func fromJSONString(text string, s *shape) any {
	switch s.kind {
	case shapeBytes:
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			return decoded
		}
	case shapeTime:
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return t.UTC()
		}
	case shapeUnknown:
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
	return append(le.AppendUint32(block, uint32(len(data)-1)), data...)
}
