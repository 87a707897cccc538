package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/cni"
	"github.com/statedoctor/statedoctor/internal/host/firewall"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/namespaces"
	"github.com/statedoctor/statedoctor/internal/node"
)

// LockAddresses is [cni.LockAddresses].
func (h *Host) LockAddresses(ctx context.Context) (unlock func(), err error) {
	return cni.LockAddresses(ctx, &h.Host)
}

// Reservations is [cni.Reservations].
func (h *Host) Reservations() ([]node.Reservation, error) { return cni.Reservations(&h.Host) }

// Reconnect is [cni.Reconnect] for each allocation whose namespace is still there. The errors are in the order of list.
func (h *Host) Reconnect(ctx context.Context, list []node.Reconnection) []error {
	errs := make([]error, len(list))
	reconnect := func(i int) {
		if errs[i] = h.checkSandbox(list[i]); errs[i] == nil {
			errs[i] = cni.Reconnect(ctx, list[i])
		}
	}
	// Plugins that make the shared chains side by side write their rules twice, so one goes first.
	first := max(0, slices.IndexFunc(list, func(r node.Reconnection) bool { return r.Ports }))
	if len(list) > 0 {
		reconnect(first)
	}
	machine.Each(len(list), func(i int) {
		if i != first {
			reconnect(i)
		}
	})
	return errs
}

func (h *Host) checkSandbox(r node.Reconnection) error {
	if !h.Live() {
		return machine.ErrUnavailable
	}
	switch ns, err := namespaces.Look(r.Sandbox); {
	case errors.Is(err, fs.ErrNotExist) || err == nil && !ns.Mounted:
		return fmt.Errorf("its namespace is gone: %w", fsutil.ErrChanged)
	case err != nil:
		return err
	case !r.Interface && !ns.HasAll(r.Result.Addresses):
		return fmt.Errorf("its namespace no longer has its address: %w", fsutil.ErrChanged)
	}
	return nil
}

// CheckNetworks is [cni.Check] for each allocation. The errors are in the order of list.
func (h *Host) CheckNetworks(ctx context.Context, list []node.Reconnection) []error {
	errs := make([]error, len(list))
	machine.Each(len(list), func(i int) { errs[i] = cni.Check(ctx, list[i]) })
	return errs
}

// RemoveInterface is [cni.RemoveInterface].
func (h *Host) RemoveInterface(ctx context.Context, r node.Reconnection, earlier fsutil.SavedFile) error {
	if !h.Live() {
		return machine.ErrUnavailable
	}
	return cni.RemoveInterface(ctx, r, earlier)
}

// RulesOf returns an allocation's rules as they are now, with the accept rules for its addresses.
func (h *Host) RulesOf(ctx context.Context, r node.CachedResult) ([]node.RuleGroup, error) {
	rules, err := firewall.Read(ctx, &h.Host)
	groups := rules.Groups(cni.State{Results: []node.CachedResult{r}}, map[string]bool{r.Owner: true})
	return slices.DeleteFunc(groups, func(g node.RuleGroup) bool {
		return g.Owner != r.Owner && (g.Owner != "" || !slices.Contains(r.Addresses, g.Addresses[0]))
	}), err
}

// ComposeResult is [cni.ComposeResult].
func (h *Host) ComposeResult(r node.ResultRecipe) ([]byte, error) {
	if !h.Live() {
		return nil, machine.ErrUnavailable
	}
	return cni.ComposeResult(r)
}

// CheckResult is [cni.CheckResult], for a namespace that still has its addresses.
func (h *Host) CheckResult(ctx context.Context, r node.ResultRecipe, content []byte) error {
	network := node.Reconnection{Sandbox: r.Sandbox}
	for _, address := range r.Addresses {
		network.Result.Addresses = append(network.Result.Addresses, address.Addr())
	}
	if err := h.checkSandbox(network); err != nil {
		return err
	}
	return cni.CheckResult(ctx, r, content)
}
