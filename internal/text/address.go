package text

import (
	"regexp"
	"strings"
)

var scheme = regexp.MustCompile(`^\s*[A-Za-z][A-Za-z0-9+.-]*://`)

// WithoutPassword removes the user name and password from a URL or HOST:PORT. The
// address need not parse, and its password may hold any character.
func WithoutPassword(address string) string {
	prefix := scheme.FindString(address)
	rest := address[len(prefix):]
	at := strings.LastIndex(rest, "@")
	// The path of a socket may have an @ of its own.
	if at < 0 || prefix == "unix://" && !strings.Contains(rest[:at], ":") {
		return address
	}
	return prefix + rest[at+1:]
}
