package damage

import (
	"bytes"
	"strings"
)

// WildTime sets one bit of the first time that has this name in a record, which moves it on by some 35,000 years.
func (db *DB) WildTime(field string, path ...string) {
	db.t.Helper()
	record := []byte(db.Records()[strings.Join(path, "/")])
	// Go's binary form of a time has 15 bytes: a version, and then the seconds with their high byte first.
	before := field + "\xaf\x01"
	at := bytes.Index(record, []byte(before))
	if at < 0 {
		db.t.Fatalf("%s has no time named %s", path, field)
	}
	record[at+len(before)+2] |= 1
	db.Put(record, path...)
}
