package firewall

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Restore puts back whatever is missing of a group. Rules return at the end of a shared
// chain, where the plugins would put them, so they take no port from a newer allocation.
// Shared chains are not made again: without them, as after a reboot, it gives ErrChanged.
// So does a port on which the host itself listens, which the rule would take from any position.
func Restore(ctx context.Context, h *machine.Host, g node.RuleGroup) error {
	for _, port := range g.Ports {
		if listens, err := listensOn(h, port); err != nil {
			return fmt.Errorf("cannot tell whether a program listens on %s port %d: %w", port.Protocol, port.HostPort, err)
		} else if listens {
			return fmt.Errorf("they would take %s port %d from the program that listens on it: %w", port.Protocol, port.HostPort, fsutil.ErrChanged)
		}
	}
	tables, err := tablesOf(g)
	if err != nil {
		return err
	}
	if !h.Live() {
		return machine.ErrUnavailable
	}
	changes := make([]change, len(tables))
	for i, now := range list(ctx, tables) {
		if now.err != nil {
			return now.err
		}
		if changes[i], err = changeToRestore(g, tables[i], now.Ruleset); err != nil {
			return err
		}
	}
	for i, t := range tables {
		if err := t.commit(ctx, changes[i]); err != nil {
			return err
		}
	}
	return nil
}

func changeToRestore(g node.RuleGroup, t table, now Ruleset) (change, error) {
	var c change
	for _, chain := range g.Chains {
		if tableOf(chain) == t && !slices.Contains(now.chains, chain) {
			c.addChains = append(c.addChains, chain)
		}
	}
	present := map[node.Rule]int{}
	for _, r := range now.rules {
		present[r.Rule]++
	}
	for _, r := range g.Rules {
		switch {
		case tableOf(r.Chain) != t:
		case present[r] > 0:
			present[r]--
		case slices.Contains(now.chains, r.Chain) || slices.Contains(g.Chains, r.Chain) || r.Chain.Name == "POSTROUTING":
			c.add = append(c.add, r)
		default:
			return change{}, fmt.Errorf("the shared chain %s is gone: %w", r.Chain.Name, fsutil.ErrChanged)
		}
	}
	return c, nil
}

// listensOn reports whether a socket of the host's own network waits on a forwarded port.
func listensOn(h *machine.Host, port node.PortForward) (bool, error) {
	const local, remote = 1, 2
	// Another thread of this process may be visiting an allocation's namespace.
	dir := h.Path("/proc/thread-self/net")
	for _, table := range []string{port.Protocol, port.Protocol + "6"} {
		sockets, err := os.ReadFile(filepath.Join(dir, table))
		// A kernel without IPv6 has no such table.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		for line := range strings.Lines(string(sockets)) {
			fields := strings.Fields(line)
			if len(fields) > remote && strings.HasSuffix(fields[remote], ":0000") &&
				strings.HasSuffix(fields[local], fmt.Sprintf(":%04X", port.HostPort)) {
				return true, nil
			}
		}
	}
	return false, nil
}
