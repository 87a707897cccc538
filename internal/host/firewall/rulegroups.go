package firewall

import (
	"cmp"
	"crypto/sha512"
	"encoding/hex"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/host/cni"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// The nftables tables that all containers share.
const (
	nftMasqTable = "cni_plugins_masquerade"
	nftPortTable = "cni_hostport"
)

// Ruleset is what the firewall holds, in every back end.
type Ruleset struct {
	chains []node.Chain
	rules  []parsedRule
	// lengths counts every rule in each chain of one iptables table, the plugins' or not.
	lengths map[string]int
	idle    []node.Chain
	// routing has every rule of one iptables nat table, by chain.
	routing    map[string][]string
	diversions []node.Diversion
}

// parsedRule is a rule with the parts that say whose it is and what it does.
type parsedRule struct {
	node.Rule
	handle int // nftables only
	// position counts the rules before it in its chain; iptables only.
	position int
	comment  string
	// jump is the chain or verdict that it leads to; iptables only.
	jump string
	// source and destination are set where the rule matches one address.
	source, destination netip.Addr
	protocol            string
	port                uint16
	dnat                netip.AddrPort
}

func (r parsedRule) jumpChain() node.Chain {
	chain := r.Chain
	chain.Name = r.jump
	return chain
}

// attachment is one container on one network.
type attachment struct{ network, owner string }

func hexHash(text string) string {
	sum := sha512.Sum512([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// chainNames returns the names of the bridge plugin's and the portmap plugin's chains.
func (a attachment) chainNames() [2]string {
	hash := hexHash(a.network + a.owner)
	return [2]string{"CNI-" + hash, "CNI-DN-" + hash[:21]}
}

// nftHash starts the comment of a masquerade rule, and survives where a long name cuts off the rest.
func (a attachment) nftHash() string {
	return hexHash(a.network)[:16] + "-" + hexHash("eth0:" + a.owner)[:16]
}

var (
	iptablesComment = regexp.MustCompile(`^(?:dnat )?name: "([^"]+)" id: "([^"]+)"$`)
	nftMasqComment  = regexp.MustCompile(`^[0-9a-f-]{33}, net: (\S+), if: \S+, id: (\S{36,})$`)
)

// ownership knows whose each chain and rule is.
type ownership struct {
	// byName is keyed by chain name and by nftHash.
	byName map[string]attachment
	// networkOf places the nftables portmap rules, whose comment is the ID alone.
	networkOf map[string]string
	// ours says whether an attachment can be an allocation's: other runtimes use UUIDs too.
	ours func(attachment) bool
}

func (s Ruleset) ownership(files cni.State, hinted map[string]bool) ownership {
	networks := map[string]bool{node.BridgeNetwork: true}
	for _, network := range files.Networks {
		networks[network.Name] = true
	}
	o := ownership{
		byName:    map[string]attachment{},
		networkOf: map[string]string{},
		ours: func(a attachment) bool {
			return uuid.Is(a.owner) && (networks[a.network] || a.network == "" || hinted[a.owner])
		},
	}
	seen := map[attachment]bool{}
	learn := func(a attachment) {
		if !seen[a] {
			seen[a] = true
			names := a.chainNames()
			o.byName[names[0]], o.byName[names[1]], o.byName[a.nftHash()] = a, a, a
		}
	}
	attached := func(a attachment) {
		learn(a)
		o.networkOf[a.owner] = a.network
	}
	for _, r := range files.Reservations {
		attached(attachment{r.Network, r.Owner})
	}
	for _, r := range files.Results {
		attached(attachment{r.Network, r.Owner})
	}
	for _, r := range s.rules {
		pattern := iptablesComment
		if r.Chain.Backend == node.NFTables {
			pattern = nftMasqComment
		}
		if m := pattern.FindStringSubmatch(r.comment); m != nil {
			attached(attachment{m[1], m[2]})
		}
	}
	for id := range hinted {
		for network := range networks {
			learn(attachment{network, id})
		}
	}
	return o
}

func (o ownership) ofChain(c node.Chain) (attachment, bool) {
	a, ok := o.byName[c.Name]
	return a, ok && c.Table == "nat" && o.ours(a)
}

func (o ownership) ofRule(r parsedRule) (attachment, bool) {
	switch {
	case r.Chain.Backend != node.NFTables:
		if a, ok := o.ofChain(r.Chain); ok {
			return a, true
		}
		// A jump from anywhere else is not the plugins' work.
		a, ok := o.ofChain(r.jumpChain())
		return a, ok && (r.Chain.Name == "POSTROUTING" || r.Chain.Name == node.HostPortChain)
	case r.Chain.Table == nftPortTable:
		a := attachment{o.networkOf[r.comment], r.comment}
		return a, o.ours(a)
	}
	hash, _, _ := strings.Cut(r.comment, ",")
	a, ok := o.byName[hash]
	if m := nftMasqComment.FindStringSubmatch(r.comment); !ok && m != nil {
		a, ok = attachment{m[1], m[2]}, true
	}
	return a, ok && o.ours(a)
}

// accepted returns the address of one of the firewall plugin's two rules.
func (r parsedRule) accepted() (netip.Addr, bool) {
	if r.Chain.Table != "filter" || r.Chain.Name != node.ForwardChain {
		return netip.Addr{}, false
	}
	host := func(ip netip.Addr) string { return netip.PrefixFrom(ip, ip.BitLen()).String() }
	if r.source.IsValid() {
		return r.source, r.Spec == "-s "+host(r.source)+" -j ACCEPT"
	}
	return r.destination, r.Spec == "-d "+host(r.destination)+" -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
}

// Groups sorts the rules by allocation, followed by the accept rules by address.
func (s Ruleset) Groups(files cni.State, hinted map[string]bool) []node.RuleGroup {
	if len(s.chains) == 0 {
		return nil
	}
	o := s.ownership(files, hinted)
	owned, accepts := map[attachment]*node.RuleGroup{}, map[netip.Addr]*node.RuleGroup{}
	group := func(a attachment) *node.RuleGroup {
		if owned[a] == nil {
			owned[a] = &node.RuleGroup{Network: a.network, Owner: a.owner}
		}
		return owned[a]
	}
	for _, chain := range s.chains {
		if a, ok := o.ofChain(chain); ok {
			group(a).Chains = append(group(a).Chains, chain)
		}
	}
	order := s.precedence()
	for i, r := range s.rules {
		if a, ok := o.ofRule(r); ok {
			addRule(group(a), r, order[i])
		} else if ip, ok := r.accepted(); ok {
			if accepts[ip] == nil {
				accepts[ip] = &node.RuleGroup{Addresses: []netip.Addr{ip}}
			}
			accepts[ip].Rules = append(accepts[ip].Rules, r.Rule)
		}
	}
	var groups []node.RuleGroup
	for _, g := range owned {
		slices.SortFunc(g.Addresses, netip.Addr.Compare)
		g.Addresses = slices.Compact(g.Addresses)
		groups = append(groups, *g)
	}
	slices.SortFunc(groups, func(a, b node.RuleGroup) int {
		return cmp.Or(strings.Compare(a.Owner, b.Owner), strings.Compare(a.Network, b.Network))
	})
	for _, ip := range slices.SortedFunc(maps.Keys(accepts), netip.Addr.Compare) {
		groups = append(groups, *accepts[ip])
	}
	return groups
}

// precedence ranks, from 1, the DNAT rules that traffic can reach, by their index in s.rules.
func (s Ruleset) precedence() map[int]int {
	dnats := map[node.Chain][]int{}
	for i, r := range s.rules {
		if r.dnat.IsValid() {
			dnats[r.Chain] = append(dnats[r.Chain], i)
		}
	}
	order := map[int]int{}
	rank := func(chain node.Chain, protocol string) {
		for _, i := range dnats[chain] {
			if order[i] == 0 && (protocol == "" || protocol == s.rules[i].protocol) {
				order[i] = len(order) + 1
			}
		}
	}
	for _, r := range s.rules {
		if r.Chain.Name == node.HostPortChain {
			rank(r.jumpChain(), r.protocol)
		}
	}
	for _, family := range []string{"ip", "ip6"} {
		rank(node.Chain{Backend: node.NFTables, Family: family, Table: nftPortTable, Name: "hostip_hostports"}, "")
		rank(node.Chain{Backend: node.NFTables, Family: family, Table: nftPortTable, Name: "hostports"}, "")
	}
	return order
}

func addRule(g *node.RuleGroup, r parsedRule, order int) {
	g.Rules = append(g.Rules, r.Rule)
	if r.source.IsValid() && (r.Chain.Name == "POSTROUTING" || r.Chain.Table == nftMasqTable) {
		g.Addresses = append(g.Addresses, r.source)
	}
	if r.dnat.IsValid() {
		g.Addresses = append(g.Addresses, r.dnat.Addr())
	}
	if order > 0 {
		forward := node.PortForward{Protocol: r.protocol, HostPort: r.port, Target: r.dnat, Backend: r.Chain.Backend, Order: order}
		if !r.destination.IsUnspecified() {
			forward.HostIP = r.destination
		}
		g.Ports = append(g.Ports, forward)
	}
}
