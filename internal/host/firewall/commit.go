package firewall

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// change is what is to be done to one table.
type change struct {
	addChains []node.Chain
	add       []node.Rule
	// removeChains go with all their rules. remove are the rules in other chains, in the table's order.
	removeChains []node.Chain
	remove       []parsedRule
}

func (c change) empty() bool {
	return len(c.addChains)+len(c.removeChains)+len(c.add)+len(c.remove) == 0
}

// tablesOf lists the tables that g is in, and checks it: it may have come from a file.
func tablesOf(g node.RuleGroup) ([]table, error) {
	var tables []table
	own := attachment{g.Network, g.Owner}.chainNames()
	for _, chain := range g.Chains {
		if !slices.Contains(own[:], chain.Name) {
			return nil, fmt.Errorf("chain %q is not allocation %q's own", chain.Name, g.Owner)
		}
		tables = append(tables, tableOf(chain))
	}
	for _, r := range g.Rules {
		if strings.ContainsAny(r.Chain.Name+r.Spec, "\r\n") {
			return nil, fmt.Errorf("a rule of chain %q spans lines", r.Chain.Name)
		}
		tables = append(tables, tableOf(r.Chain))
	}
	return distinctTables(tables), nil
}

// commit makes a change with the back end's own tool.
func (t table) commit(ctx context.Context, c change) error {
	switch {
	case c.empty():
		return nil
	case t.backend == node.NFTables:
		return t.changeNFTables(ctx, c)
	}
	return t.changeIPTables(ctx, c)
}

// changeIPTables makes the whole change or none of it, and leaves the rest of the table alone.
func (t table) changeIPTables(ctx context.Context, c change) error {
	var lines []string
	// To declare a chain empties it. With -F or -D, the nft back end takes quadratic time over that.
	for _, chain := range c.removeChains {
		lines = append(lines, ":"+chain.Name+" - [0:0]")
	}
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
	if t.backend == node.IPTablesLegacy {
		args = append(args, "--wait")
	}
	_, err = runTool(ctx, "*"+t.name+"\n"+strings.Join(lines, "\n")+"\nCOMMIT\n", restore, args...)
	return err
}

// changeNFTables makes the change in one transaction.
func (t table) changeNFTables(ctx context.Context, c change) error {
	type command map[string]map[string]nftRule
	var commands []command
	for _, r := range c.add {
		rule := nftRule{Family: t.family, Table: t.name, Chain: r.Chain.Name}
		if err := json.Unmarshal([]byte(r.Spec), &rule.nftBody); err != nil {
			return fmt.Errorf("a saved rule of %s: %w", t.name, err)
		}
		commands = append(commands, command{"add": {"rule": rule}})
	}
	for _, r := range c.remove {
		commands = append(commands, command{"delete": {"rule": {Family: t.family, Table: t.name, Chain: r.Chain.Name, Handle: r.handle}}})
	}
	input, err := json.Marshal(map[string][]command{"nftables": commands})
	if err != nil {
		return err
	}
	nft, err := findTool("nft")
	if err != nil {
		return err
	}
	_, err = runTool(ctx, string(input), nft, "--json", "--file", "-")
	return err
}
