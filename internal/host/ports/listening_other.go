//go:build !linux

package ports

import (
	"net/netip"

	"github.com/statedoctor/statedoctor/internal/host/machine"
)

// Listening has nothing to read here.
func Listening() ([]netip.AddrPort, error) { return nil, machine.ErrUnavailable }
