package checks

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var brokenSandbox = Check{
	ID:    "cni.broken-sandbox",
	Title: "an allocation has no network, or will lose it at the next start",
	Finds: "An allocation's network, or a container's own, is not as it was set up. It has lost an address, as after Docker " +
		"was restarted or the machine rebooted, or a route; an interface, loopback or the bridge is down; its veth has left the " +
		"bridge; the bridge has lost its gateway address; a leftover namespace has its address too; or the host no longer " +
		"routes or forwards its packets. The check also finds a task that runs outside its allocation's namespace, and tasks " +
		"whose pause container has died: the next start fails the allocation and leaves them running. And it finds a working " +
		"namespace that state.db does not record, which fails the allocation from Nomad " +
		node.NetworkMustBeRecorded.String() + ". The network inside a gVisor or Kata container is not seen.",
	Fixes: "If the tasks are running and the interface is gone or off the bridge, the CNI plugins connect the namespace again, " +
		"with the same address. If no task is alive, the namespace is removed, so that the agent makes a new one. A working " +
		"namespace is recorded in state.db. These fixes are safe, but replacing an interface that still carries traffic needs " +
		"confirming. Only a network of the loopback, bridge, host-local, firewall and portmap plugins is connected again, and " +
		"not after bridge_network_subnet has changed. An interface that is on the bridge and has no address is left alone, " +
		"since a task may have handed the address to a virtual machine. Tasks that have lost their pause container must be " +
		"stopped to get a new network, which needs --only cni.broken-sandbox and is not offered for batch work. Until then, " +
		"statedoctor refuses to stop the agent for any other fix. For the rest you get the commands that mend it.",
	Symptom: "network already configured but not found in state",
	needs:   node.State | node.Processes | node.Namespaces,
	settled: networkSettled,
	breaks:  Error,
	start:   atStart{from: Notice, harm: networkHarm},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if !a.WillRestore() || a.Corrupt() {
			return
		}
		if a.Spec().CNINetwork() != "" {
			checkSandbox(n, a, found)
		}
		for _, fault := range wiringFaults(n, a) {
			found(fault.Finding)
		}
	}),
}

// checkSandbox finds the faults of a CNI network for which there may be a fix.
func checkSandbox(n *node.Node, a *node.Alloc, found func(Finding)) {
	if how := stranded(n, a); how != "" {
		found(strandedTasks(a, how))
		return
	}
	sandbox, ok := a.Sandbox()
	if !ok || sandbox.Unreadable != "" {
		return
	}
	// A custom network may give an interface no address on purpose.
	custom := a.Spec().CNINetwork() != node.BridgeNetwork
	if status := networkStatus(sandbox); status.Interface != "" {
		checkRecorded(n, a, status, found)
		checkVeth(n, a, found)
	} else if _, hadAddress := cachedAttachment(n, a); !custom || hadAddress || len(sandbox.Interfaces) == 0 {
		found(addresslessSandbox(n, a))
	}
}

func networkHarm(st Start, f Finding, a *node.Alloc) Effect {
	for _, fault := range wiringFaults(st.Node, a) {
		if fault.Message != f.Message {
			continue
		}
		// A start mends none of these, and fails the allocation for those that CHECK sees.
		if fault.failsCheck && node.ChecksNetwork.In(st.To) != node.No || fault.failsStart {
			return Effect{Harm: MayFail, Why: clause(f.Message)}
		}
		return Effect{Why: clause(f.Message)}
	}
	return sandboxHarm(st, f, a)
}

// stranded says how an allocation's tasks have come to be outside the namespace that the agent
// will look at. It is empty if they have not.
func stranded(n *node.Node, a *node.Alloc) string {
	own := a.OwnContainers("")
	joined := slices.ContainsFunc(own, node.Container.Joined)
	if joined && n.Host.Sources.Docker.Status == node.ReadOK && !slices.ContainsFunc(a.Containers, func(c node.Container) bool { return c.Pause && c.Running }) {
		return "its pause container is not running"
	}
	t, ok := attachmentOf(n, a)
	if ok && t.Sandbox.ContainerID != "" && !t.hasInterface() && a.RunsTasks() && (t.inOtherNamespace() || !t.occupied()) {
		return "its pause container was started again, with a new namespace, while a task ran on in the old one"
	}
	return ""
}

func strandedTasks(a *node.Alloc, how string) Finding {
	containers := a.OwnContainers("")
	// A container's own processes and its log helpers end with it.
	processes := slices.DeleteFunc(slices.Clone(a.Processes), func(p node.Process) bool {
		return slices.ContainsFunc(containers, func(c node.Container) bool { return c.Task == p.Task })
	})
	f := Finding{
		Severity: Error, Subject: sandboxName(a), Evidence: []string{how},
		Message: "Its tasks have outlived their pause container. The next restart of a task or of the agent will fail it, or leave it with no network.",
		Fix:     gate.Propose("stop its tasks, so that the agent starts them in a new network", step.Stop(processes, containers), releaseNetwork(a)),
	}
	if a.Spec().RunsOnce() {
		f.Fix, f.Advice = nil, "Its work would start over in a new network. Let it finish before the agent is restarted."
	}
	return f
}

func addresslessSandbox(n *node.Node, a *node.Alloc) Finding {
	f := Finding{
		Severity: Error, Subject: sandboxName(a), Evidence: []string{"the namespace has only a loopback address"},
		Message: "Its namespace has lost its address, so it will run with no network, or fail.",
	}
	// A starting agent makes a new network for tasks that have ended. One that runs starts them in this one.
	switch alive := a.Alive(); {
	case networkSettled(n, a) && (alive == node.Yes || n.Live):
		f.Message = "It has no network: its namespace has lost its address."
		offerInterface(n, a, &f)
	case alive == node.No:
		f.Evidence = append(f.Evidence, nothingAlive)
		f.Fix = gate.Propose("remove the namespace, so that the agent makes a new one", releaseNetwork(a))
	case alive == node.Yes:
		f.Advice, f.Commands = "Its tasks are running in it. Have the allocation replaced.", []string{stopCommand(a)}
	default:
		f.Advice = "Its tasks may be alive, since " + a.BlindSpot() + "."
	}
	return f
}

// checkVeth looks at the host's end of a namespace that has its addresses.
func checkVeth(n *node.Node, a *node.Alloc, found func(Finding)) {
	t, ok := attachmentOf(n, a)
	if !ok || !a.MeantToRun() || !t.hasAddresses() || !needsInterface(t) {
		return
	}
	f := Finding{
		Severity: Error, Subject: sandboxName(a), Evidence: []string{t.Result.Setup.Veth + " is on no bridge"},
		Message: "It has no network: its interface has been taken off the bridge, or the bridge was deleted.",
	}
	if t.Result.Setup.Link == node.LinkGone {
		f.Severity, f.Evidence = Warning, []string{t.Result.Path + " names " + t.Result.Setup.Veth + ", which does not exist"}
		f.Message = "Its interface is not the one in its cached CNI result. An agent that checks networks as it starts will fail it."
	}
	offerInterface(n, a, &f)
	found(f)
}

// needsInterface reports whether a network of the standard plugins has lost its veth, or its place on the bridge.
func needsInterface(t attachment) bool {
	link := t.Result.Setup.Link
	return (link == node.LinkOffBridge || link == node.LinkGone) && len(untriedPlugins(t)) == 0
}

// untriedPlugins are those that are not known to give the same network when they are run a second time.
func untriedPlugins(t attachment) []string {
	return slices.DeleteFunc(slices.Clone(t.Result.Setup.Plugins), func(plugin string) bool {
		return slices.Contains([]string{"loopback", "bridge", "firewall", "portmap"}, plugin)
	})
}

// offerInterface gives a finding the fix that connects the allocation again, or the reason why there is none.
func offerInterface(n *node.Node, a *node.Alloc, f *Finding) {
	switch t, ok := attachmentOf(n, a); {
	case !ok:
		adviseReplacing(a, f, "No cached CNI result shows how its network was set up, or the firewall could not be read.")
	case len(untriedPlugins(t)) > 0:
		adviseReplacing(a, f, "Its network uses CNI plugins that are not known to be safe to run again: "+text.Some(untriedPlugins(t), 3)+".")
	case !t.Result.Setup.HostLocal || t.Result.Setup.Link == "":
		adviseReplacing(a, f, "Only a network of the bridge and host-local plugins can be given the same address again.")
	case t.inOtherNamespace():
		adviseReplacing(a, f, "Its old interface still has the address, in another namespace.")
	case t.Result.Setup.Link == node.LinkOnBridge:
		// Only something inside the namespace can have removed the address, and the interface may still carry its traffic.
		f.Message = "Its interface is still connected, but no longer has its address. An agent that checks networks as it starts will fail it."
		f.Advice = "A task may have handed the address on, as to a virtual machine, which a new interface would cut off. If it gets no traffic, have it replaced."
		f.Commands = []string{stopCommand(a)}
	default:
		works := t.hasAddresses() && t.Result.Setup.Link == node.LinkGone
		offerReconnect(n, a, t, f, "connect it again, with the same address", step.Reconnect{Network: t.reconnection(true), Interrupts: works})
	}
}

// offerReconnect proposes a step for addresses that are the allocation's own, and reserves those that are free.
func offerReconnect(n *node.Node, a *node.Alloc, t attachment, f *Finding, summary string, reconnect step.Reconnect) {
	if task := a.TaskOutside(); task != "" {
		adviseReplacing(a, f, "Its task "+task+" runs outside the allocation's namespace, so a repair of that namespace would not reach it.")
		return
	}
	if rival := t.otherHolder(); rival != "" {
		adviseReplacing(a, f, "Its address is held by "+rival+" too.")
		return
	}
	if (reconnect.Network.Ports || reconnect.Network.Interface) && len(t.Result.Setup.Ports) > 0 {
		if port, ok := dormantForward(n); ok {
			f.Advice = fmt.Sprintf("Its rules would also bring a dead allocation's rule back into force, which takes port %d from a running task. "+
				"Once cni.stale-rules has removed that, the same run repairs this.", port)
			return
		}
	}
	var steps step.List
	for _, ip := range t.Result.Addresses {
		if !t.Result.Setup.HostLocal || t.reserves(ip) {
			continue
		}
		network := n.Network(t.Result.Network)
		if network == nil || activeDir(n, network) == "" {
			adviseReplacing(a, f, "Its address is not reserved, and the reservation directory is gone.")
			return
		}
		steps = append(steps, step.Reserve{Reservation: node.Reservation{
			Network: network.Name, Dir: activeDir(n, network), IP: ip, Owner: a.ID, Interface: t.Result.Interface,
		}})
	}
	f.Fix = gate.Propose(summary, append(steps, reconnect))
}

func checkRecorded(n *node.Node, a *node.Alloc, status boltstate.NetworkStatus, found func(Finding)) {
	// A running agent records it some time later, and at the latest as it stops.
	if n.Live || a.Local.Network != nil && *a.Local.Network != (boltstate.NetworkStatus{}) {
		return
	}
	f := Finding{
		Severity: Error, Subject: sandboxName(a),
		Message:  "Its namespace works, but state.db does not record it, so Nomad " + node.NetworkMustBeRecorded.String() + " and later will fail it.",
		Evidence: []string{"the namespace has " + status.Address + " on " + status.Interface, "state.db has no network_status"},
		Fix:      gate.Propose("record the network in state.db", step.Edits(boltstate.WriteNetworkStatus(a.ID, status))),
	}
	if node.NetworkMustBeRecorded.In(n.ClientVersion()) == node.No {
		f.Severity = Notice
	}
	found(f)
}

// networkStatus is what Nomad would have stored: the first interface that has an address.
func networkStatus(sandbox node.Namespace) (status boltstate.NetworkStatus) {
	i := slices.IndexFunc(sandbox.Interfaces, func(nic node.Interface) bool { return len(nic.Addresses) > 0 })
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

func sandboxHarm(st Start, f Finding, a *node.Alloc) Effect {
	plugin := cmp.Or(st.Node.Outlook, &node.Outlook{}).BridgePlugin
	broken := Effect{Harm: Fails, Why: "its network namespace has no address, and the agent does not make a new one"}
	switch {
	case f.Severity != Error:
		return Effect{}
	case len(a.Addresses()) > 0:
		return Effect{Harm: Fails, Why: "state.db does not record its network"}
	case a.Alive() == node.Yes || node.ChecksNetwork.In(st.To) == node.No || st.ownAddressBlocks(a):
		return broken
	case plugin == nil || node.ChecksNetwork.In(st.From) != node.Yes:
		return Effect{Harm: MayFail, Why: "its network namespace has no address, and the agent makes a new one only with CNI plugins of " + node.CheckingBridge + " or later"}
	case !node.AtLeast(*plugin, node.CheckingBridge):
		return broken
	}
	return Effect{}
}
