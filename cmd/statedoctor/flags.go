package main

import (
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

const connectionCategory = "Connection (as for the nomad CLI):"

// The library shows a repeatable flag twice, which leaves half of each line for the text.
func init() {
	describe, repeat := cli.FlagStringer, regexp.MustCompile(` \[ --.* \]\t`)
	cli.FlagStringer = func(f cli.Flag) string { return repeat.ReplaceAllString(describe(f), "\t") }
}

func formatFlag(more ...string) cli.Flag {
	formats := append([]string{formatTable, formatJSON}, more...)
	return &cli.StringFlag{Name: "format", Value: formatTable, Usage: "output `FORMAT`: " + strings.Join(formats, ", "), DefaultText: formatTable}
}

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, DisableDefaultText: true}
}

func timeoutFlag(limit time.Duration, usage string) cli.Flag {
	return durationFlag("timeout", limit, usage)
}

func durationFlag(name string, limit time.Duration, usage string) cli.Flag {
	return &cli.DurationFlag{Name: name, Value: limit, Usage: usage}
}

func gatherTimeoutFlag() cli.Flag {
	return timeoutFlag(time.Minute, "stop gathering facts after `TIME`")
}

func liveFlag() cli.Flag { return switchFlag("live", "never stop or delay the agent") }

func ownServicesFlag() cli.Flag {
	return switchFlag("own-services", "skip the catalog search for forgotten services")
}

func verboseFlag() cli.Flag {
	return switchFlag("verbose", "show everything in full, with its evidence")
}

func noColorFlag() cli.Flag { return switchFlag("no-color", "never use colour") }

func bundleFlag() cli.Flag {
	return &cli.StringFlag{Name: "bundle", Usage: "read the bundle `FILE` instead of this machine", TakesFile: true}
}

func onlyFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "only", Usage: "apply only the fixes of `CHECK`; can be repeated"}
}

func skipFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "skip", Usage: "leave out the fixes of `CHECK`; can be repeated"}
}

func unitFlag() cli.Flag {
	return &cli.StringFlag{Name: "unit", Usage: "the agent's systemd `UNIT`, if it is not found"}
}

// scanFlags puts a command's own flags before those of every command that shows a scan's findings.
func scanFlags(own ...cli.Flag) []cli.Flag {
	return nodeFlags(append(own, gatherTimeoutFlag(), ownServicesFlag(), verboseFlag(), noColorFlag())...)
}

// nodeFlags puts a command's own flags before those of every command that works on a node and asks its servers.
func nodeFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, agentFlags(), []cli.Flag{switchFlag("offline", "do not contact the Nomad servers, Consul or Vault")},
		nomadAPIFlags(), []cli.Flag{connectionFlag("consul-address", "`ADDR` of the Consul agent ($CONSUL_HTTP_ADDR)")})
}

// agentFlags say which agent is meant.
func agentFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "config", Usage: "agent config `PATH`, if not found; can be repeated", TakesFile: true, KeepSpace: true},
		unitFlag(),
	}
}

// nomadAPIFlags lead to Nomad's HTTP API.
func nomadAPIFlags() []cli.Flag {
	return []cli.Flag{
		connectionFlag("address", "`ADDR` of Nomad's HTTP API ($NOMAD_ADDR)"),
		connectionFlag("region", "Nomad `REGION` ($NOMAD_REGION)"),
		connectionFlag("token", "ACL `TOKEN` ($NOMAD_TOKEN)"),
		connectionFlag("token-file", "read the ACL token from `FILE`"),
		connectionFlag("ca-cert", "CA certificate `FILE` ($NOMAD_CACERT)"),
		connectionFlag("ca-path", "`DIR` of CA certificates ($NOMAD_CAPATH)"),
		connectionFlag("client-cert", "client certificate `FILE` ($NOMAD_CLIENT_CERT)"),
		connectionFlag("client-key", "client key `FILE` ($NOMAD_CLIENT_KEY)"),
		connectionFlag("tls-server-name", "TLS server `NAME` ($NOMAD_TLS_SERVER_NAME)"),
		&cli.BoolFlag{Name: "tls-skip-verify", Usage: "do not verify certificates ($NOMAD_SKIP_VERIFY)", Category: connectionCategory, DisableDefaultText: true},
	}
}

func connectionFlag(name, usage string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, Category: connectionCategory, TakesFile: candidatesFor(usage).Files}
}
