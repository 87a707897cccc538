package node

import (
	"slices"

	"github.com/hashicorp/go-version"
)

// lastPatches has the last release of each line of Nomad whose changelog has been read, Enterprise's included.
// Add a release only once this package's tables have what it changes.
var lastPatches = []string{
	"0.9.7", "0.10.9", "0.11.8", "0.12.12", "1.0.18", "1.1.18", "1.2.16", "1.3.16", "1.4.14",
	"1.5.17", "1.6.15", "1.7.19", "1.8.21", "1.9.13", "1.10.15", "1.11.9", NewestRelease,
}

// NewestRelease is the newest release of Nomad that statedoctor knows.
const NewestRelease = "2.0.5"

// KnownRelease reports whether statedoctor knows what a release changes. It knows no beta or development build.
func KnownRelease(release string) bool {
	v, err := version.NewVersion(release)
	return err == nil && v.Prerelease() == "" && slices.ContainsFunc(lastPatches, func(patch string) bool {
		last := version.Must(version.NewVersion(patch))
		return sameLine(v, last) && v.LessThanOrEqual(last)
	})
}

// The changes in how the servers treat the allocations of a silent node.
var (
	// WaitsForNodes brought max_client_disconnect.
	WaitsForNodes = Change{"1.3.0", nil}
	// ReplacesByPolicy replaces an allocation that is waited for only if its reschedule block allows that.
	ReplacesByPolicy = Change{"1.6.3", []string{"1.5.10", "1.4.14"}}
	// HasDisconnectBlock brought the block, and with it a choice of how to reconcile.
	HasDisconnectBlock = Change{"1.8.0", nil}
	// IgnoresOlderDisconnect accepts the settings that the block replaced, and does nothing with them.
	IgnoresOlderDisconnect = Change{"1.10.0", nil}
	// AlwaysReconciles ends a fault by which placing a replacement could make the servers forget that the
	// original was disconnected. They then stopped either, whatever the block's reconcile said.
	AlwaysReconciles = Change{"1.10.2", []string{"1.9.10+ent", "1.8.14+ent"}}
)
