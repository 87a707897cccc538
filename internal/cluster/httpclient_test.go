package cluster

import (
	"strings"
	"testing"
)

func TestBadAddressKeepsItsPasswordToItself(t *testing.T) {
	for _, address := range []string{
		"ftp://user:hunter2@host", "ftp://user:1/hunter2@host", "http://user:1/hunter2@host", "user:1?hunter2@host", "https://user:1#hunter2@host", "http://user:hunter2%@host",
	} {
		if _, err := parseAddress(address, false); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", address, err)
		}
	}
	if u, err := parseAddress("http://user:1%2Fhunter2@host/ui", false); err != nil || u.Host != "host" {
		t.Errorf("an escaped password: %v, %v", u, err)
	}
}
