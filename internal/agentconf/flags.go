package agentconf

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Flags is what the command line of `nomad agent` sets. Meta, Consul and ConsulEnv may hold secrets.
type Flags struct {
	// Configs and the directories are absolute.
	Configs                                        []string
	DataDir, StateDir, AllocDir, AllocMountsDir    string
	PluginDir, HostVolumesDir, HostVolumePluginDir string

	Dev, Server, Client bool
	BootstrapExpect     int

	Region, Datacenter, NodeName, NodeClass, NodePool, BindAddr, NetworkInterface string

	Servers []string
	Meta    map[string]string
	Consul  Consul
	Vault   Vault
	// ConsulEnv is no part of the command line, but is read with it. See ConsulVariables.
	ConsulEnv map[string]string

	// Complete is false if the command line may hide more: it runs a script, or has a $VARIABLE.
	Complete bool
}

// NamesFiles reports whether the flags say anything of where the agent's files are.
func (f Flags) NamesFiles() bool { return len(f.Configs) > 0 || f.DataDir != "" || f.StateDir != "" }

// ParseFlags reads the command line of a process. Its relative paths start at dir, and are left out if dir is empty.
func ParseFlags(args []string, dir string) Flags {
	return parseFlags(args, dir, func(string) bool { return false })
}

// ParseUnexpandedFlags is ParseFlags for a line that systemd or a shell has yet to expand. It leaves out values with a variable.
func ParseUnexpandedFlags(args []string, dir string) Flags {
	return parseFlags(args, dir, func(arg string) bool { return strings.Contains(arg, "$") })
}

// parseFlags does not use package flag, which stops at the first flag that a later release has added.
func parseFlags(args []string, dir string, isUnknown func(string) bool) (f Flags) {
	at := slices.Index(args, "agent")
	if at < 1 {
		return f
	}
	f.Complete = !slices.ContainsFunc(args, isUnknown)
	switches, values := f.switches(), f.values(dir)
	for rest := args[at+1:]; len(rest) > 0; rest = rest[1:] {
		if !strings.HasPrefix(rest[0], "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(rest[0], "-"), "=")
		if set := switches[name]; set != nil {
			on, _ := strconv.ParseBool(value) // The agent would not start with another value.
			set(on || !joined)
		} else if set := values[name]; set != nil {
			if !joined && len(rest) > 1 {
				rest, value = rest[1:], rest[1]
			}
			if value != "" && !isUnknown(value) {
				set(value)
			}
		}
	}
	return f
}

func (f *Flags) switches() map[string]func(bool) {
	plain := func(to *bool) func(bool) { return func(on bool) { *to = on } }
	optional := func(to **bool) func(bool) { return func(on bool) { *to = &on } }
	dev := func(on bool) { f.Dev = f.Dev || on }
	return map[string]func(bool){
		"server": plain(&f.Server), "client": plain(&f.Client),
		"dev": dev, "dev-connect": dev, "dev-consul": dev, "dev-vault": dev,
		"consul-ssl": optional(&f.Consul.SSL), "consul-verify-ssl": optional(&f.Consul.VerifySSL),
		"consul-client-auto-join": optional(&f.Consul.ClientAutoJoin),
		"vault-enabled":           optional(&f.Vault.Enabled), "vault-tls-skip-verify": optional(&f.Vault.SkipVerify),
	}
}

func (f *Flags) values(dir string) map[string]func(string) {
	absolute := func(value string) string {
		switch {
		case strings.HasPrefix(value, "/"):
			return value
		case dir == "":
			return ""
		}
		return filepath.Join(dir, value)
	}
	word := func(to *string) func(string) { return func(value string) { *to = value } }
	path := func(to *string) func(string) { return func(value string) { *to = absolute(value) } }
	return map[string]func(string){
		"config": func(value string) {
			if value = absolute(value); value != "" {
				f.Configs = append(f.Configs, value)
			}
		},
		"data-dir": path(&f.DataDir), "state-dir": path(&f.StateDir), "alloc-dir": path(&f.AllocDir), "alloc-mounts-dir": path(&f.AllocMountsDir),
		"plugin-dir": path(&f.PluginDir), "host-volumes-dir": path(&f.HostVolumesDir), "host-volume-plugin-dir": path(&f.HostVolumePluginDir),

		"region": word(&f.Region), "dc": word(&f.Datacenter), "node": word(&f.NodeName), "node-class": word(&f.NodeClass), "node-pool": word(&f.NodePool),
		"bind": word(&f.BindAddr), "network-interface": word(&f.NetworkInterface),
		"bootstrap-expect": func(value string) { f.BootstrapExpect, _ = strconv.Atoi(value) },
		"servers":          func(value string) { f.Servers = strings.Split(value, ",") },
		"meta": func(pair string) {
			if f.Meta == nil {
				f.Meta = map[string]string{}
			}
			key, value, _ := strings.Cut(pair, "=")
			f.Meta[key] = value
		},

		"consul-address": word(&f.Consul.Address), "consul-token": word(&f.Consul.Token), "consul-auth": word(&f.Consul.Auth),
		"consul-ca-file": path(&f.Consul.CAFile), "consul-cert-file": path(&f.Consul.CertFile), "consul-key-file": path(&f.Consul.KeyFile),
		"consul-server-service-name": word(&f.Consul.ServerService),

		"vault-address": word(&f.Vault.Address), "vault-namespace": word(&f.Vault.Namespace), "vault-tls-server-name": word(&f.Vault.ServerName),
		"vault-ca-file": path(&f.Vault.CAFile), "vault-ca-path": path(&f.Vault.CAPath),
		"vault-cert-file": path(&f.Vault.CertFile), "vault-key-file": path(&f.Vault.KeyFile),
	}
}

// asFile is the flags as a last config file, which is how the agent merges them.
func (f Flags) asFile() Config {
	c := Config{
		DataDir: f.DataDir, StateDir: f.StateDir, AllocDir: f.AllocDir, AllocMountsDir: f.AllocMountsDir,
		IsServer: f.Server, BootstrapExpect: f.BootstrapExpect, Region: f.Region, BindAddr: f.BindAddr, NetworkInterface: f.NetworkInterface,
		NodeName: f.NodeName, Datacenter: f.Datacenter, NodeClass: f.NodeClass, NodePool: f.NodePool,
		Servers: f.Servers, Meta: f.Meta, Consul: f.Consul,
	}
	if f.Vault != (Vault{}) {
		f.Vault.Name = node.DefaultVault
		c.Vaults = []Vault{f.Vault}
	}
	return c
}
