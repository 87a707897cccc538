package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var staleReservation = Check{
	ID:    "cni.stale-reservation",
	Title: "an allocation's old address blocks its restore",
	Finds: "The agent will restore an allocation whose network is gone, as after a reboot, but whose address is still reserved. " +
		"CNI refuses to give it a second address, so it fails. If it belongs to a system job, it is not replaced either.",
	Fixes:   "The address is released, and the same allocation then runs again. This is safe, and needs no server.",
	Symptom: "duplicate allocation is not allowed",
	needs:   node.State | node.Processes | node.Namespaces | node.CNI | node.Stopped,
	start:   atStart{from: Notice, harm: reservationHarm},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		// One that the server is about to hand over is set up in the same way.
		arriving := a.Local == nil && a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == node.Pending
		if len(a.Reservations) == 0 || !a.WillRestore() && !arriving || !a.NetworkGone() {
			return
		}
		for _, r := range a.Reservations {
			f := Finding{
				Severity: Error, Subject: r.IP.String(),
				Message:  fmt.Sprintf("It will fail at the next start: it still holds %s, but its network is gone.", r.IP),
				Evidence: []string{r.Path() + " names it", "it has no network namespace", nothingAlive},
				Fix:      gate.Propose("release the address", releaseNetwork(a)),
			}
			if user := n.UserOf(r.IP, a); user != "" {
				f.Fix, f.Advice = nil, "The address is in use in "+user+", so it cannot be released until that has gone."
			}
			found(f)
		}
	}),
}

var leakedReservation = Check{
	ID:    "cni.leaked-reservation",
	Title: "an address is reserved, and no allocation uses it",
	Finds: "An address is reserved by a dead allocation, or by an empty file that a power loss left. Once the range is full, no " +
		"allocation can start. This is an error when nine tenths of the range are taken.",
	Fixes: "The address is released, which is safe. It needs confirming if its owner may be an allocation of a stopped second " +
		"client. Another container runtime may share a custom network, so there it also needs confirming if the file is empty, " +
		"or nothing shows that its owner was a Nomad allocation. An address that any namespace has is never released.",
	Symptom: "no IP addresses available in range set",
	needs:   node.State | node.Processes | node.Namespaces | node.CNI,
	start:   atStart{from: Error},
	run: func(n *node.Node, found func(Finding)) {
		usage := countRanges(n)
		for _, r := range n.Host.Reservations {
			f := Finding{Severity: Warning, Subject: r.IP.String()}
			// host-local creates the file first and names the owner next.
			beingWritten := n.Live && n.Now.Sub(r.ModTime) < node.SettleTime
			switch a := n.Alloc(r.Owner); {
			case n.UserOf(r.IP, a) != "":
				continue
			case a != nil && a.Abandoned():
				f.AllocID, f.Message = a.ID, fmt.Sprintf("%s is held by a dead allocation.", r.IP)
				f.Evidence = deathEvidence(a, r.Path()+" names it")
				f.Fix = gate.Propose("release the address", releaseNetwork(a))
			case r.Owner == "" && !beingWritten:
				f.Message = fmt.Sprintf("%s is held by an empty file, which nothing will ever release.", r.IP)
				f.Evidence = []string{r.Path() + " is empty"}
				f.Fix = gate.Propose("release the address", step.List{step.Release{Reservation: r}})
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

var missingReservation = Check{
	ID:    "cni.missing-reservation",
	Title: "an address in use is not reserved, or two allocations have it",
	Finds: "A live allocation uses an address that CNI has recorded as free, or as another allocation's. The next allocation can " +
		"be given the same address.",
	Fixes: "The address is reserved, in place of a dead allocation's or an empty reservation if there is one. This is safe. If " +
		"two allocations already have it, or CNI's reservation directory is gone, you only get advice.",
	Symptom: "two allocations have the same address",
	needs:   node.State | node.Processes | node.Namespaces | node.CNI,
	start:   atStart{from: Notice, harm: unreservedHarm},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		sandbox, ok := a.Sandbox()
		network := n.Network(a.Spec().CNINetwork())
		if !ok || network == nil || a.Abandoned() || !a.WillRestore() && a.Alive() != node.Yes {
			return
		}
		for _, nic := range sandbox.Interfaces {
			for _, prefix := range nic.Addresses {
				r := node.Reservation{Network: network.Name, Dir: activeDir(n, network), IP: prefix.Addr(), Owner: a.ID, Interface: nic.Name}
				if isAssigned(n, a, r) {
					checkReserved(n, a, r, found)
				}
			}
		}
	}),
}

// activeDir is the reservation directory that the agent uses. In newer releases that is
// the one under /run, whatever older releases left under /var/lib.
func activeDir(n *node.Node, network *node.CNINetwork) string {
	if len(network.Dirs) == 0 {
		return ""
	}
	old := node.ReservationsInRun.In(n.ClientVersion()) == node.No
	i := slices.IndexFunc(network.Dirs, func(dir string) bool { return node.InRun(dir) != old })
	return network.Dirs[max(i, 0)]
}

func checkReserved(n *node.Node, a *node.Alloc, want node.Reservation, found func(Finding)) {
	f := Finding{Severity: Error, Subject: want.IP.String(), Evidence: []string{"its namespace has " + want.IP.String() + " on " + want.Interface}}
	var rival string
	var stale *node.Reservation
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
		case r.Unreadable != "":
			return
		case r.Owner == "" || owner != nil && (owner.Abandoned() || owner.WillRestore() && owner.NetworkGone()):
			stale = &r
		default:
			rival = r.Owner
		}
	}
	f.Message = fmt.Sprintf("It uses %s, which is not reserved for it and may be given out again.", want.IP)
	switch _, resultLost := lostResult(n, a); {
	case resultLost && a.MeantToRun() && rival == "" && stale == nil:
		// cni.missing-result mends both. With only its reservation back, the next start would refuse it an address.
		return
	case rival != "":
		f.Message = fmt.Sprintf("%s is held both by this allocation and by %s.", want.IP, text.ShortID(rival))
		f.Advice, f.Commands = "Have one of the two replaced.", []string{stopCommand(a)}
	case want.Dir == "":
		f.Advice = "The reservation directory is gone. Creating it could suppress Nomad's own migration, " +
			"so have the allocation replaced before others start."
		f.Commands = []string{stopCommand(a)}
	default:
		f.Fix = gate.Propose("reserve the address", step.List{step.Reserve{Reservation: want, Replaces: stale}})
	}
	found(f)
}

func reservationHarm(st Start, _ Finding, a *node.Alloc) Effect {
	if !st.ownAddressBlocks(a) {
		return Effect{}
	}
	return Effect{Harm: Fails, Why: "its old address is still reserved, so CNI refuses it a new one"}
}

// ownAddressBlocks reports whether the agent would see one of the allocation's reservations. A few
// releases keep those of bridge mode in /run, and do not take over what older ones left on the disk.
func (s Start) ownAddressBlocks(a *node.Alloc) bool {
	ignoresOld := node.ReservationsInRun.In(s.To) == node.Yes && node.ReservationsMigrated.In(s.To) == node.No
	return slices.ContainsFunc(a.Reservations, func(r node.Reservation) bool {
		return !ignoresOld || r.Network != node.BridgeNetwork || node.InRun(r.Dir)
	})
}

// unreservedHarm is for an address whose reservation is lost, which host-local's CHECK minds.
func unreservedHarm(st Start, _ Finding, a *node.Alloc) Effect {
	if len(a.Reservations) > 0 || a.Alive() == node.No || checksNetworks(st.Node, st.To) != node.Yes {
		return Effect{}
	}
	return Effect{Harm: MayFail, Why: "its address is not reserved, so the agent's CHECK fails, and its tasks are left outside the namespace that it then makes"}
}
