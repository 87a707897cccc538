package msgpack

import "math"

// KindOf returns the kind of an encoded value, and TokenEnd if there is none.
func KindOf(value []byte) TokenKind { return (&scanner{buf: value}).Peek() }

// IsEmpty reports whether a value is absent, nil, or an empty string, list or map.
func IsEmpty(value []byte) bool { return len(value) == 0 || (&scanner{buf: value}).AtEmpty() }

// NumberOf decodes an integer, a float or a boolean, which counts as 0 or 1.
func NumberOf(value []byte) (number float64, ok bool) {
	switch kind, n := (&scanner{buf: value}).Token(); kind {
	case TokenUint, TokenBool:
		return float64(n), true
	case TokenNegative:
		return float64(int64(n)), true
	case TokenFloat:
		return math.Float64frombits(n), true
	}
	return 0, false
}
