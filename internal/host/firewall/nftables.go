package firewall

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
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

func (t table) readNFTables(ctx context.Context) (Ruleset, error) {
	nft, err := findTool("nft")
	if err != nil {
		return Ruleset{}, err
	}
	text, err := runTool(ctx, "", nft, "--json", "list", "table", t.family, t.name)
	if err != nil {
		return Ruleset{}, err
	}
	return t.parseNFTables(text)
}

func (t table) parseNFTables(text string) (Ruleset, error) {
	var listing struct {
		Objects []struct {
			Chain *struct{ Name string }
			Rule  *nftRule
		} `json:"nftables"`
	}
	if err := json.Unmarshal([]byte(text), &listing); err != nil {
		return Ruleset{}, fmt.Errorf("nft's listing of %s: %w", t.name, err)
	}
	var s Ruleset
	for _, object := range listing.Objects {
		if object.Chain != nil {
			s.chains = append(s.chains, t.chain(object.Chain.Name))
		}
		if rule := object.Rule; rule != nil && rule.Comment != "" {
			spec, err := json.Marshal(rule.nftBody)
			if err != nil {
				return Ruleset{}, err
			}
			r := parsedRule{Rule: node.Rule{Chain: t.chain(rule.Chain), Spec: string(spec)}, handle: rule.Handle, comment: rule.Comment}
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
