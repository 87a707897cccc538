package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// table is one firewall table of one back end.
type table struct {
	backend      Backend
	family, name string
}

func (t table) chain(name string) Chain { return Chain{t.backend, t.family, t.name, name} }

func (c Chain) table() table { return table{c.Backend, c.Family, c.Table} }

func (t table) read(ctx context.Context) (ruleset, error) {
	if t.backend == NFTables {
		return t.readNFTables(ctx)
	}
	return t.readIPTables(ctx)
}

// presentTables asks the kernel which tables can hold the plugins' rules. Only those are
// ever named to a tool: listing a legacy table that does not exist creates it.
func presentTables() ([]table, error) {
	tables, err := nftTables()
	if err != nil {
		return nil, fmt.Errorf("list the nftables chains: %w", err)
	}
	for _, family := range []string{"ip", "ip6"} {
		// Another thread of this process may be visiting an allocation's namespace.
		names, err := os.ReadFile("/proc/thread-self/net/" + family + "_tables_names")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, name := range []string{"nat", "filter"} {
			if slices.Contains(strings.Fields(string(names)), name) {
				tables = append(tables, table{IPTablesLegacy, family, name})
			}
		}
	}
	return tables, nil
}

func (h *Host) readFirewall(ctx context.Context) (ruleset, Source) {
	if !h.live() {
		return ruleset{}, absent("not a real host")
	}
	tables, err := presentTables()
	if err != nil {
		return ruleset{}, sourceOf(err)
	}
	var trouble problems
	parts := make([]ruleset, len(tables))
	each(len(tables), func(i int) {
		var err error
		parts[i], err = tables[i].read(ctx)
		// A legacy table may be a container's doing. With no legacy tools the plugins have not used it.
		if tables[i].backend != IPTablesLegacy || !errors.Is(err, errOtherBackend) {
			trouble.add(err)
		}
	})
	var all ruleset
	for _, part := range parts {
		all.chains, all.rules = append(all.chains, part.chains...), append(all.rules, part.rules...)
	}
	return all, sourceOf(trouble.err())
}

// change is what is to be done to one table.
type change struct {
	addChains, removeChains []Chain
	add                     []Rule
	remove                  []parsedRule
}

// RemoveRules removes a group's rules and own chains, each table in one transaction. It
// changes nothing if those chains have gained a rule or a jump since (ErrChanged).
// Established connections stay, but for UDP flows that the group had sent to its own ports.
//
// A group of accept rules serves whoever holds its address now: the caller must know that nobody does.
func (h *Host) RemoveRules(ctx context.Context, g RuleGroup) error {
	if err := h.changeRules(ctx, g, g.removal); err != nil {
		return err
	}
	forgetUDPFlows(g.Ports)
	return nil
}

// RestoreRules puts back whatever is missing of a group. Rules return at the end of a shared
// chain, where the plugins would put them, so they take no port from a newer allocation.
// Shared chains are not made again: without them, as after a reboot, it gives ErrChanged.
// So does a port on which the host itself listens, which the rule would take from any position.
func (h *Host) RestoreRules(ctx context.Context, g RuleGroup) error {
	for _, port := range g.Ports {
		if h.listensOn(port) {
			return fmt.Errorf("they would take %s port %d from the program that listens on it: %w", port.Protocol, port.HostPort, ErrChanged)
		}
	}
	return h.changeRules(ctx, g, g.restoral)
}

func (h *Host) changeRules(ctx context.Context, g RuleGroup, plan func(table, ruleset) (change, error)) error {
	tables, err := g.tables()
	if err != nil {
		return err
	}
	if !h.live() {
		return ErrUnavailable
	}
	present, err := presentTables()
	if err != nil {
		return err
	}
	changes := make([]change, len(tables))
	for i, t := range tables {
		var now ruleset
		if slices.Contains(present, t) {
			if now, err = t.read(ctx); err != nil {
				return err
			}
		}
		if changes[i], err = plan(t, now); err != nil {
			return err
		}
	}
	for i, t := range tables {
		switch c := changes[i]; {
		case len(c.addChains)+len(c.removeChains)+len(c.add)+len(c.remove) == 0:
		case t.backend == NFTables:
			err = t.changeNFTables(ctx, c)
		default:
			err = t.changeIPTables(ctx, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tables lists the tables that g is in, and checks it: it may have come from a file.
func (g RuleGroup) tables() ([]table, error) {
	var tables []table
	own := attachment{g.Network, g.Owner}.chainNames()
	for _, chain := range g.Chains {
		if !slices.Contains(own[:], chain.Name) {
			return nil, fmt.Errorf("chain %q is not allocation %q's own", chain.Name, g.Owner)
		}
		tables = append(tables, chain.table())
	}
	for _, r := range g.Rules {
		if strings.ContainsAny(r.Chain.Name+r.Spec, "\r\n") {
			return nil, fmt.Errorf("a rule of chain %q spans lines", r.Chain.Name)
		}
		tables = append(tables, r.Chain.table())
	}
	return distinctTables(tables), nil
}

func distinctTables(tables []table) []table {
	slices.SortFunc(tables, func(a, b table) int {
		return slices.Compare([]string{string(a.backend), a.family, a.name}, []string{string(b.backend), b.family, b.name})
	})
	return slices.Compact(tables)
}

func (g RuleGroup) removal(_ table, now ruleset) (change, error) {
	var c change
	for _, r := range now.rules {
		if slices.Contains(g.Rules, r.Rule) {
			c.remove = append(c.remove, r)
		} else if slices.Contains(g.Chains, r.Chain) || slices.Contains(g.Chains, r.jumpChain()) {
			return change{}, fmt.Errorf("chain %s has another rule, %q: %w", r.Chain.Name, r.Spec, ErrChanged)
		}
	}
	for _, chain := range now.chains {
		if slices.Contains(g.Chains, chain) {
			c.removeChains = append(c.removeChains, chain)
		}
	}
	return c, nil
}

func (g RuleGroup) restoral(t table, now ruleset) (change, error) {
	var c change
	for _, chain := range g.Chains {
		if chain.table() == t && !slices.Contains(now.chains, chain) {
			c.addChains = append(c.addChains, chain)
		}
	}
	present := map[Rule]int{}
	for _, r := range now.rules {
		present[r.Rule]++
	}
	for _, r := range g.Rules {
		switch {
		case r.Chain.table() != t:
		case present[r] > 0:
			present[r]--
		case slices.Contains(now.chains, r.Chain) || slices.Contains(g.Chains, r.Chain) || r.Chain.Name == "POSTROUTING":
			c.add = append(c.add, r)
		default:
			return change{}, fmt.Errorf("the shared chain %s is gone: %w", r.Chain.Name, ErrChanged)
		}
	}
	return c, nil
}

// findTool looks in PATH, then where a service's or a user's PATH may not.
func findTool(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", helpError{fmt.Errorf("the kernel holds firewall tables, but %s is not installed", name), "install " + name}
}

func runTool(ctx context.Context, input, path string, args ...string) (string, error) {
	const timeout = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	// In an allocation's directory it would count as that allocation's process.
	cmd.Dir = "/"
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &stderr, time.Second
	output, err := cmd.Output()
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return "", fmt.Errorf("%s: %w: %.300s", filepath.Base(path), err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return string(output), nil
}
