package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// The output formats.
const (
	formatTable      = "table"
	formatJSON       = "json"
	formatPrometheus = "prometheus"
)

const connection = "Connection (as for the nomad CLI):"

// The library shows a repeatable flag twice, which leaves half of each line for the text.
func init() {
	describe, repeat := cli.FlagStringer, regexp.MustCompile(` \[ --.* \]\t`)
	cli.FlagStringer = func(f cli.Flag) string { return repeat.ReplaceAllString(describe(f), "\t") }
}

func formatFlag(more ...string) cli.Flag {
	formats := append([]string{formatTable, formatJSON}, more...)
	return &cli.StringFlag{
		Name: "format", Value: formatTable, Usage: "output `FORMAT`: " + strings.Join(formats, ", "), DefaultText: formatTable,
		Action: func(_ *cli.Context, format string) error {
			if !slices.Contains(formats, format) {
				return fmt.Errorf("--format is %q, and must be one of %s", format, strings.Join(formats, ", "))
			}
			return nil
		},
	}
}

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func timeoutFlag(limit time.Duration, usage string) cli.Flag {
	return durationFlag("timeout", limit, usage)
}

func durationFlag(name string, limit time.Duration, usage string) cli.Flag {
	return &cli.DurationFlag{
		Name: name, Value: limit, Usage: usage,
		Action: func(_ *cli.Context, d time.Duration) error {
			if d <= 0 {
				return fmt.Errorf("--%s is %s, and must be above zero", name, d)
			}
			return nil
		},
	}
}

func gatherTimeoutFlag() cli.Flag {
	return timeoutFlag(time.Minute, "stop reading sources after `TIME`")
}
func liveFlag() cli.Flag { return switchFlag("live", "read while the agent is running; takes no lock") }
func secretsFlag(usage string) cli.Flag {
	return switchFlag("show-secrets", usage)
}

func bundleFlag() cli.Flag {
	return &cli.StringFlag{Name: "bundle", Usage: "read the bundle `FILE` instead of this machine", TakesFile: true}
}

// nodeFlags puts a command's own flags before those of every command that works on a node.
func nodeFlags(own ...cli.Flag) []cli.Flag {
	text := func(name, usage string, file bool) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: usage, Category: connection, TakesFile: file}
	}
	return append(own,
		&cli.StringSliceFlag{Name: "config", Usage: "agent config `PATH`; can be repeated (/etc/nomad.d)", TakesFile: true, KeepSpace: true},
		switchFlag("offline", "do not contact the Nomad servers, Consul or Vault"),
		switchFlag("own-services", "look up this node's services, not the whole catalog"),
		switchFlag("verbose", "show every finding in full, with its evidence"),
		switchFlag("no-color", "never use colour"),
		text("address", "`ADDR` of Nomad's HTTP API ($NOMAD_ADDR)", false),
		text("region", "Nomad `REGION` ($NOMAD_REGION)", false),
		text("namespace", "`NAME` is ignored: all namespaces are checked", false),
		text("token", "ACL `TOKEN` ($NOMAD_TOKEN)", false),
		text("token-file", "read the ACL token from `FILE`", true),
		text("ca-cert", "CA certificate `FILE` ($NOMAD_CACERT)", true),
		text("ca-path", "`DIR` of CA certificates ($NOMAD_CAPATH)", true),
		text("client-cert", "client certificate `FILE` ($NOMAD_CLIENT_CERT)", true),
		text("client-key", "client key `FILE` ($NOMAD_CLIENT_KEY)", true),
		text("tls-server-name", "TLS server `NAME` ($NOMAD_TLS_SERVER_NAME)", false),
		&cli.BoolFlag{Name: "tls-skip-verify", Usage: "do not verify certificates ($NOMAD_SKIP_VERIFY)", Category: connection, DisableDefaultText: true},
		text("consul-address", "`ADDR` of the Consul agent ($CONSUL_HTTP_ADDR)", false),
	)
}
