package boltstate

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

// object is a struct or map on its way to msgpack.
type object = map[string]any

// encode takes only objects, lists, times and scalars, which cannot fail.
func encode(value any) (encoded []byte) {
	codec.NewEncoderBytes(&encoded, nomadHandle).MustEncode(value)
	return encoded
}

// A member is one key and value of a map, both still encoded.
type member struct{ key, value []byte }

// split returns the encoded values in a container of the given kind.
func split(container []byte, want tokenKind) (parts [][]byte) {
	s := scanner{buf: container}
	kind, n := s.token()
	if kind != want {
		return nil
	}
	if kind == tokenMap {
		n *= 2
	}
	for range s.enter(n) {
		start := s.pos
		if s.skip(); s.err != nil {
			return nil
		}
		parts = append(parts, container[start:s.pos])
	}
	return parts
}

func elementsOf(list []byte) [][]byte { return split(list, tokenList) }

func membersOf(value []byte) (members []member) {
	for pair := range slices.Chunk(split(value, tokenMap), 2) {
		members = append(members, member{pair[0], pair[1]})
	}
	return members
}

func stringOf(value []byte) string { return newDecoder(value, "text").string() }

// lookup returns the value under a chain of keys, or nil if it is absent or nil.
func lookup(value []byte, keys ...string) []byte {
	for _, key := range keys {
		members := membersOf(value)
		i := lastIndex(members, key)
		if i < 0 || members[i].value[0] == msgpackNil {
			return nil
		}
		value = members[i].value
	}
	return value
}

// lastIndex finds the member that counts if a key is repeated.
func lastIndex(members []member, key string) int {
	for i, m := range slices.Backward(members) {
		if stringOf(m.key) == key {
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

func joinList(elements [][]byte) []byte { return join(0x90, 0xdc, len(elements), elements) }

func joinMap(members []member) []byte {
	var parts [][]byte
	for _, m := range members {
		parts = append(parts, m.key, m.value)
	}
	return join(0x80, 0xde, len(members), parts)
}

// set returns the map with an encoded value under a chain of keys.
func set(container, value []byte, keys ...string) []byte {
	if len(keys) == 0 {
		return value
	}
	members := membersOf(container)
	i := lastIndex(members, keys[0])
	if i < 0 {
		i, members = len(members), append(members, member{key: encode(keys[0])})
	}
	members[i].value = set(members[i].value, value, keys[1:]...)
	return joinMap(members)
}

// change replaces the value under a chain of keys, if there is one.
func change(container []byte, fn func([]byte) []byte, keys ...string) []byte {
	old := lookup(container, keys...)
	if old == nil {
		return container
	}
	return set(container, fn(old), keys...)
}

// eachElement returns a change to a list that passes each element through fn,
// and drops those for which it returns nil.
func eachElement(fn func([]byte) []byte) func([]byte) []byte {
	return func(list []byte) []byte {
		var kept [][]byte
		for _, element := range elementsOf(list) {
			if element = fn(element); element != nil {
				kept = append(kept, element)
			}
		}
		return joinList(kept)
	}
}
