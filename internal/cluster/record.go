package cluster

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/golang/snappy"
)

// record is a whole allocation, as msgpack decodes with no types to go by.
type record map[string]any

// json returns the record in the HTTP API's form, but with its signed identities.
func (r record) json() ([]byte, error) {
	// Bytes and text are alike in Nomad's msgpack. This is an allocation's one field
	// of bytes, and the HTTP API gives it uncompressed.
	if job, ok := r["Job"].(map[string]any); ok {
		if packed, _ := job["Payload"].(string); packed != "" {
			if size, err := snappy.DecodedLen([]byte(packed)); err != nil || size > maxReplyBytes {
				return nil, errBadPayload
			}
			payload, err := snappy.Decode(nil, []byte(packed))
			if err != nil {
				return nil, errBadPayload
			}
			job["Payload"] = payload
		}
	}
	return json.Marshal(forJSON(map[string]any(r)))
}

var errBadPayload = errors.New("sent an allocation whose dispatch payload cannot be unpacked")

// forJSON replaces, in place, the values that JSON would spoil or refuse.
func forJSON(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			v[key] = forJSON(member)
		}
	case []any:
		for i := range v {
			v[i] = forJSON(v[i])
		}
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil
		}
	case string:
		// A time is in Go's binary form: a version, then seconds whose top bytes are zero.
		var t time.Time
		if len(v) > 4 && strings.HasPrefix(v[1:], "\x00\x00\x00") && t.UnmarshalBinary([]byte(v)) == nil {
			return t.UTC()
		}
	}
	return value
}
