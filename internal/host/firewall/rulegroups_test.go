package firewall

import (
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/cni"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

var natTable = table{node.IPTablesNFT, "ip", "nat"}

// natText is an allocation's rules as the plugins write them, for a given network and ID.
func natText(a attachment, address string) string {
	names := a.chainNames()
	return strings.NewReplacer("$MASQ", names[0], "$DNAT", names[1], "$IP", address,
		"$WHO", `name: \"`+a.network+`\" id: \"`+a.owner+`\"`).Replace(`:$MASQ - [0:0]
:$DNAT - [0:0]
-A POSTROUTING -s $IP/32 -m comment --comment "$WHO" -j $MASQ
-A $MASQ ! -d 224.0.0.0/4 -m comment --comment "$WHO" -j MASQUERADE
-A CNI-HOSTPORT-DNAT -p tcp -m comment --comment "dnat $WHO" -m multiport --dports 8080 -j $DNAT
-A $DNAT -s 127.0.0.1/32 -d 10.0.0.1/32 -p tcp -m tcp --dport 8080 -j CNI-HOSTPORT-SETMARK
-A $DNAT -d 10.0.0.1/32 -p tcp -m tcp --dport 8080 -j DNAT --to-destination $IP:80
`)
}

func parseTable(t *testing.T, in table, text string) Ruleset {
	t.Helper()
	s, err := in.parseIPTables("*" + in.name + "\n" + text + "COMMIT\n")
	Must(t, err)
	return s
}

func TestChainNames(t *testing.T) {
	Equal(t, attachment{"nomad", IDA}.chainNames(), [2]string{"CNI-ee885b6bae0b74d19d5943bf", "CNI-DN-ee885b6bae0b74d19d594"})
}

func TestGroupsAndPrecedence(t *testing.T) {
	groups := parseTable(t, natTable,
		natText(attachment{"nomad", IDB}, "172.26.64.2")+
			natText(attachment{"podman", PodmanID}, "10.88.0.2")+
			natText(attachment{"mesos", "cccccccc" + IDA[8:]}, "10.89.0.2")+
			natText(attachment{"nomad", IDA}, "172.26.64.3")).Groups(cni.State{}, nil)
	if len(groups) != 2 {
		t.Fatalf("got %+v", groups)
	}
	second, first := groups[0], groups[1]
	Equal(t, []int{len(first.Chains), len(first.Rules)}, []int{2, 5})
	Equal(t, first.Addresses, []netip.Addr{ip("172.26.64.2")})
	Equal(t, first.Ports, []node.PortForward{{Protocol: "tcp", HostIP: ip("10.0.0.1"), HostPort: 8080, Target: netip.MustParseAddrPort("172.26.64.2:80"), Backend: node.IPTablesNFT, Order: 1}})
	Equal(t, first.Ports[0].Shadows(second.Ports[0]), true)
	Equal(t, second.Ports[0].Shadows(first.Ports[0]), false)
	second.Ports[0].HostIP = ip("10.0.0.2")
	Equal(t, first.Ports[0].Shadows(second.Ports[0]), false)
}

func TestOrphanedChainIsFoundByItsHash(t *testing.T) {
	name := attachment{"nomad", IDA}.chainNames()[1]
	s := parseTable(t, natTable, ":"+name+" - [0:0]\n-A "+name+" -p tcp -m tcp --dport 80 -j DNAT --to-destination 172.26.64.2:80\n")
	Equal(t, s.Groups(cni.State{}, nil), nil)
	groups := s.Groups(cni.State{}, map[string]bool{IDA: true})
	Equal(t, groups[0].Chains, []node.Chain{natTable.chain(name)})
	Equal(t, groups[0].Ports, nil) // nothing leads to it
}

func TestOnlyThePluginsAcceptRulesAreGrouped(t *testing.T) {
	groups := parseTable(t, table{node.IPTablesLegacy, "ip6", "filter"}, `:CNI-FORWARD - [0:0]
-A CNI-FORWARD -m comment --comment "CNI firewall plugin admin overrides" -j NOMAD-ADMIN
-A CNI-FORWARD -d fd00::2/128 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A CNI-FORWARD -s fd00::2/128 -j ACCEPT
-A CNI-FORWARD -s fd00::2/128 -p tcp -j ACCEPT
-A CNI-FORWARD -s fd00::/64 -j ACCEPT
-A FORWARD -s fd00::2/128 -j CNI-FORWARD
`).Groups(cni.State{}, nil)
	Equal(t, []int{len(groups), len(groups[0].Rules)}, []int{1, 2})
	Equal(t, groups[0].Addresses, []netip.Addr{ip("fd00::2")})
}

func TestNFTablesRulesOfALongNetworkName(t *testing.T) {
	a := attachment{strings.Repeat("n", 60), IDA}
	comment := (a.nftHash() + ", net: " + a.network + ", if: eth0, id: " + IDA)[:128]
	s, err := table{node.NFTables, "inet", nftMasqTable}.parseNFTables(`{"nftables":[{"chain":{"name":"masq_checks"}},
		{"rule":{"chain":"masq_checks","handle":7,"comment":"` + comment + `","expr":[
		{"match":{"op":"==","left":{"payload":{"protocol":"ip","field":"saddr"}},"right":"10.1.0.2"}},{"masquerade":null}]}}]}`)
	Must(t, err)
	groups := s.Groups(cni.State{Networks: []node.CNINetwork{{Name: a.network}}}, map[string]bool{IDA: true})
	Equal(t, groups[0].Owner, IDA)
	Equal(t, groups[0].Addresses, []netip.Addr{ip("10.1.0.2")})
}

func TestUnlistableTableIsAnError(t *testing.T) {
	if _, err := natTable.parseIPTables("# Table `nat' is incompatible, use 'nft' tool.\n"); err == nil {
		t.Error("it passed as empty")
	}
}

func TestRuleChangesAreGuarded(t *testing.T) {
	text := natText(attachment{"nomad", IDA}, "172.26.64.2")
	g := parseTable(t, natTable, text).Groups(cni.State{}, nil)[0]
	for _, added := range []string{"-A OUTPUT -j " + g.Chains[0].Name, "-A " + g.Chains[1].Name + " -j RETURN"} {
		r, now := newRemoval([]node.RuleGroup{g}, make([]error, 1)), parseTable(t, natTable, text+added+"\n")
		r.holdChanged(now)
		WantError(t, r.errs[0], fsutil.ErrChanged)
		Equal(t, r.plan(now).empty(), true)
	}
	_, err := changeToRestore(g, natTable, Ruleset{})
	WantError(t, err, fsutil.ErrChanged)
	WantError(t, Remove(t.Context(), FakeHost(t), []node.RuleGroup{g})[0], machine.ErrUnavailable)

	for _, bad := range []node.RuleGroup{
		{Owner: IDA, Chains: []node.Chain{natTable.chain(node.HostPortChain)}},
		{Rules: []node.Rule{{Chain: natTable.chain("POSTROUTING"), Spec: "-j RETURN\n-F"}}},
	} {
		if _, err := tablesOf(bad); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestRulesAreNotRestoredOverAListener(t *testing.T) {
	h := FakeHost(t)
	const head = "  sl  local_address rem_address   st\n"
	Write(t, h.Root+"/proc/thread-self/net/tcp", head+"   0: 0100007F:1F91 0100007F:0050 01\n")
	Write(t, h.Root+"/proc/thread-self/net/tcp6", head+"   0: 00000000000000000000000000000000:1F90 00000000000000000000000000000000:0000 0A\n")
	restore := func(protocol string, port uint16) error {
		return Restore(t.Context(), h, node.RuleGroup{Owner: IDA, Ports: []node.PortForward{{Protocol: protocol, HostPort: port}}})
	}
	WantError(t, restore("tcp", 8080), fsutil.ErrChanged)
	// These get as far as the firewall, which a fake host lacks.
	WantError(t, restore("udp", 8080), machine.ErrUnavailable)
	WantError(t, restore("tcp", 8081), machine.ErrUnavailable)
	// A table that cannot be read may have a listener.
	Mkdir(t, h.Root+"/proc/thread-self/net/udp")
	WantError(t, restore("udp", 8080), syscall.EISDIR)
}

var ip = netip.MustParseAddr
