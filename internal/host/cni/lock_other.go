//go:build !linux

package cni

import "context"

// lockReservations has nobody to wait for: Nomad runs CNI plugins only on Linux.
func lockReservations(context.Context, string) (unlock func(), err error) { return func() {}, nil }
