package systemd

import (
	"path/filepath"
	"slices"
	"strings"
)

// AgentFlags are the flags of `nomad agent` that say where its files are, and what it is.
type AgentFlags struct {
	Configs                     []string
	DataDir, StateDir, AllocDir string
	Dev, Server                 bool
	// Complete is false if the command line may hide more: it runs a script, or has a $VARIABLE.
	Complete bool
}

// agentFlags reads a command line whose relative paths start at dir.
func agentFlags(args []string, dir string) (f AgentFlags) {
	at := slices.Index(args, "agent")
	if at < 1 {
		return f
	}
	f.Complete = !slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "$") })
	for i := at + 1; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		on := !joined || !slices.Contains([]string{"false", "f", "0"}, strings.ToLower(value))
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if !filepath.IsAbs(value) {
			value = filepath.Join("/", dir, value)
		}
		switch {
		case name == "server":
			f.Server = on
		case name == "dev" || strings.HasPrefix(name, "dev-"):
			f.Dev = f.Dev || on
		case strings.Contains(value, "$"):
		case name == "config":
			f.Configs = append(f.Configs, value)
		case name == "data-dir":
			f.DataDir = value
		case name == "state-dir":
			f.StateDir = value
		case name == "alloc-dir":
			f.AllocDir = value
		}
	}
	return f
}
