package text

import (
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendPlainJSON appends encoded JSON, with whatever a terminal would act on escaped even
// where JSON allows it bare. The JSON keeps its meaning, and its line breaks.
func AppendPlainJSON(dst []byte, encoded string) []byte {
	for _, r := range encoded {
		if ' ' <= r && r <= '~' || r == '\n' || unicode.IsPrint(r) {
			dst = utf8.AppendRune(dst, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			dst = fmt.Appendf(dst, `\u%04x`, unit)
		}
	}
	return dst
}
