package node

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/text"
)

// Given is what the operator supplied, by a flag, a variable or a file. Advice
// does not ask for it again, and suggested commands carry the config's paths.
type Given struct {
	Address       bool `json:"address,omitempty"`
	Token         bool `json:"token,omitempty"`
	ConsulAddress bool `json:"consul_address,omitempty"`
	// Config says that the agent's config is known. ConfigPaths is empty if a command finds it by itself.
	Config      bool     `json:"config,omitempty"`
	ConfigPaths []string `json:"config_paths,omitempty"`
	// Observing says that the settings file lets the hooks change nothing, and wait for nothing.
	Observing bool `json:"observing,omitempty"`
}

// Command is a statedoctor command line for this node, ready to paste.
func (n *Node) Command(words ...string) string {
	words = slices.Concat([]string{"statedoctor"}, words, []string{n.Layout.DataDir})
	for _, path := range n.Given.ConfigPaths {
		words = append(words, "--config="+path)
	}
	return text.Command(words...)
}

// TokenHelp tells the operator how to give statedoctor a token with these rights.
func (n *Node) TokenHelp(rights string) string {
	if n.Given.Token {
		return "use a token that has " + rights
	}
	return "pass --token-file with a token that has " + rights
}

// serverHelp says what the operator can do so that the servers can be used.
func (n *Node) serverHelp() string {
	switch {
	case n.Offline:
		return "leave out --offline"
	case n.Identity.ID == "":
		return "see node.identity"
	case n.Cluster != nil && n.Cluster.Node != nil && n.Cluster.AllocProblem == "":
		return "let the agent reconnect, and scan again"
	}
	var flags []string
	for flag, given := range map[string]bool{"--address": n.Given.Address, "--config": n.Given.Config, "--token-file": n.Given.Token} {
		if !given {
			flags = append(flags, flag)
		}
	}
	help := "check that a server of this node's cluster is up and can be reached from here"
	if n.Given.Token {
		help += ", and that the token is valid there"
	}
	if slices.Sort(flags); len(flags) > 0 {
		help += "; or pass " + strings.Join(flags, " or ")
	}
	return help
}

func (n *Node) consulHelp() string {
	switch {
	case n.Offline:
		return "leave out --offline"
	case n.Given.ConsulAddress:
		return "check that the Consul agent runs at that address, and that CONSUL_HTTP_TOKEN is right if it has ACLs"
	}
	return "start the Consul agent, or pass --consul-address or CONSUL_HTTP_TOKEN"
}

func (n *Node) hostHelp() string {
	if len(n.Given.ConfigPaths) > 0 {
		return "run on the node itself"
	}
	return "run on the node itself, with --config if its directories are moved"
}
