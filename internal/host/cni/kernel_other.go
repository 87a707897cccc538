//go:build !linux

package cni

import (
	"net/netip"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

func readLinks() (map[string]node.LinkState, error) { return nil, machine.ErrUnavailable }

func readSubnets(string) ([]netip.Prefix, error) { return nil, machine.ErrUnavailable }

func masquerade(*string, node.CachedResult, []netip.Prefix) error { return machine.ErrUnavailable }

func admit(string, netip.Prefix) error { return machine.ErrUnavailable }

func readWiring(string, string) (wiring, error) { return wiring{}, machine.ErrUnavailable }
