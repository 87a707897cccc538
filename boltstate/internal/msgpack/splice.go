package msgpack

import (
	"encoding/binary"
	"slices"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// The functions here change one part of a msgpack value and copy the rest, so
// that fields this package does not know keep their bytes. They take anything
// that is not the container they expect for an empty one.

// nomadHandle has the settings with which Nomad writes its records, and sorts
// map keys so that an edit always gives the same bytes.
var nomadHandle = func() *codec.MsgpackHandle {
	h := &codec.MsgpackHandle{}
	h.RawToString, h.TimeNotBuiltin, h.Canonical = true, true, true
	return h
}()

// Object is a struct or map on its way to msgpack.
type Object = map[string]any

// Encode takes only objects, lists, times and scalars, which cannot fail.
func Encode(value any) (encoded []byte) {
	codec.NewEncoderBytes(&encoded, nomadHandle).MustEncode(value)
	return encoded
}

// A Member is one key and value of a map, both still encoded.
type Member struct{ Key, Value []byte }

// split returns the encoded values in a container of the given kind.
func split(container []byte, want TokenKind) (parts [][]byte) {
	s := scanner{buf: container}
	kind, n := s.Token()
	if kind != want {
		return nil
	}
	if kind == TokenMap {
		n *= 2
	}
	for range s.enter(n) {
		start := s.pos
		if s.Skip(); s.Err != nil {
			return nil
		}
		parts = append(parts, container[start:s.pos])
	}
	return parts
}

// ElementsOf returns the encoded elements of a list.
func ElementsOf(list []byte) [][]byte { return split(list, TokenList) }

// MembersOf returns the members of a map, in their stored order.
func MembersOf(value []byte) (members []Member) {
	for pair := range slices.Chunk(split(value, TokenMap), 2) {
		members = append(members, Member{pair[0], pair[1]})
	}
	return members
}

// StringOf decodes a string. Anything else gives "".
func StringOf(value []byte) string {
	d := NewDecoder(value, nil)
	return d.Text()
}

// Lookup returns the value under a chain of keys, or nil if it is absent or nil.
func Lookup(value []byte, keys ...string) []byte {
	for _, key := range keys {
		members := MembersOf(value)
		i := lastIndex(members, key)
		if i < 0 || members[i].Value[0] == msgpackNil {
			return nil
		}
		value = members[i].Value
	}
	return value
}

// lastIndex finds the member that counts if a key is repeated.
func lastIndex(members []Member, key string) int {
	for i, m := range slices.Backward(members) {
		if StringOf(m.Key) == key {
			return i
		}
	}
	return -1
}

// join builds a container. fixed is the header of an empty one, and wide the
// byte that announces a 16-bit count.
func join(fixed, wide byte, count int, parts [][]byte) []byte {
	var header []byte
	switch {
	case count < 16:
		header = []byte{fixed | byte(count)}
	case count < 1<<16:
		header = binary.BigEndian.AppendUint16([]byte{wide}, uint16(count))
	default:
		header = binary.BigEndian.AppendUint32([]byte{wide + 1}, uint32(count))
	}
	return append(header, slices.Concat(parts...)...)
}

// JoinList builds a list from encoded elements.
func JoinList(elements [][]byte) []byte { return join(0x90, 0xdc, len(elements), elements) }

// JoinMap builds a map from members.
func JoinMap(members []Member) []byte {
	var parts [][]byte
	for _, m := range members {
		parts = append(parts, m.Key, m.Value)
	}
	return join(0x80, 0xde, len(members), parts)
}

// Set returns the map with an encoded value under a chain of keys.
func Set(container, value []byte, keys ...string) []byte {
	if len(keys) == 0 {
		return value
	}
	members := MembersOf(container)
	i := lastIndex(members, keys[0])
	if i < 0 {
		i, members = len(members), append(members, Member{Key: Encode(keys[0])})
	}
	members[i].Value = Set(members[i].Value, value, keys[1:]...)
	return JoinMap(members)
}

// Change replaces the value under a chain of keys, if there is one.
func Change(container []byte, fn func([]byte) []byte, keys ...string) []byte {
	old := Lookup(container, keys...)
	if old == nil {
		return container
	}
	return Set(container, fn(old), keys...)
}

// EachElement returns a change to a list that passes each element through fn,
// and drops those for which it returns nil.
func EachElement(fn func([]byte) []byte) func([]byte) []byte {
	return func(list []byte) []byte {
		var kept [][]byte
		for _, element := range ElementsOf(list) {
			if element = fn(element); element != nil {
				kept = append(kept, element)
			}
		}
		return JoinList(kept)
	}
}
