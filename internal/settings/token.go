package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/text"
)

// ErrNoTokenFile is no trouble for a hook: the drop-in names the file whether or not ACLs are on.
var ErrNoTokenFile = errors.New("no token file")

// ReadToken returns the ACL token in a file, or "" if the file is empty.
func ReadToken(path string) (string, error) {
	raw, err := fsutil.ReadFile(path, maxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w at %s", ErrNoTokenFile, path)
	} else if err != nil {
		return "", fmt.Errorf("token file: %w", err)
	}
	token, err := CleanToken(string(text.FromFile(raw)))
	if err != nil {
		return "", fmt.Errorf("token file %s %w", path, err)
	}
	return token, nil
}

// CleanToken removes the spaces and quotes around a token, as `jq` without -r or a paste leaves them. A Nomad
// token is a UUID or a JWT, so none of those is part of it. The error reads on from the name of the token's
// source, such as "--token", and never repeats the value.
func CleanToken(token string) (string, error) {
	token = strings.TrimFunc(token, func(r rune) bool {
		return unicode.IsSpace(r) || isQuote(r) || unicode.Is(unicode.Cf, r) // Cf has the invisible characters.
	})
	var has string
	switch {
	case strings.HasPrefix(token, "{"):
		has = "JSON"
	case strings.ContainsAny(token, "\r\n"):
		has = "more than one line"
	case strings.Contains(token, "="):
		has = "an = in it"
	case strings.ContainsFunc(token, unicode.IsSpace):
		has = "a space in it"
	case strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' || isQuote(r) }):
		has = "a character that no token has"
	default:
		return token, nil
	}
	return "", fmt.Errorf("must hold the token's secret ID and nothing else, but has %s", has)
}

func isQuote(r rune) bool { return r == '`' || unicode.Is(unicode.Quotation_Mark, r) }
