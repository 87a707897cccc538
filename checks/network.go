package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var staleRules = Check{
	ID:    "cni.stale-rules",
	Title: "a dead allocation's firewall rules are still in force",
	Finds: "A dead allocation still has bridge, portmap or firewall rules, in iptables or nftables. This is an error if one of " +
		"them forwards a port that a live allocation needs, and a notice if only the cached CNI result is left.",
	Fixes: "The rules are removed with the rest of the allocation's network. Shared chains and other owners' rules stay. This " +
		"is safe, but needs confirming if the owner may be an allocation of a stopped second client, or has an address in a " +
		"custom network and nothing shows that it was a Nomad allocation. Rules that serve a namespace which is still in use " +
		"stay, and so does the network of an allocation whose poststop task has yet to run.",
	Symptom: "a new allocation's static port gets no traffic",
	needs:   provesDeath | node.Firewall,
	start:   atStart{from: Error},
	run: func(n *node.Node, found func(Finding)) {
		claims := portClaims(n)
		for _, a := range n.Allocs() {
			if len(a.Rules)+len(a.Results) == 0 || !a.Abandoned() {
				continue
			}
			f := Finding{
				Severity: Warning, AllocID: a.ID, Evidence: deathEvidence(a),
				Message: "Its firewall rules are still in force, and would take the traffic of the next user of its ports.",
			}
			f.Fix = gate.Propose("remove its rules and the rest of its network", releaseNetwork(a))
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

// portClaim is a live allocation's use of a host port. forward is nil if it listens on the host itself.
type portClaim struct {
	alloc   *node.Alloc
	forward *node.PortForward
}

func portClaims(n *node.Node) map[uint16][]portClaim {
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

// dormantForward finds a port of a host-network allocation for which a dead allocation still has a rule. That rule does
// no harm while traffic does not reach the shared chain, but running portmap would link the chain again.
func dormantForward(n *node.Node) (hostPort uint16, ok bool) {
	if !slices.ContainsFunc(n.Host.IdleChains, func(c node.Chain) bool { return c.Name == node.HostPortChain }) {
		return 0, false
	}
	var claims map[uint16][]portClaim
	for _, a := range n.Allocs() {
		if len(a.Rules) == 0 || !a.Abandoned() {
			continue
		}
		if claims == nil {
			claims = portClaims(n)
		}
		for _, group := range a.Rules {
			for _, port := range group.Ports {
				if slices.ContainsFunc(claims[port.HostPort], func(c portClaim) bool { return c.alloc.Spec().CNINetwork() == "" }) {
					return port.HostPort, true
				}
			}
		}
	}
	return 0, false
}

func describeForward(f *Finding, port node.PortForward, claims []portClaim) {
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
	Finds: "A dead allocation's network namespace or Docker pause container still exists. Nomad never removes it, and a pause " +
		"container even survives a reboot.",
	Fixes: "It is removed with the rest of the allocation's network. This is safe, but needs confirming if it may belong to a " +
		"stopped second client. No network is removed while any namespace cannot be read. Before Linux 4.20, that includes one " +
		"on a bridge of the host that has no process and is not mounted.",
	needs: provesDeath | node.Namespaces,
	run: eachAlloc(func(_ *node.Node, a *node.Alloc, found func(Finding)) {
		if name := sandboxName(a); name != "" && a.Abandoned() && !mayNotBeNomads(a) {
			found(Finding{
				Severity: Warning, Subject: name, Evidence: deathEvidence(a),
				Message: "Its network namespace was never removed.",
				Fix:     gate.Propose("remove the namespace and the rest of its network", releaseNetwork(a)),
			})
		}
	}),
}

// mayNotBeNomads reports whether a namespace has an interface although nothing of Nomad's mentions it.
// Anyone can name one by a UUID, and it can route traffic with no process in it.
func mayNotBeNomads(a *node.Alloc) bool {
	sandbox, _ := a.Sandbox()
	return len(sandbox.Interfaces) > 0 && !a.Tied() && len(a.Containers)+len(a.Reservations)+len(a.Rules)+len(a.Results) == 0
}

// sandboxName is the pause container's name or the namespace's path, or empty if there is neither.
func sandboxName(a *node.Alloc) string {
	if i := slices.IndexFunc(a.Containers, func(c node.Container) bool { return c.Pause }); i >= 0 {
		return a.Containers[i].Name
	}
	if len(a.Namespaces) > 0 {
		return a.Namespaces[0].Path
	}
	return ""
}

// releaseNetwork is how every fix gives up an allocation's network.
func releaseNetwork(a *node.Alloc) step.List { return step.ReleaseNetwork(a.Network()) }
