package cluster

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/agentconf"
)

func TestBadAddressKeepsItsPasswordToItself(t *testing.T) {
	o := &Caller{Options: &Options{}, Agent: &agentconf.Config{}}
	for _, address := range []string{
		"ftp://user:hunter2@host", "ftp://user:1/hunter2@host", "http://user:1/hunter2@host", "user:1?hunter2@host", "https://user:1#hunter2@host", "http://user:hunter2%@host",
	} {
		if _, err := o.nomadAddress(address); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestNomadAddress(t *testing.T) {
	o := &Caller{Options: &Options{}, Agent: &agentconf.Config{}}
	for address, want := range map[string]string{
		"http://user:1%2Fhunter2@host/ui": "http://host",
		" host ":                          "http://host:4646",
		"[::1]":                           "http://[::1]:4646",
		"host:1":                          "http://host:1",
		"https://host":                    "https://host",
		"unix:///run/api.sock":            "unix:///run/api.sock",
		":4646":                           "",
	} {
		if got, err := o.nomadAddress(address); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q is %q, want %q: %v", address, got, want, err)
		}
	}
}
