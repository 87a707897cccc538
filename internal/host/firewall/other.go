//go:build !linux

package firewall

import (
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

func nftTables() ([]table, error) { return nil, machine.ErrUnavailable }

func forgetUDPFlows([]node.PortForward) {}

type kernel struct{}

func watchKernel([]table) *kernel { return &kernel{} }

func (*kernel) close() {}

func (*kernel) remove(table, change, map[string]int) error { return machine.ErrUnavailable }
