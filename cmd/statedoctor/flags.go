package main

import (
	"fmt"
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

func formatFlag(more ...string) cli.Flag {
	formats := append([]string{formatTable, formatJSON}, more...)
	return &cli.StringFlag{
		Name: "format", Value: formatTable, Usage: "`AS` " + strings.Join(formats, "|"), DefaultText: formatTable,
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
	return &cli.DurationFlag{
		Name: "timeout", Value: limit, Usage: usage,
		Action: func(_ *cli.Context, d time.Duration) error {
			if d <= 0 {
				return fmt.Errorf("--timeout is %s, and must be above zero", d)
			}
			return nil
		},
	}
}

func gatherTimeoutFlag() cli.Flag { return timeoutFlag(time.Minute, "`TIME` allowed for evidence") }
func liveFlag() cli.Flag          { return switchFlag("live", "read beside a running agent, with no lock") }
func secretsFlag(usage string) cli.Flag {
	return switchFlag("show-secrets", usage)
}

func bundleFlag() cli.Flag {
	return &cli.StringFlag{Name: "bundle", Usage: "read `FILE` instead of this machine", TakesFile: true}
}

// nodeFlags puts a command's own flags before those of every command that works on a node.
func nodeFlags(own ...cli.Flag) []cli.Flag {
	text := func(name, usage string, file bool) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: usage, Category: connection, TakesFile: file}
	}
	return append(own,
		&cli.StringSliceFlag{Name: "config", Usage: "agent config `PATH`, repeatable (/etc/nomad.d)", TakesFile: true, KeepSpace: true},
		switchFlag("offline", "ask no server"),
		switchFlag("verbose", "unfold everything, with its evidence"),
		switchFlag("no-color", "never use colour"),
		text("address", "Nomad API `ADDR` ($NOMAD_ADDR)", false),
		text("region", "Nomad `REGION` ($NOMAD_REGION)", false),
		text("namespace", "ignored: every `NAME` is checked", false),
		text("token", "ACL `TOKEN` ($NOMAD_TOKEN)", false),
		text("token-file", "`FILE` that holds the ACL token", true),
		text("ca-cert", "CA `FILE` ($NOMAD_CACERT)", true),
		text("ca-path", "`DIR` of CA files ($NOMAD_CAPATH)", true),
		text("client-cert", "certificate `FILE` ($NOMAD_CLIENT_CERT)", true),
		text("client-key", "key `FILE` ($NOMAD_CLIENT_KEY)", true),
		text("tls-server-name", "server `NAME` ($NOMAD_TLS_SERVER_NAME)", false),
		&cli.BoolFlag{Name: "tls-skip-verify", Usage: "trust any server ($NOMAD_SKIP_VERIFY)", Category: connection, DisableDefaultText: true},
		text("consul-address", "Consul agent `ADDR` ($CONSUL_HTTP_ADDR)", false),
	)
}
