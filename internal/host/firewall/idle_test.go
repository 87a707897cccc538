package firewall

import (
	"strings"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestAChainIsIdleWithoutAnyOfItsSharedRules(t *testing.T) {
	const chains = ":CNI-HOSTPORT-DNAT - [0:0]\n:CNI-HOSTPORT-MASQ - [0:0]\n:CNI-FORWARD - [0:0]\n:NOMAD-ADMIN - [0:0]\n:CNI-HOSTPORT-SETMARK - [0:0]\n"
	rules := map[string]string{
		"-A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT\n":          node.HostPortChain,
		"-A OUTPUT -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT\n":              node.HostPortChain,
		"-A POSTROUTING -m comment --comment \"CNI portfwd\" -j CNI-HOSTPORT-MASQ\n": node.HairpinChain,
		"-A CNI-HOSTPORT-SETMARK -j MARK --set-xmark 0x2000/0x2000\n":                node.MarkChain,
		"-A CNI-HOSTPORT-MASQ -m mark --mark 0x2000/0x2000 -j MASQUERADE\n":          node.MarkChain,
		"-A FORWARD -j CNI-FORWARD\n":                                                node.ForwardChain,
		"-A NOMAD-ADMIN -d 172.26.64.0/20 -o nomad -j ACCEPT\n":                      node.AdminChain,
	}
	whole := chains
	for rule := range rules {
		whole += rule
	}
	Equal(t, parseTable(t, natTable, whole).idleChains(), nil)
	Equal(t, parseTable(t, natTable, "").idleChains(), nil)
	for rule, chain := range rules {
		Equal(t, parseTable(t, natTable, strings.Replace(whole, rule, "", 1)).idleChains(), []node.Chain{natTable.chain(chain)})
	}
}
