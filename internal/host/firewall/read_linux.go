package firewall

import (
	"errors"
	"strings"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/node"
)

var nftFamilies = map[nftables.TableFamily]string{
	nftables.TableFamilyIPv4: "ip",
	nftables.TableFamilyIPv6: "ip6",
	nftables.TableFamilyINet: "inet",
}

// nftTables lists the tables of nf_tables that hold a chain of the plugins.
func nftTables() ([]table, error) {
	chains, err := new(nftables.Conn).ListChains()
	if errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
		return nil, nil // a kernel without nf_tables
	} else if err != nil {
		return nil, err
	}
	var tables []table
	for _, chain := range chains {
		switch family, name := nftFamilies[chain.Table.Family], chain.Table.Name; {
		case family == "":
		case name == nftMasqTable || name == nftPortTable:
			tables = append(tables, table{node.NFTables, family, name})
		case family != "inet" && (name == "nat" || name == "filter") && strings.HasPrefix(chain.Name, "CNI-"):
			tables = append(tables, table{node.IPTablesNFT, family, name})
		}
	}
	return distinctTables(tables), nil
}
