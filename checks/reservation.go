package checks

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var staleReservation = Check{
	ID:    "cni.stale-reservation",
	Title: "an allocation's old address blocks its restore",
	Finds: "An allocation to be restored whose network is gone, as after a reboot, but whose address is still reserved. " +
		"CNI refuses it a second one, so it fails, and a system job is not replaced.",
	Fixes:   "Safe, and needs no server: release the address. The same allocation then runs again.",
	Symptom: "duplicate allocation is not allowed",
	needs:   evidence.State | evidence.Processes | evidence.Namespaces | evidence.CNI | evidence.Stopped,
	run: eachAlloc(func(_ *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		// One that the server is about to hand over is set up in the same way.
		arriving := a.Local == nil && a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == "pending"
		if len(a.Reservations) == 0 || !a.WillRestore() && !arriving || !a.NetworkGone() {
			return
		}
		for _, r := range a.Reservations {
			found(Finding{
				Severity: Error, Subject: r.IP.String(),
				Message:  fmt.Sprintf("It will fail at the next start: it still holds %s, but its network is gone.", r.IP),
				Evidence: []string{r.Path() + " names it", "it has no network namespace", nothingAlive},
				Fix:      repair.New("release the address", releaseNetwork(a)).SafeIf(true),
			})
		}
	}),
}

var leakedReservation = Check{
	ID:    "cni.leaked-reservation",
	Title: "an address is reserved for nothing",
	Finds: "An address held by a dead allocation, or by an empty file that a power loss left. " +
		"Once the range is full, no allocation can start. It is an error from nine tenths full.",
	Fixes: "Safe: release it. Another runtime may share a custom network, so there an empty file needs confirming, " +
		"and so does an owner that nothing shows to be Nomad's.",
	Symptom: "no IP addresses available in range set",
	needs:   evidence.State | evidence.Processes | evidence.Namespaces | evidence.CNI,
	run: func(n *evidence.Node, found func(Finding)) {
		usage := n.RangeUsage()
		for _, r := range n.Host.Reservations {
			f := Finding{Severity: Warning, Subject: r.IP.String()}
			// host-local creates the file first and names the owner next.
			beingWritten := n.Live && n.Now.Sub(r.ModTime) < evidence.SettleTime
			switch a := n.Alloc(r.Owner); {
			case a != nil && a.Abandoned():
				f.AllocID, f.Message = a.ID, fmt.Sprintf("%s is held by a dead allocation.", r.IP)
				f.Evidence = deathEvidence(a, r.Path()+" names it")
				f.Fix = repair.New("release the address", releaseNetwork(a)).SafeIf(!noteOtherRuntime(a, &f))
			case r.Owner == "" && !beingWritten && !usedByOthers(n, r.IP):
				f.Message = fmt.Sprintf("%s is held by an empty file, which nothing will ever release.", r.IP)
				f.Evidence = []string{r.Path() + " is empty"}
				f.Fix = repair.New("release the address", repair.Release(r)).SafeIf(r.Network == host.BridgeNetwork && !mayBeInUse(n, r.IP))
			default:
				continue
			}
			if use, ok := usage(r); ok {
				f.Message += fmt.Sprintf(" %s has %d of %d addresses taken.", use.Subnet, use.Taken, use.Size)
				if float64(use.Taken) >= 0.9*float64(use.Size) {
					f.Severity = Error
				}
			}
			found(f)
		}
	},
}

// usedByOthers reports whether a namespace has the address, and this client
// will not be the one to reserve it again for its holder.
func usedByOthers(n *evidence.Node, ip netip.Addr) bool {
	return slices.ContainsFunc(n.Holders(ip), func(a *evidence.Alloc) bool { return !a.Ours() || a.Spec().CNINetwork() == "" })
}

// mayBeInUse reports whether a namespace that could not be seen may have the address.
func mayBeInUse(n *evidence.Node, ip netip.Addr) bool {
	return n.Host.ContainerRuntime && n.Host.Sources.Docker.Status != host.OK && len(n.Holders(ip)) == 0
}

var missingReservation = Check{
	ID:      "cni.missing-reservation",
	Title:   "a live address is not reserved, or is held twice",
	Finds:   "An address that a live allocation uses but that CNI thinks is free or someone else's. The next allocation can be given it too.",
	Fixes:   "Safe: reserve it. If it is held twice, or the reservation directory is gone, there is only advice.",
	Symptom: "two allocations have the same address",
	needs:   evidence.State | evidence.Processes | evidence.Namespaces | evidence.CNI,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		sandbox, ok := a.Sandbox()
		network := n.Network(a.Spec().CNINetwork())
		if !ok || network == nil || a.Abandoned() || !a.WillRestore() && a.Alive() != evidence.Yes {
			return
		}
		for _, nic := range sandbox.Interfaces {
			for _, prefix := range nic.Addresses {
				r := host.Reservation{Network: network.Name, Dir: activeDir(n, network), IP: prefix.Addr(), Owner: a.ID, Interface: nic.Name}
				if n.IsAssigned(a, r) {
					checkReserved(n, a, r, found)
				}
			}
		}
	}),
}

// activeDir is the reservation directory that the agent uses. From 1.9.4 that is
// the one under /run, whatever older releases left under /var/lib.
func activeDir(n *evidence.Node, network *host.Network) string {
	if len(network.Dirs) == 0 {
		return ""
	}
	old := cluster.Before(n.ClientVersion(), "1.9.4")
	i := slices.IndexFunc(network.Dirs, func(dir string) bool { return strings.HasSuffix(dir, "/run/cni/"+network.Name) != old })
	return network.Dirs[max(i, 0)]
}

func checkReserved(n *evidence.Node, a *evidence.Alloc, want host.Reservation, found func(Finding)) {
	f := Finding{Severity: Error, Subject: want.IP.String(), Evidence: []string{"its namespace has " + want.IP.String() + " on " + want.Interface}}
	rival, stale := "", false
	for _, other := range n.Holders(want.IP) {
		if other != a && !other.Abandoned() && other.Spec().CNINetwork() == want.Network {
			rival = other.ID
		}
	}
	for _, r := range n.ReservationsOf(want.IP) {
		owner := n.Alloc(r.Owner)
		switch {
		case r.Network != want.Network || rival != "":
		case r.Owner == a.ID && (r.Dir == want.Dir || n.ClientVersion() == ""):
			return
		case r.Dir != want.Dir:
		case r.Owner == "" || owner != nil && (owner.Abandoned() || owner.WillRestore() && owner.NetworkGone()):
			stale = true
		default:
			rival = r.Owner
		}
	}
	f.Message = fmt.Sprintf("It uses %s, which is not reserved for it and may be given out again.", want.IP)
	switch {
	case rival != "":
		f.Message = fmt.Sprintf("%s is held both by this allocation and by %s.", want.IP, text.ShortID(rival))
		f.Advice, f.Commands = "Have one of the two replaced.", []string{text.Command("nomad", "alloc", "stop", a.ID)}
	case stale:
		f.Advice = "A leftover holds the file. Once that is released, the same run reserves the address."
	case want.Dir == "":
		f.Advice = "The reservation directory is gone. Creating it could suppress Nomad's own migration, " +
			"so have the allocation replaced before others start."
		f.Commands = []string{text.Command("nomad", "alloc", "stop", a.ID)}
	default:
		f.Fix = repair.New("reserve the address", repair.Reserve(want)).SafeIf(true)
	}
	found(f)
}
