package firewall

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// readIPTables uses the save program, which unlike iptables -S creates no lock file.
func (t table) readIPTables(ctx context.Context) (Ruleset, error) {
	save, err := t.iptablesTool(ctx, "save")
	if err != nil {
		return Ruleset{}, err
	}
	text, err := runTool(ctx, "", save, "-t", t.name)
	if err != nil {
		return Ruleset{}, err
	}
	return t.parseIPTables(text)
}

func (t table) parseIPTables(text string) (Ruleset, error) {
	s := Ruleset{lengths: map[string]int{}, routing: map[string][]string{}}
	complete := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if declared, ok := strings.CutPrefix(line, ":"); ok {
			name, _, _ := strings.Cut(declared, " ")
			s.chains = append(s.chains, t.chain(name))
		} else if rule, ok := strings.CutPrefix(line, "-A "); ok {
			name, spec, _ := strings.Cut(rule, " ")
			if strings.Contains(rule, "CNI-") {
				r := parseIPTablesRule(node.Rule{Chain: t.chain(name), Spec: spec})
				r.position = s.lengths[name]
				s.rules = append(s.rules, r)
			}
			if s.lengths[name]++; t.name == "nat" {
				s.routing[name] = append(s.routing[name], spec)
			}
		}
		complete = complete || line == "COMMIT"
	}
	// A table with rules that only nft can express gets a comment and a clean exit.
	if !complete {
		return s, fmt.Errorf("%s cannot list its %s table: %.200q", t.backend, t.name, strings.TrimSpace(text))
	}
	return s, nil
}

func parseIPTablesRule(rule node.Rule) parsedRule {
	r := parsedRule{Rule: rule}
	words := splitWords(rule.Spec)
	for i := 0; i+1 < len(words); i++ {
		value := words[i+1]
		switch words[i] {
		case "!":
			i++ // a negated match says nothing of what the rule is for
			continue
		case "--comment":
			r.comment = value
		case "-j", "-g":
			r.jump = value
		case "-p":
			r.protocol = value
		case "-s":
			r.source = singleAddress(value)
		case "-d":
			r.destination = singleAddress(value)
		case "--dport":
			port, _ := strconv.ParseUint(value, 10, 16)
			r.port = uint16(port)
		case "--to-destination":
			r.dnat, _ = netip.ParseAddrPort(value)
		default:
			continue
		}
		i++
	}
	return r
}

func singleAddress(text string) netip.Addr {
	if prefix, err := netip.ParsePrefix(text); err == nil && prefix.IsSingleIP() {
		return prefix.Addr()
	}
	return netip.Addr{}
}

// splitWords undoes the quoting of iptables-save.
func splitWords(spec string) []string {
	var words []string
	var word []byte
	quoted := false
	for i := 0; i < len(spec); i++ {
		switch c := spec[i]; {
		case c == '\\' && quoted && i+1 < len(spec):
			i++
			word = append(word, spec[i])
		case c == '"':
			quoted = !quoted
		case c == ' ' && !quoted:
			words, word = append(words, string(word)), word[:0]
		default:
			word = append(word, c)
		}
	}
	return append(words, string(word))
}
