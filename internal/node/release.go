package node

import (
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Change is a change in Nomad's behaviour, with the releases that brought it.
type Change struct {
	// since is the release from which every later one has the change.
	since string
	// backports are the first releases that have it in older lines. Those that
	// end in +ent were published only for Nomad Enterprise.
	backports []string
}

// The changes that a check may name, from Nomad's changelogs.
var (
	// ReservationsInRun keeps bridge mode's address reservations in /run/cni, which a reboot empties.
	ReservationsInRun = Change{"1.9.4", []string{"1.8.8+ent", "1.7.16+ent"}}
	// ReservationsMigrated copies an older release's reservations to /run/cni.
	ReservationsMigrated = Change{"1.9.7", []string{"1.8.11+ent", "1.7.19+ent"}}
	// NetworkMustBeRecorded fails an allocation with "network already configured but not found in state".
	NetworkMustBeRecorded = Change{"1.11.0", []string{"1.10.6+ent", "1.8.18+ent"}}
	// ChecksNetwork runs CNI CHECK on a namespace that exists at a restore, and makes a new one if that fails.
	ChecksNetwork = Change{"1.9.5", []string{"1.8.10+ent", "1.7.18+ent"}}
	// SparesReusedPID no longer kills a process that has a dead executor's PID. Windows had to wait for 1.9.4.
	SparesReusedPID = Change{"1.9.2", []string{"1.8.6+ent", "1.7.15+ent"}}
	// ServerRemovesServices has the server delete the services of a finished allocation.
	ServerRemovesServices = Change{"1.8.0", []string{"1.7.8+ent", "1.6.11+ent"}}
	// HasTaskAPI has the agent listen on a socket in each task's secrets folder.
	HasTaskAPI = Change{"1.5.0", nil}
	// DynamicMeta lets an operator set node metadata beside the running agent, which keeps it in state.db.
	DynamicMeta = Change{"1.5.0", nil}
	// TemplateBlocksMerge merges a client.template block with the defaults and
	// with other files' blocks. Before it, the last block replaced them all.
	TemplateBlocksMerge = Change{"1.7.7", []string{"1.6.10", "1.5.17"}}
	// TemplateRetriesLimited restores the default limit on a template's retries,
	// which TemplateBlocksMerge had lifted.
	TemplateRetriesLimited = Change{"1.9.7", []string{"1.8.11+ent", "1.7.19+ent"}}

	// A task's vault change_mode, which is restart by default, is set off by each renewal of its token, and the first
	// comes 15 s after a restore. Nomad's source has the fault in 2.0.5 alone, and the correction for the release after it.
	vaultRenewalRestarts = Change{"2.0.5", nil}
	vaultRenewalMended   = Change{"2.0.6", nil}
)

// RestartsVaultTasks reports whether a release restarts a live task with a vault block soon after the agent's start.
func RestartsVaultTasks(release string) Truth {
	switch vaultRenewalMended.In(release) {
	case Yes:
		return No
	case Unknown:
		return Unknown
	}
	return vaultRenewalRestarts.In(release)
}

// RestartedForVault reports whether a release is known to do so to this task.
func RestartedForVault(t *boltstate.Task, release string) bool {
	return t.HasVault && !t.VaultNeverRestarts && RestartsVaultTasks(release) == Yes
}

// In reports whether a release has the change. It is Unknown for a release that
// does not parse, and for a beta or development build of one that brought it.
//
// An Enterprise agent calls itself 1.8.8+ent. The suffix decides nothing, since
// no community release has the number of an Enterprise backport.
func (c Change) In(release string) Truth {
	v, err := version.NewVersion(release)
	if err != nil {
		return Unknown
	}
	first := version.Must(version.NewVersion(c.since))
	for _, backport := range c.backports {
		if b := version.Must(version.NewVersion(backport)); sameLine(b, v) {
			first = b
		}
	}
	switch {
	case v.Core().LessThan(first.Core()):
		return No
	case v.LessThan(first):
		return Unknown
	}
	return Yes
}

// Since is the release from which every later one has the change.
func (c Change) Since() string { return c.since }

func sameLine(a, b *version.Version) bool {
	return [2]int(a.Segments()) == [2]int(b.Segments())
}

// String names the releases, to follow "Nomad before" or "from Nomad":
// 1.9.4 (or 1.8.8+ent, 1.7.16+ent).
func (c Change) String() string {
	if len(c.backports) == 0 {
		return c.since
	}
	return c.since + " (or " + strings.Join(c.backports, ", ") + ")"
}

// Before reports whether a release is known, and older than another.
func Before(release, other string) bool {
	v, err := version.NewVersion(release)
	return err == nil && v.Core().LessThan(version.Must(version.NewVersion(other)))
}

// AtLeast reports whether a release is known, and not older than another.
func AtLeast(release, other string) bool {
	_, err := version.NewVersion(release)
	return err == nil && !Before(release, other)
}

// OlderLine reports whether both releases are known, and the first is of an older line, as 1.7.7 is beside 1.8.0.
func OlderLine(release, other string) bool {
	a, errA := version.NewVersion(release)
	b, errB := version.NewVersion(other)
	return errA == nil && errB == nil && !sameLine(a, b) && a.LessThan(b)
}
