package boltstate

import "testing"

func TestLogmonShortcutAgreesWithJSON(t *testing.T) {
	const head = `{"Protocol":"grpc","Network":"unix","Addr":`
	for tail, usual := range map[string]bool{
		`"/tmp/plugin1","Pid":42}`: true, `"","Pid":1073741824}`: true,
		`"/a\u0026b","Pid":42}`: false, `"a","Addr":"b","Pid":42}`: false, "\"\xff\",\"Pid\":42}": false,
		`"a","Pid":042}`: false, `"a","Pid":-1}`: false, `"a","Pid":}`: false, `"a","Pid":42`: false, `"a"}`: false,
	} {
		_, taken := usualLogmon([]byte(head + tail))
		equal(t, tail, taken, usual)
		// A leading space forces the long way.
		equal(t, tail, parseLogmon([]byte(head+tail)), parseLogmon([]byte(" "+head+tail)))
	}
}
