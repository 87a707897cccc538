package symptom

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

const crashLog = "starting\npanic: invalid freelist page: 0\n"

// What bzip2 makes of crashLog, and xz and zstd of "hunter2".
var (
	bzip2Log = fromBase64("QlpoOTFBWSZTWWGO+g0AABJZgAAQQABAEC+lXQAgACKaPSMQPSFNMjExMR7jKHDv2UXlIOWPULCwVrIPEC80iPi7kinChIMMd9Bo")
	xzLog    = fromBase64("/Td6WFoAAATm1rRGAgAhARYAAAB0L+WjAQAHaHVudGVyMgoA7bnE6S8KsNAAASAIuxnZux+2830BAAAAAARZWg==")
	zstdLog  = fromBase64("KLUv/QRYQQAAaHVudGVyMgqpCpfp")
)

func fromBase64(s string) string {
	raw, _ := base64.StdEncoding.DecodeString(s)
	return string(raw)
}

func gzipped(s string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(s))
	_ = w.Close()
	return packed.String()
}

func TestLogsAsTheyAreKeptAndPassedOn(t *testing.T) {
	for name, c := range map[string]struct {
		log          string
		first, lines int
	}{
		"gzip":               {gzipped(crashLog), 2, 1},
		"bzip2":              {bzip2Log, 2, 1},
		"twice":              {gzipped(gzipped(crashLog)), 2, 1},
		"joined":             {"quiet\n" + gzipped(crashLog) + gzipped(crashLog) + crashLog + bzip2Log, 3, 4},
		"truncated in place": {strings.Repeat("\x00", 5000) + crashLog, 2, 1},
		"from a web page":    {strings.ReplaceAll(crashLog, " ", "\u00a0"), 2, 1},
		"like bzip2":         {"BZh is a host\n" + crashLog, 3, 1},
	} {
		if seen, err := sightingsIn(strings.NewReader(c.log)); err != nil || len(seen) != 1 || seen[0].FirstLine != c.first || seen[0].Lines != c.lines {
			t.Errorf("%s gives %+v, %v", name, seen, err)
		}
	}
}

func TestWhatIsNoLogDoesNotPassForACleanOne(t *testing.T) {
	noise := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	const hint = "Hint: You are currently not seeing messages from other users and the system.\n" +
		"      Users in groups 'adm', 'systemd-journal' can see all messages.\n      Pass -q to turn off this notice.\n"
	for log, want := range map[string]string{
		"":                          "is empty",
		"\ufeff \r\n\n":             "is empty",
		gzipped(""):                 "is empty",
		hint + "-- No entries --\n": "is empty",
		"No journal files were found.\n-- No entries --\n": "is empty",
		xzLog:                               "xzcat FILE | statedoctor explain -",
		zstdLog:                             "compressed with zstd",
		crashLog + xzLog:                    "what follows line 2 is compressed with xz",
		"PK\x03\x04hunter2":                 "a zip archive",
		"LPKSHHRH\x00\x00hunter2":           "journalctl --file",
		gzipped(crashLog)[:30]:              "gzip, and cannot be unpacked",
		bzip2Log[:30]:                       "bzip2, and cannot be unpacked",
		gzipped(gzipped(gzipped(crashLog))): "zcat FILE",
		string(noise):                       "is not text",
		"h\x00u\x00n\x00t\x00\n\x00":        "UTF-16",
	} {
		if _, err := sightingsIn(strings.NewReader(log)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.30q gives %v, want %q", log, err, want)
		}
	}
	for _, quiet := range []string{"ok", "-- Boot 1 --\n\x1b[0mstarted\n", "caf\xe9\n", "\x00\x00started\n\x00\x00"} {
		if seen, err := sightingsIn(strings.NewReader(quiet)); err != nil || len(seen) > 0 {
			t.Errorf("%q gives %v, %v", quiet, seen, err)
		}
	}
}

func sightingsIn(r io.Reader) ([]Sighting, error) {
	log, err := ReadLog(r, func(string) string { return "" })
	return log.Sightings, err
}
