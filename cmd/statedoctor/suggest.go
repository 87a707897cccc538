package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/text"
)

// suggest is another command on the same node, ready to paste.
func suggest(c *cli.Context, command []string, dir string, flags ...[]string) string {
	words := append([]string{"statedoctor"}, command...)
	if strings.HasPrefix(dir, "-") {
		dir = "./" + dir
	}
	if dir != "" {
		words = append(words, dir)
	}
	return text.Command(slices.Concat(words, configFlags(c), slices.Concat(flags...))...)
}

// sameNode is suggest for a command of one word, with some of this one's flags.
func sameNode(c *cli.Context, command, dir string, names ...string) string {
	return suggest(c, []string{command}, dir, carried(c, names...))
}

// repairCommandLine is `repair` on the same node, reached in the same way.
func repairCommandLine(c *cli.Context, dir string, flags ...string) string {
	return suggest(c, []string{"repair"}, dir, flags, connectionFlags(c))
}

func configFlags(c *cli.Context) (words []string) {
	for _, path := range c.StringSlice("config") {
		words = append(words, "--config="+path)
	}
	return words
}

// connectionFlags leaves out --token, which is a secret.
func connectionFlags(c *cli.Context) []string {
	return carried(c, "offline", "own-services", "address", "region", "token-file",
		"ca-cert", "ca-path", "client-cert", "client-key", "tls-server-name", "tls-skip-verify", "consul-address")
}

// carried repeats the named flags that were given, except an address with a password.
func carried(c *cli.Context, names ...string) (words []string) {
	for _, name := range names {
		if value := c.String(name); c.IsSet(name) && (!strings.HasSuffix(name, "address") || !strings.Contains(value, "@")) {
			words = append(words, strings.TrimSuffix("--"+name+"="+value, "=true"))
		}
	}
	return words
}
