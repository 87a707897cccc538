package firewall

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// entries has, for each shared chain, the built-in chains from which the plugins jump to it.
var entries = map[string][]string{
	node.HostPortChain: {"PREROUTING", "OUTPUT"},
	node.HairpinChain:  {"POSTROUTING"},
	node.ForwardChain:  {"FORWARD"},
}

// idleChains lists the shared chains of one iptables table that are there but do nothing,
// as after a reload that emptied only the built-in chains.
func (s Ruleset) idleChains() (idle []node.Chain) {
	for _, chain := range s.chains {
		cutOff := slices.ContainsFunc(entries[chain.Name], func(from string) bool {
			return !slices.ContainsFunc(s.rules, func(r parsedRule) bool { return r.Chain.Name == from && r.jump == chain.Name })
		})
		emptied := (chain.Name == node.AdminChain || chain.Name == node.MarkChain) && s.lengths[chain.Name] == 0
		if cutOff || emptied || chain.Name == node.MarkChain && s.lengths[node.HairpinChain] == 0 {
			idle = append(idle, chain)
		}
	}
	return idle
}

// Idle returns the shared chains that traffic no longer reaches, or that have lost Nomad's own rule.
func (s Ruleset) Idle() []node.Chain { return s.idle }
