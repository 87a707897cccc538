package host

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// nftBody is the part of a rule that stays the same when it is put back. Its JSON is Rule.Spec.
type nftBody struct {
	Comment string            `json:"comment,omitempty"`
	Expr    []json.RawMessage `json:"expr,omitempty"`
}

type nftRule struct {
	Family string `json:"family"`
	Table  string `json:"table"`
	Chain  string `json:"chain"`
	Handle int    `json:"handle,omitempty"`
	nftBody
}

func (t table) readNFTables(ctx context.Context) (ruleset, error) {
	nft, err := findTool("nft")
	if err != nil {
		return ruleset{}, err
	}
	text, err := runTool(ctx, "", nft, "--json", "list", "table", t.family, t.name)
	if err != nil {
		return ruleset{}, err
	}
	return t.parseNFTables(text)
}

func (t table) parseNFTables(text string) (ruleset, error) {
	var listing struct {
		Objects []struct {
			Chain *struct{ Name string }
			Rule  *nftRule
		} `json:"nftables"`
	}
	if err := json.Unmarshal([]byte(text), &listing); err != nil {
		return ruleset{}, fmt.Errorf("nft's listing of %s: %w", t.name, err)
	}
	var s ruleset
	for _, object := range listing.Objects {
		if object.Chain != nil {
			s.chains = append(s.chains, t.chain(object.Chain.Name))
		}
		if rule := object.Rule; rule != nil && rule.Comment != "" {
			spec, err := json.Marshal(rule.nftBody)
			if err != nil {
				return ruleset{}, err
			}
			r := parsedRule{Rule: Rule{t.chain(rule.Chain), string(spec)}, handle: rule.Handle, comment: rule.Comment}
			for _, statement := range rule.Expr {
				r.readStatement(statement)
			}
			s.rules = append(s.rules, r)
		}
	}
	return s, nil
}

// readStatement takes in the few statements that the plugins write, and passes over the rest.
func (r *parsedRule) readStatement(raw json.RawMessage) {
	var statement struct {
		Match struct {
			Op   string
			Left struct {
				Payload struct{ Protocol, Field string }
			}
			Right json.RawMessage
		}
		DNAT struct {
			Addr netip.Addr
			Port uint16
		}
	}
	if json.Unmarshal(raw, &statement) != nil {
		return
	}
	if statement.DNAT.Addr.IsValid() {
		r.dnat = netip.AddrPortFrom(statement.DNAT.Addr, statement.DNAT.Port)
	}
	if statement.Match.Op != "==" {
		return
	}
	value := strings.Trim(string(statement.Match.Right), `"`)
	switch payload := statement.Match.Left.Payload; payload.Field {
	case "saddr":
		r.source, _ = netip.ParseAddr(value)
	case "daddr":
		r.destination, _ = netip.ParseAddr(value)
	case "dport":
		port, _ := strconv.ParseUint(value, 10, 16)
		r.protocol, r.port = payload.Protocol, uint16(port)
	}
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
