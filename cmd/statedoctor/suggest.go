package main

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/text"
)

// suggest is another command on the same node, reached in the same way, and ready to paste.
func (o *options) suggest(command []string, flags ...string) string {
	words := append([]string{"statedoctor"}, command...)
	if strings.HasPrefix(o.dir, "-") {
		words = append(words, "./"+o.dir)
	} else if o.dir != "" {
		words = append(words, o.dir)
	}
	for _, path := range o.configs {
		words = append(words, "--config="+path)
	}
	// --token is left out, since it is a secret.
	same := o.carried("unit", "offline", "address", "region", "token-file", "ca-cert", "ca-path", "client-cert", "client-key", "tls-server-name", "tls-skip-verify", "consul-address")
	if command[0] != "undo" {
		same = append(same, o.carried("own-services")...)
	}
	return text.Command(slices.Concat(words, flags, same)...)
}

func (o *options) suggestRepair(flags ...string) string {
	return o.suggest([]string{"repair"}, flags...)
}

// carried repeats the named flags that were given, except an address with a password.
func (o *options) carried(names ...string) (words []string) {
	for _, name := range names {
		if value, given := o.given[name]; given && (!strings.HasSuffix(name, "address") || !strings.Contains(value, "@")) {
			words = append(words, strings.TrimSuffix("--"+name+"="+value, "=true"))
		}
	}
	return words
}
