package checks

import (
	"fmt"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var missingRules = Check{
	ID:    "cni.missing-rules",
	Title: "a live allocation's firewall rules are gone, or point at another address",
	Finds: "An allocation lacks firewall rules that the CNI plugins wrote for it, as after a firewall reload. Its ports get no " +
		"traffic, and a restart of the agent does not bring the rules back. The check also finds rules for an address that the " +
		"allocation no longer has, as when saved rules are loaded at boot. The old rule comes first, and takes the port's " +
		"traffic. It does not see the rules of the firewall plugin's firewalld back end, a lost jump to NOMAD-ADMIN, or the " +
		"missing rules of an allocation that has lost its cached CNI result.",
	Fixes: "The CNI plugins write the rules again, and no connection is cut. If the allocation's network is gone, the old " +
		"rules are removed, and the agent writes new ones as it restores the allocation. This is safe, and needs no server. A " +
		"fix that closes a TCP port which was open is reverted. You only get advice if a task runs outside the allocation's " +
		"namespace, if only the rules for callers on the same bridge are gone, or if accept or masquerade rules are gone in a " +
		"network with a third-party plugin other than consul-cni. The next reload removes the rules again, so run `statedoctor " +
		"repair --live --yes --only cni.missing-rules,cni.stale-rules` after each.",
	Symptom: "after a firewall reload or a reboot, a running allocation's port gets no traffic",
	needs:   node.State | node.Processes | node.Namespaces | node.Firewall,
	breaks:  Error,
	settled: networkSettled,
	start:   atStart{from: Notice, harm: onError(Fails, "the firewall rules do not bring its traffic to it")},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if len(a.Rules) > 0 && a.WillRestore() && a.NetworkGone() {
			found(rulesOfLostNetwork(a))
		}
		// A new interface, which cni.broken-sandbox offers, comes with its rules.
		if t, ok := attachmentOf(n, a); ok && a.MeantToRun() && t.hasAddresses() && !needsInterface(t) {
			if gaps := t.ruleGaps(); !gaps.none() {
				f := describeGaps(gaps)
				f.Subject = t.Result.Addresses[0].String()
				if task := a.TaskOutside(); task != "" && len(gaps.Misdirected) > 0 {
					f.Message = "Its task " + task + " runs outside the namespace that the agent now has for it. Its old firewall rules " +
						"may still reach it there, but not once it has restarted."
				}
				if others := mayFilter(t); len(others) > 0 && (gaps.Accepts || gaps.Masquerade) {
					adviseReplacing(a, &f, "With its rules back, it could run without the restrictions of these CNI plugins, "+
						"whose own rules cannot be checked: "+text.Some(others, 3)+".")
				} else {
					offerReconnect(n, a, t, &f, "write its rules again", step.Reconnect{Network: t.reconnection(false)})
				}
				found(f)
			} else if t.losesReplies() {
				f := Finding{
					Severity: Warning, Subject: t.Result.Addresses[0].String(), Evidence: []string{"a rule that leads to " + node.MarkChain + ", or that acts on its mark, is missing"},
					Message: "Other allocations on this node may get no answer from its ports, because their traffic is no longer masqueraded.",
				}
				adviseReplacing(a, &f, "The CNI plugins write those rules for each new allocation.")
				found(f)
			}
		}
	}),
}

func rulesOfLostNetwork(a *node.Alloc) Finding {
	f := Finding{
		Severity: Warning, Evidence: []string{"it has no network namespace", nothingAlive},
		Message: "Its firewall rules are for an address that it no longer has.",
		Fix:     gate.Propose("remove its old rules", step.ReleaseNetwork(node.Network{AllocID: a.ID, Rules: a.Network().Rules})),
	}
	for _, group := range a.Rules {
		for _, port := range group.Ports {
			describeForward(&f, port, nil)
			f.Severity, f.Message = Error, "Its old firewall rules will send its traffic to an address that it no longer has."
		}
	}
	return f
}

// describeGaps words the worst gap in the message, and all of them in the evidence.
func describeGaps(gaps ruleGaps) Finding {
	f := Finding{Severity: Error}
	if gaps.Accepts {
		f.Message = "The firewall rules that let its traffic through are gone. It is cut off if the host drops other forwarded traffic."
		f.Evidence = append(f.Evidence, "its accept rules, or the shared rules that go with them, are missing")
	}
	if gaps.Masquerade {
		f.Message = "Its masquerade rules are gone, so it cannot connect to other machines."
		f.Evidence = append(f.Evidence, "no rule masquerades its address")
	}
	for _, port := range gaps.Ports {
		f.Message = "Its firewall rules are gone, so its ports get no traffic."
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s port %d is not forwarded to it", port.Protocol, port.HostPort))
	}
	for _, port := range gaps.Misdirected {
		f.Message = "An old firewall rule of its own sends its traffic to an address that it no longer has."
		describeForward(&f, port, nil)
	}
	return f
}
