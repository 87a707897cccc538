package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var staleRules = Check{
	ID:    "cni.stale-rules",
	Title: "a dead allocation's firewall rules are still in force",
	Finds: "The bridge, portmap and firewall rules of a dead allocation, in iptables or nftables. " +
		"It is an error when one forwards a port that a live allocation needs, and a notice when only the cached CNI result is left.",
	Fixes: "Safe: remove them with the rest of its network. Shared chains and other owners' rules stay. " +
		"Needs confirming if the owner holds an address in a custom network and nothing shows that it was Nomad's.",
	Symptom: "a new allocation's static port gets no traffic",
	needs:   provesDeath | evidence.Firewall,
	run: func(n *evidence.Node, found func(Finding)) {
		claims := portClaims(n)
		for _, a := range n.Allocs() {
			if len(a.Rules)+len(a.Results) == 0 || !a.Abandoned() {
				continue
			}
			f := Finding{
				Severity: Warning, AllocID: a.ID, Evidence: deathEvidence(a),
				Message: "Its firewall rules are still in force, and would take the traffic of the next user of its ports.",
			}
			f.Fix = repair.New("remove its rules and the rest of its network", releaseNetwork(a)).SafeIf(!noteOtherRuntime(a, &f))
			if len(a.Rules) == 0 {
				if len(a.Reservations)+len(a.Namespaces) > 0 {
					continue // The check that reports those removes it too.
				}
				f.Severity, f.Subject, f.Message = Notice, a.Results[0].Path, "Its cached CNI result is still on disk."
			}
			for _, group := range a.Rules {
				for _, port := range group.Ports {
					describeForward(&f, port, claims[port.HostPort])
				}
			}
			found(f)
		}
	},
}

// noteOtherRuntime reports whether the allocation may really be a container of another runtime
// that uses UUIDs and shares a custom network, and says so in the evidence. Its namespace could
// be anywhere, so the host would not show it alive.
func noteOtherRuntime(a *evidence.Alloc, f *Finding) bool {
	custom := slices.ContainsFunc(a.Reservations, func(r host.Reservation) bool { return r.Network != host.BridgeNetwork })
	nomads := a.Tied() || len(a.Namespaces)+len(a.Containers) > 0 || slices.ContainsFunc(a.Results, func(r host.CachedResult) bool {
		return strings.HasSuffix(r.NetNS, "/netns/"+a.ID) || strings.Contains(r.NetNS, "/docker/netns/")
	})
	if !custom || nomads {
		return false
	}
	f.Evidence = append(f.Evidence, "only its ID looks like Nomad's: if another runtime shares the network, it may be a live container")
	return true
}

// portClaim is a live allocation's use of a host port. forward is nil if it listens on the host itself.
type portClaim struct {
	alloc   *evidence.Alloc
	forward *host.PortForward
}

func portClaims(n *evidence.Node) map[uint16][]portClaim {
	claims := map[uint16][]portClaim{}
	for _, a := range n.AllAllocs() {
		if a.Finished() || a.Local != nil && !a.WillRestore() {
			continue
		}
		for _, group := range a.Rules {
			for _, port := range group.Ports {
				claims[port.HostPort] = append(claims[port.HostPort], portClaim{a, &port})
			}
		}
		if len(a.Rules) == 0 && a.Server != nil && a.Ours() {
			for _, port := range a.Server.HostPorts {
				claims[uint16(port)] = append(claims[uint16(port)], portClaim{alloc: a})
			}
		}
	}
	return claims
}

func describeForward(f *Finding, port host.PortForward, claims []portClaim) {
	f.Evidence = append(f.Evidence, fmt.Sprintf("%s port %d is forwarded to %s", port.Protocol, port.HostPort, port.Target))
	i := slices.IndexFunc(claims, func(c portClaim) bool { return c.forward == nil || port.Shadows(*c.forward) })
	if i >= 0 && f.Severity != Error {
		victim := claims[i].alloc
		f.Severity, f.Subject = Error, fmt.Sprint(port.HostPort)
		f.Message = fmt.Sprintf("Its rule takes the traffic for port %d, which belongs to allocation %s of job %s.",
			port.HostPort, text.ShortID(victim.ID), victim.Spec().Job)
	}
}

var leakedNamespace = Check{
	ID:    "cni.leaked-namespace",
	Title: "a dead allocation's network namespace is still there",
	Finds: "The namespace or Docker pause container of a dead allocation. Nomad never removes it, and a pause container outlives reboots.",
	Fixes: "Safe: remove it with the rest of its network.",
	needs: provesDeath | evidence.Namespaces,
	run: eachAlloc(func(_ *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		if name := sandboxName(a); name != "" && a.Abandoned() && !isNamesake(a) {
			found(Finding{
				Severity: Warning, Subject: name, Evidence: deathEvidence(a),
				Message: "Its network namespace was never removed.",
				Fix:     repair.New("remove the namespace and the rest of its network", releaseNetwork(a)).SafeIf(true),
			})
		}
	}),
}

// isNamesake reports whether a namespace is wired up though nothing of Nomad's
// mentions it. Anyone can name one by a UUID, and it can route with no process in it.
func isNamesake(a *evidence.Alloc) bool {
	sandbox, _ := a.Sandbox()
	return len(sandbox.Interfaces) > 0 && !a.Tied() && len(a.Containers)+len(a.Reservations)+len(a.Rules)+len(a.Results) == 0
}

// sandboxName is the pause container's name or the namespace's path, or empty if there is neither.
func sandboxName(a *evidence.Alloc) string {
	if i := slices.IndexFunc(a.Containers, func(c host.Container) bool { return c.Pause }); i >= 0 {
		return a.Containers[i].Name
	}
	if len(a.Namespaces) > 0 {
		return a.Namespaces[0].Path
	}
	return ""
}

var brokenSandbox = Check{
	ID:    "cni.broken-sandbox",
	Title: "an allocation's network namespace cannot be restored as it is",
	Finds: "A namespace or pause container with no address, as Docker brings one back after a reboot: the allocation " +
		"runs with no network, or fails. Also a sound namespace that state.db does not record, which fails it from Nomad 1.11.",
	Fixes:   "Safe if no task is alive: remove the namespace, so that the agent makes a new one. For a sound one, safe: record it.",
	Symptom: "network already configured but not found in state",
	needs:   evidence.State | evidence.Processes | evidence.Namespaces | evidence.Stopped,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		sandbox, ok := a.Sandbox()
		if !ok || sandbox.Unreadable != "" || !a.WillRestore() || a.Spec().CNINetwork() == "" || isCorrupt(a) {
			return
		}
		// A custom network may give an interface no address on purpose.
		custom := a.Spec().CNINetwork() != host.BridgeNetwork
		if status := networkStatus(sandbox); status.Interface != "" {
			checkRecorded(n, a, status, found)
		} else if !custom || len(sandbox.Interfaces) == 0 {
			found(addresslessSandbox(a))
		}
	}),
}

func addresslessSandbox(a *evidence.Alloc) Finding {
	f := Finding{
		Severity: Error, Subject: sandboxName(a), Evidence: []string{"the namespace has no address but loopback's"},
		Message: "Its namespace has lost its address, so it will run with no network, or fail.",
	}
	switch a.Alive() {
	case evidence.No:
		f.Evidence = append(f.Evidence, nothingAlive)
		f.Fix = repair.New("remove the namespace, so that the agent makes a new one", releaseNetwork(a)).SafeIf(true)
	case evidence.Yes:
		f.Advice = "Its tasks are running in it. Have the allocation replaced."
		f.Commands = []string{text.Command("nomad", "alloc", "stop", a.ID)}
	default:
		f.Advice = "Its tasks may be alive, since " + a.BlindSpot() + "."
	}
	return f
}

func checkRecorded(n *evidence.Node, a *evidence.Alloc, status boltstate.NetworkStatus, found func(Finding)) {
	if a.Local.Network != nil && *a.Local.Network != (boltstate.NetworkStatus{}) {
		return
	}
	f := Finding{
		Severity: Error, Subject: sandboxName(a),
		Message:  "Its namespace is sound but state.db does not record it, so Nomad 1.11 and later will fail it.",
		Evidence: []string{"the namespace has " + status.Address + " on " + status.Interface, "state.db has no network_status"},
		Fix:      repair.New("record the network in state.db", repair.Edit(boltstate.WriteNetworkStatus(a.ID, status))).SafeIf(true),
	}
	if cluster.Before(n.ClientVersion(), "1.11.0") {
		f.Severity = Notice
	}
	found(f)
}

// networkStatus is what Nomad would have stored: the first interface that has an address.
func networkStatus(sandbox host.Namespace) (status boltstate.NetworkStatus) {
	i := slices.IndexFunc(sandbox.Interfaces, func(nic host.Interface) bool { return len(nic.Addresses) > 0 })
	if i < 0 {
		return status
	}
	status.Interface = sandbox.Interfaces[i].Name
	for _, prefix := range slices.Backward(sandbox.Interfaces[i].Addresses) {
		if ip := prefix.Addr(); ip.Is4() {
			status.Address = ip.String()
		} else {
			status.AddressIPv6 = ip.String()
		}
	}
	if status.Address == "" {
		status.Address = status.AddressIPv6
	}
	return status
}
