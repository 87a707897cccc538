package cni

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// LockAddresses takes host-local's lock on every network that Nomad can use, so that no address
// is given out or released until unlock is called. A network that has no directory yet is not locked.
//
// The terminal cannot end or suspend the process meanwhile. While it was suspended, no allocation could start or stop.
func LockAddresses(ctx context.Context, h *machine.Host) (unlock func(), err error) {
	var trouble machine.Problems
	networks, _ := readNetworks(h, &trouble)
	if err := trouble.Err(); err != nil {
		return nil, err
	}
	var held []func()
	unlock = func() {
		for _, release := range slices.Backward(held) {
			release()
		}
	}
	if h.Live() {
		held = append(held, holdTerminalSignals())
	}
	for _, network := range networks {
		for _, dir := range network.Dirs {
			release, err := lockReservations(ctx, dir)
			if err == nil {
				held = append(held, release)
			} else if !errors.Is(err, fs.ErrNotExist) {
				unlock()
				return nil, err
			}
		}
	}
	return unlock, nil
}

// Reservations reads the reservations of every network that Nomad can use.
func Reservations(h *machine.Host) ([]node.Reservation, error) {
	var trouble machine.Problems
	networks, _ := readNetworks(h, &trouble)
	found := reservationsIn(networks, &trouble)
	return found, trouble.Err()
}

func reservationsIn(networks []node.CNINetwork, trouble *machine.Problems) (found []node.Reservation) {
	for _, network := range networks {
		for _, dir := range network.Dirs {
			found = append(found, readReservations(network.Name, dir, trouble)...)
		}
	}
	return found
}
