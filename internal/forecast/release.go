package forecast

import "github.com/statedoctor/statedoctor/internal/node"

// The IDs of the warnings.
const (
	WarnUnknownRelease = "unknown-release"
	WarnDowngrade      = "downgrade"
	WarnServersFirst   = "servers-first"
	WarnServersUnknown = "servers-unknown"
	WarnCannotDrain    = "cannot-drain"
)

// endsVaultTokens is the release that took away the Vault login in which the servers issue a task's token.
const endsVaultTokens = "1.10.0"

// releaseVerdict has what another release does that no check looks for.
func (s *scene) releaseVerdict(a *node.Alloc) verdict {
	from := s.now.ClientVersion()
	switch {
	case s.To == "":
		return verdict{}
	case !node.KnownRelease(s.To):
		return verdict{fate: Unknown, why: "statedoctor does not know what Nomad " + s.To + " does at a start"}
	case node.OlderLine(s.To, from):
		return verdict{fate: Unknown, why: "Nomad does not support a downgrade from " + from + " to " + s.To + " with allocations on the node"}
	}
	for _, t := range a.TasksToRun() {
		if t.HasVault && !t.HasIdentities && !node.AtLeast(from, endsVaultTokens) && node.AtLeast(s.To, endsVaultTokens) {
			return verdict{fate: Unknown, why: "task " + t.Name + " has no workload identity for Vault, and Nomad " + endsVaultTokens + " removed the other way to log in"}
		}
	}
	return verdict{}
}

// releaseWarnings hold for an empty node too.
func (s *scene) releaseWarnings() (all []Warning) {
	if s.To == "" {
		return nil
	}
	from, servers := s.now.ClientVersion(), s.serverRelease()
	if !node.KnownRelease(s.To) {
		all = append(all, Warning{WarnUnknownRelease, "statedoctor does not know Nomad " + s.To + ", so it cannot forecast this upgrade. The newest that it knows is " +
			node.NewestRelease + ". Check the number, or upgrade statedoctor."})
	}
	if node.OlderLine(s.To, from) {
		all = append(all, Warning{WarnDowngrade, "Nomad does not support a downgrade from " + from + " to " + s.To + ". A client needs a drain and an empty data directory for it."})
	}
	switch {
	case s.now.Settings.IsServer:
		// This is the upgrade of a server.
	case node.OlderLine(servers, s.To):
		all = append(all, Warning{WarnServersFirst, "Upgrade the servers first: the oldest runs Nomad " + servers + "."})
	case servers == "" && (from == "" || node.OlderLine(from, s.To)):
		all = append(all, Warning{WarnServersUnknown, "The servers must be upgraded first, and their release could not be read."})
	}
	return all
}
