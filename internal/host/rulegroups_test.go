package host

import (
	"net/netip"
	"strings"
	"testing"
)

var natTable = table{IPTablesNFT, "ip", "nat"}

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

func parseTable(t *testing.T, in table, text string) ruleset {
	t.Helper()
	s, err := in.parseIPTables("*" + in.name + "\n" + text + "COMMIT\n")
	must(t, err)
	return s
}

func TestChainNames(t *testing.T) {
	equal(t, attachment{"nomad", idA}.chainNames(), [2]string{"CNI-ee885b6bae0b74d19d5943bf", "CNI-DN-ee885b6bae0b74d19d594"})
}

func TestGroupsAndPrecedence(t *testing.T) {
	groups := parseTable(t, natTable,
		natText(attachment{"nomad", idB}, "172.26.64.2")+
			natText(attachment{"podman", podmanID}, "10.88.0.2")+
			natText(attachment{"mesos", "cccccccc" + idA[8:]}, "10.89.0.2")+
			natText(attachment{"nomad", idA}, "172.26.64.3")).groups(cniState{}, nil)
	if len(groups) != 2 {
		t.Fatalf("got %+v", groups)
	}
	second, first := groups[0], groups[1]
	equal(t, []int{len(first.Chains), len(first.Rules)}, []int{2, 5})
	equal(t, first.Addresses, []netip.Addr{ip("172.26.64.2")})
	equal(t, first.Ports, []PortForward{{"tcp", ip("10.0.0.1"), 8080, netip.MustParseAddrPort("172.26.64.2:80"), IPTablesNFT, 1}})
	equal(t, first.Ports[0].Shadows(second.Ports[0]), true)
	equal(t, second.Ports[0].Shadows(first.Ports[0]), false)
	second.Ports[0].HostIP = ip("10.0.0.2")
	equal(t, first.Ports[0].Shadows(second.Ports[0]), false)
}

func TestOrphanedChainIsFoundByItsHash(t *testing.T) {
	name := attachment{"nomad", idA}.chainNames()[1]
	s := parseTable(t, natTable, ":"+name+" - [0:0]\n-A "+name+" -p tcp -m tcp --dport 80 -j DNAT --to-destination 172.26.64.2:80\n")
	equal(t, s.groups(cniState{}, nil), nil)
	groups := s.groups(cniState{}, map[string]bool{idA: true})
	equal(t, groups[0].Chains, []Chain{natTable.chain(name)})
	equal(t, groups[0].Ports, nil) // nothing leads to it
}

func TestOnlyThePluginsAcceptRulesAreGrouped(t *testing.T) {
	groups := parseTable(t, table{IPTablesLegacy, "ip6", "filter"}, `:CNI-FORWARD - [0:0]
-A CNI-FORWARD -m comment --comment "CNI firewall plugin admin overrides" -j NOMAD-ADMIN
-A CNI-FORWARD -d fd00::2/128 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A CNI-FORWARD -s fd00::2/128 -j ACCEPT
-A CNI-FORWARD -s fd00::2/128 -p tcp -j ACCEPT
-A CNI-FORWARD -s fd00::/64 -j ACCEPT
-A FORWARD -s fd00::2/128 -j CNI-FORWARD
`).groups(cniState{}, nil)
	equal(t, []int{len(groups), len(groups[0].Rules)}, []int{1, 2})
	equal(t, groups[0].Addresses, []netip.Addr{ip("fd00::2")})
}

func TestNFTablesRulesOfALongNetworkName(t *testing.T) {
	a := attachment{strings.Repeat("n", 60), idA}
	comment := (a.nftHash() + ", net: " + a.network + ", if: eth0, id: " + idA)[:128]
	s, err := table{NFTables, "inet", nftMasqTable}.parseNFTables(`{"nftables":[{"chain":{"name":"masq_checks"}},
		{"rule":{"chain":"masq_checks","handle":7,"comment":"` + comment + `","expr":[
		{"match":{"op":"==","left":{"payload":{"protocol":"ip","field":"saddr"}},"right":"10.1.0.2"}},{"masquerade":null}]}}]}`)
	must(t, err)
	groups := s.groups(cniState{networks: []Network{{Name: a.network}}}, map[string]bool{idA: true})
	equal(t, groups[0].Owner, idA)
	equal(t, groups[0].Addresses, []netip.Addr{ip("10.1.0.2")})
}

func TestUnlistableTableIsAnError(t *testing.T) {
	if _, err := natTable.parseIPTables("# Table `nat' is incompatible, use 'nft' tool.\n"); err == nil {
		t.Error("it passed as empty")
	}
}

func TestRuleChangesAreGuarded(t *testing.T) {
	text := natText(attachment{"nomad", idA}, "172.26.64.2")
	g := parseTable(t, natTable, text).groups(cniState{}, nil)[0]
	for _, added := range []string{"-A OUTPUT -j " + g.Chains[0].Name, "-A " + g.Chains[1].Name + " -j RETURN"} {
		_, err := g.removal(natTable, parseTable(t, natTable, text+added+"\n"))
		wantError(t, err, ErrChanged)
	}
	_, err := g.restoral(natTable, ruleset{})
	wantError(t, err, ErrChanged)
	wantError(t, fakeHost(t).RemoveRules(t.Context(), g), ErrUnavailable)

	for _, bad := range []RuleGroup{
		{Owner: idA, Chains: []Chain{natTable.chain(hostPortChain)}},
		{Rules: []Rule{{natTable.chain("POSTROUTING"), "-j RETURN\n-F"}}},
	} {
		if _, err := bad.tables(); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}
