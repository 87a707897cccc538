package firewall

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// natRule is a rule of the nat table, as far as it decides where a port's traffic goes.
type natRule struct {
	protocol    string
	destination netip.Addr
	ports       []uint16
	jump        string
	target      netip.Addr
}

// parseNATRule is false for a rule that only some callers meet, or that has a match which is not understood.
func parseNATRule(words []string) (r natRule, general bool) {
	for ; len(words) >= 2; words = words[2:] {
		switch option, value := words[0], words[1]; option {
		case "!":
			// Docker leaves out only the traffic from its own bridge.
			if value != "-i" {
				return r, false
			}
			words = words[1:]
			if len(words) < 2 {
				return r, false
			}
		case "-m":
			if !slices.Contains([]string{"tcp", "udp", "multiport", "comment", "addrtype"}, value) {
				return r, false
			}
		case "--comment":
		case "--dst-type":
			if value != "LOCAL" {
				return r, false
			}
		case "-p":
			r.protocol = value
		case "-d":
			if r.destination = singleAddress(value); !r.destination.IsValid() {
				return r, false
			}
		case "--dport", "--dports":
			for text := range strings.SplitSeq(value, ",") {
				port, err := strconv.ParseUint(text, 10, 16)
				if err != nil {
					return r, false
				}
				r.ports = append(r.ports, uint16(port))
			}
		case "-j", "-g":
			r.jump = value
			if len(words) >= 4 && words[2] == "--to-destination" {
				to, _ := netip.ParseAddrPort(words[3])
				if r.target = to.Addr(); !to.IsValid() {
					r.target = node.ParseAddress(words[3])
				}
			}
			return r, true
		default:
			return r, false
		}
	}
	return r, false
}

// within narrows a rule to the traffic that a jump lets into its chain. It is false if none is left.
func (r natRule) within(jump natRule) (natRule, bool) {
	if r.protocol == "" {
		r.protocol = jump.protocol
	}
	if !r.destination.IsValid() {
		r.destination = jump.destination
	}
	if r.ports == nil {
		r.ports = jump.ports
	} else if jump.ports != nil {
		if r.ports = slices.DeleteFunc(r.ports, func(port uint16) bool { return !slices.Contains(jump.ports, port) }); len(r.ports) == 0 {
			return r, false
		}
	}
	return r, (jump.protocol == "" || r.protocol == jump.protocol) && (!jump.destination.IsValid() || r.destination == jump.destination)
}

// maxVisits bounds the rules that are looked at, since many jumps may lead to one chain.
const maxVisits = 200_000

// firstTakers follows traffic from other machines through a nat table, and returns for each port the first rule that redirects it.
func (t table) firstTakers(chains map[string][]string) (found []node.Diversion) {
	type port struct {
		protocol string
		number   uint16
	}
	// decided has the addresses, or the zero one for all, at which a port's way is decided.
	decided, visits := map[port][]netip.Addr{}, 0
	var walk func(chain string, jump natRule)
	walk = func(chain string, jump natRule) {
		for _, spec := range chains[chain] {
			if visits++; visits > maxVisits {
				return
			}
			words := splitWords(spec)
			r, general := parseNATRule(words)
			if !general {
				continue
			}
			if (r.jump == "RETURN" || r.jump == "ACCEPT") && r.protocol == "" && !r.destination.IsValid() {
				return
			}
			if r, general = r.within(jump); !general {
				continue
			}
			if r.jump != "DNAT" && r.jump != "REDIRECT" && r.jump != "ACCEPT" {
				walk(r.jump, r)
				continue
			}
			for _, number := range r.ports {
				key := port{r.protocol, number}
				if slices.Contains(decided[key], r.destination) || slices.Contains(decided[key], netip.Addr{}) {
					continue
				}
				// A rule for every address gets only what earlier ones have left, which is not known to be a port's own.
				if r.jump != "ACCEPT" && (r.destination.IsValid() || len(decided[key]) == 0) {
					taken := node.MappedPort{Protocol: r.protocol, HostIP: r.destination, HostPort: number}
					found = append(found, node.Diversion{MappedPort: taken, Target: r.target, Chain: t.chain(chain), Words: words})
				}
				decided[key] = append(decided[key], r.destination)
			}
		}
	}
	walk("PREROUTING", natRule{})
	return found
}

// Diversions returns the rules that take a port first, apart from those of the allocations' groups.
func (s Ruleset) Diversions(groups []node.RuleGroup) []node.Diversion {
	owned := map[node.Chain]bool{}
	for _, g := range groups {
		for _, chain := range g.Chains {
			owned[chain] = true
		}
	}
	var found []node.Diversion
	for _, d := range s.diversions {
		if !owned[d.Chain] {
			found = append(found, d)
		}
	}
	return found
}
