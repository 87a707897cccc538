//go:build !linux

package boltstate

import "os"

// openElsewhere cannot tell without Linux's leases.
func openElsewhere(*os.File) bool { return false }
