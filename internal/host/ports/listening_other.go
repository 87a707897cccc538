//go:build !linux

package ports

import "github.com/statedoctor/statedoctor/internal/host/machine"

func listening() (map[uint16]bool, error) { return nil, machine.ErrUnavailable }
