package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// iptablesTool finds the save or restore program of exactly t's back end. The plain name
// is whichever the distribution chose, so it is asked which it is.
func (t table) iptablesTool(ctx context.Context, verb string) (string, error) {
	base := t.family + "tables"
	flavour := strings.TrimPrefix(string(t.backend), "iptables")
	if path, err := findTool(base + flavour + "-" + verb); err == nil {
		return path, nil
	}
	plain, err := findTool(base)
	if err != nil {
		return "", err
	}
	version, err := runTool(ctx, "", plain, "--version")
	if err != nil {
		return "", err
	}
	if strings.Contains(version, "nf_tables") != (t.backend == IPTablesNFT) {
		return "", helpError{fmt.Errorf("%s%s: %w", base, flavour, errOtherBackend), "install " + base + flavour}
	}
	return findTool(base + "-" + verb)
}

var errOtherBackend = errors.New("only the other back end is installed")

// readIPTables uses the save program, which unlike iptables -S creates no lock file.
func (t table) readIPTables(ctx context.Context) (ruleset, error) {
	save, err := t.iptablesTool(ctx, "save")
	if err != nil {
		return ruleset{}, err
	}
	text, err := runTool(ctx, "", save, "-t", t.name)
	if err != nil {
		return ruleset{}, err
	}
	return t.parseIPTables(text)
}

func (t table) parseIPTables(text string) (ruleset, error) {
	var s ruleset
	complete := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if declared, ok := strings.CutPrefix(line, ":"); ok {
			name, _, _ := strings.Cut(declared, " ")
			s.chains = append(s.chains, t.chain(name))
		} else if rule, ok := strings.CutPrefix(line, "-A "); ok && strings.Contains(rule, "CNI-") {
			name, spec, _ := strings.Cut(rule, " ")
			s.rules = append(s.rules, parseIPTablesRule(Rule{t.chain(name), spec}))
		}
		complete = complete || line == "COMMIT"
	}
	// A table with rules that only nft can express gets a comment and a clean exit.
	if !complete {
		return s, fmt.Errorf("%s cannot list its %s table: %.200q", t.backend, t.name, strings.TrimSpace(text))
	}
	return s, nil
}

func parseIPTablesRule(rule Rule) parsedRule {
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

// changeIPTables makes the whole change or none of it, and leaves the rest of the table alone.
func (t table) changeIPTables(ctx context.Context, c change) error {
	var lines []string
	for _, chain := range c.addChains {
		lines = append(lines, "-N "+chain.Name)
	}
	for _, r := range c.add {
		lines = append(lines, "-A "+r.Chain.Name+" "+r.Spec)
	}
	for _, r := range c.remove {
		lines = append(lines, "-D "+r.Chain.Name+" "+r.Spec)
	}
	for _, chain := range c.removeChains {
		lines = append(lines, "-X "+chain.Name)
	}
	restore, err := t.iptablesTool(ctx, "restore")
	if err != nil {
		return err
	}
	args := []string{"--noflush"}
	if t.backend == IPTablesLegacy {
		args = append(args, "--wait")
	}
	_, err = runTool(ctx, "*"+t.name+"\n"+strings.Join(lines, "\n")+"\nCOMMIT\n", restore, args...)
	return err
}
