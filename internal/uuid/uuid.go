// Package uuid recognizes the IDs that Nomad gives to nodes and allocations.
package uuid

// Len is the length of an ID.
const Len = 36

// Is reports whether s is an ID as Nomad writes one: in lower case, with dashes.
// The IDs of Podman and Kubernetes containers, 64 hex digits, are not.
func Is[T string | []byte](s T) bool {
	if len(s) != Len {
		return false
	}
	for i := range Len {
		c := s[i]
		if i == 8 || i == 13 || i == 18 || i == 23 {
			if c != '-' {
				return false
			}
		} else if (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return true
}

// Cut splits s after the ID that it starts with.
func Cut(s string) (id, rest string, ok bool) {
	if len(s) < Len || !Is(s[:Len]) {
		return "", "", false
	}
	return s[:Len], s[Len:], true
}
