package host

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/host/cni"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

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
