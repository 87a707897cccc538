// Package msgpack checks and reads a value in one pass, accepting just what Nomad's
// decoder would, and changes part of a value while keeping the bytes of the rest.
// Its caller supplies the types, as a table of shapes.
package msgpack
