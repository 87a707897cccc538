// Package firewall reads the rules that the CNI plugins made, in iptables and nftables, and removes and restores them.
package firewall

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// table is one firewall table of one back end.
type table struct {
	backend      node.Backend
	family, name string
}

func (t table) chain(name string) node.Chain {
	return node.Chain{Backend: t.backend, Family: t.family, Table: t.name, Name: name}
}

func tableOf(c node.Chain) table { return table{c.Backend, c.Family, c.Table} }

func (t table) read(ctx context.Context) (Ruleset, error) {
	if t.backend == node.NFTables {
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
				tables = append(tables, table{node.IPTablesLegacy, family, name})
			}
		}
	}
	return tables, nil
}

// Read lists every table that can hold the plugins' rules. It takes no lock.
func Read(ctx context.Context, h *machine.Host) (Ruleset, error) {
	if !h.Live() {
		return Ruleset{}, machine.Absent("not a real host")
	}
	tables, err := presentTables()
	if err != nil {
		return Ruleset{}, err
	}
	var trouble machine.Problems
	parts := make([]Ruleset, len(tables))
	machine.Each(len(tables), func(i int) {
		var err error
		parts[i], err = tables[i].read(ctx)
		// A legacy table may be a container's doing. With no legacy tools the plugins have not used it.
		if tables[i].backend != node.IPTablesLegacy || !errors.Is(err, errOtherBackend) {
			trouble.Add(err)
		}
	})
	var all Ruleset
	for i, part := range parts {
		all.chains, all.rules = append(all.chains, part.chains...), append(all.rules, part.rules...)
		if part.lengths != nil {
			all.idle = append(all.idle, part.idleChains()...)
			all.diversions = append(all.diversions, tables[i].firstTakers(part.routing)...)
		}
	}
	return all, trouble.Err()
}

func distinctTables(tables []table) []table {
	slices.SortFunc(tables, func(a, b table) int {
		return slices.Compare([]string{string(a.backend), a.family, a.name}, []string{string(b.backend), b.family, b.name})
	})
	return slices.Compact(tables)
}

// listing is a table as it is now.
type listing struct {
	Ruleset
	err error
}

// list reads tables that are about to be changed. One that the kernel lacks is empty.
func list(ctx context.Context, tables []table) []listing {
	present, err := presentTables()
	found := make([]listing, len(tables))
	machine.Each(len(tables), func(i int) {
		if found[i].err = err; slices.Contains(present, tables[i]) {
			found[i].Ruleset, found[i].err = tables[i].read(ctx)
		}
	})
	return found
}
