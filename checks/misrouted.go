package checks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var misroutedPort = Check{
	ID:    "port.misrouted",
	Title: "a running allocation's port does not lead to it",
	Finds: "A forwarding rule takes the traffic for one of an allocation's ports first: another allocation's, or any other in " +
		"iptables that applies to every caller. For a task in the host's network, a rule that is no allocation's is a notice, " +
		"since the task may have made it. The check also warns of a port that Docker has published and no longer listens on. It " +
		"does not see a diverted UDP port, a rule that drops traffic, or another program's native nftables rules.",
	Fixes:   "You get advice. cni.stale-rules removes the rules of a dead allocation.",
	Symptom: "a running allocation's port is refused, or another program answers on it",
	needs:   node.State | node.Processes,
	breaks:  Error,
	start:   atStart{harm: costsNothing},
	run: func(n *node.Node, found func(Finding)) {
		if n.Host.Own == nil {
			return
		}
		rules := indexPortRules(n)
		eachAlloc(func(_ *node.Node, a *node.Alloc, found func(Finding)) {
			if !a.Serves() {
				return
			}
			for _, port := range a.Local.Ports {
				if f, taken := rules.taker(n, a, port); taken {
					f.Subject = strconv.Itoa(port.Value)
					found(f)
				}
			}
			for _, c := range a.OwnContainers("") {
				// The engine may be on another machine.
				_, here := a.ContainerNamespace(c)
				if i := slices.IndexFunc(c.Net.Published, func(p node.MappedPort) bool { return rules.unserved[p] }); i >= 0 && here {
					found(unservedPort(a, c, c.Net.Published[i]))
				}
			}
		})(n, found)
	},
}

// portRules has, by host port, all that may take its traffic.
type portRules struct {
	forwards   map[uint16][]portClaim
	diversions map[uint16][]node.Diversion
	unserved   map[node.MappedPort]bool
}

func indexPortRules(n *node.Node) portRules {
	r := portRules{map[uint16][]portClaim{}, map[uint16][]node.Diversion{}, map[node.MappedPort]bool{}}
	for _, a := range n.AllAllocs() {
		// One that is being stopped gives its ports up by itself.
		if len(a.Rules) == 0 || a.InMotion() || a.Ours() && !a.MeantToRun() && a.Alive() != node.No {
			continue
		}
		for _, group := range a.Rules {
			for _, forward := range group.Ports {
				if inForce(n, forward) {
					r.forwards[forward.HostPort] = append(r.forwards[forward.HostPort], portClaim{a, &forward})
				}
			}
		}
	}
	for _, d := range n.Host.Diversions {
		r.diversions[d.HostPort] = append(r.diversions[d.HostPort], d)
	}
	for _, port := range n.Host.Own.Unserved {
		r.unserved[port] = true
	}
	return r
}

// taker finds a rule that takes a port's traffic first. It looks only at TCP: Nomad reserves each port for UDP too,
// whether or not the task uses that.
func (r portRules) taker(n *node.Node, a *node.Alloc, port boltstate.Port) (Finding, bool) {
	own := node.MappedPort{Protocol: "tcp", HostIP: node.ParseAddress(port.HostIP), HostPort: uint16(port.Value)}
	if !own.HostIP.IsValid() {
		return Finding{}, false
	}
	meets := func(c portClaim) bool {
		p := c.forward
		return own.Overlaps(node.MappedPort{Protocol: p.Protocol, HostIP: p.HostIP, HostPort: p.HostPort}) && p.Target.Addr().Is4() == own.HostIP.Is4()
	}
	claims := slices.DeleteFunc(slices.Clone(r.forwards[own.HostPort]), func(c portClaim) bool { return !meets(c) })
	mine := slices.IndexFunc(claims, func(c portClaim) bool { return c.alloc == a })
	for _, c := range claims {
		// An old rule may name the address that the allocation has now.
		if c.alloc != a && (mine < 0 || c.forward.Shadows(*claims[mine].forward)) {
			return takenByAlloc(n, c), true
		}
	}
	published := false
	targets := a.Addresses()
	for _, c := range a.OwnContainers("") {
		published = published || slices.ContainsFunc(c.Net.Published, own.Overlaps)
		targets = append(targets, a.AddressesOf(c)...)
	}
	for _, d := range r.diversions[own.HostPort] {
		if d.Overlaps(own) && d.Chain.Family == node.FamilyOf(own.HostIP) && !slices.Contains(targets, d.Target) {
			return diverted(d, mine >= 0 || published), true
		}
	}
	return Finding{}, false
}

func takenByAlloc(n *node.Node, c portClaim) Finding {
	f := Finding{
		Severity: Error, Evidence: []string{fmt.Sprintf("tcp port %d is forwarded to %s", c.forward.HostPort, c.forward.Target)},
		Message:  fmt.Sprintf("Its port %d gets no traffic, because a rule of allocation %s takes it first.", c.forward.HostPort, text.ShortID(c.alloc.ID)),
		Advice:   "The rule goes with that allocation's network, once it is known to have ended. This shows what is known of it:",
		Commands: []string{n.Command("show", c.alloc.ID)},
	}
	if c.alloc.Ours() && c.alloc.Abandoned() {
		f.Advice, f.Commands = "That allocation is dead. Remove its rules:", []string{n.Command("repair", "--only", staleRules.ID)}
	}
	return f
}

func diverted(d node.Diversion, forwarded bool) Finding {
	tool := string(d.Chain.Backend)
	if d.Chain.Family == "ip6" {
		tool = strings.Replace(tool, "iptables", "ip6tables", 1)
	}
	to := "another port of the host"
	if d.Target.IsValid() {
		to = d.Target.String()
	}
	f := Finding{
		Severity: Error, Evidence: []string{"the rule is in chain " + d.Chain.Name + " of the nat table"},
		Message:  fmt.Sprintf("The traffic for its port %d goes to %s, because a rule that is no allocation's takes it first.", d.HostPort, to),
		Advice:   "Find out whose the rule is. If it is left over, delete it:",
		Commands: []string{text.Command(append([]string{tool, "-t", "nat", "-D", d.Chain.Name}, d.Words...)...)},
	}
	if !forwarded {
		f.Severity, f.Advice = Notice, "The task may have made the rule, as by running a container of its own. If it is left over, delete it:"
	}
	return f
}

func unservedPort(a *node.Alloc, c node.Container, port node.MappedPort) Finding {
	return Finding{
		Severity: Warning, Subject: strconv.Itoa(int(port.HostPort)), Task: c.Task,
		Message:  fmt.Sprintf("Docker no longer listens on its port %d, so only callers that a firewall rule forwards still reach it.", port.HostPort),
		Evidence: []string{"the engine has published the port for container " + c.Name, "no socket of the host listens on it"},
		Advice:   "Docker starts a port's proxy only with the container. Restart the task:", Commands: []string{restartTaskCommand(a, c.Task)},
	}
}
