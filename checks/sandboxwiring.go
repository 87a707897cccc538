package checks

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// This file has the part of cni.broken-sandbox that only gives advice: what is amiss between a running task and the host.

// wiringFault is a finding, with what a start of the agent makes of it.
type wiringFault struct {
	Finding
	// failsCheck says that the plugins' CHECK sees it, and failsStart that any agent does.
	failsCheck, failsStart bool
}

// wiringFaults finds what is wrong between the allocation's running tasks and the host.
func wiringFaults(n *node.Node, a *node.Alloc) (faults []wiringFault) {
	if !a.MeantToRun() || !a.RunsTasks() {
		return nil
	}
	if a.Spec().CNINetwork() != "" && stranded(n, a) == "" {
		faults = groupFaults(n, a)
	}
	// A container's own network comes and goes with its task.
	if !a.InMotion() {
		for _, c := range a.OwnContainers("") {
			faults = append(faults, containerFaults(n, a, c)...)
		}
	}
	return faults
}

// groupFaults are those of the network that the CNI plugins made.
func groupFaults(n *node.Node, a *node.Alloc) []wiringFault {
	sandbox, named := a.Sandbox()
	if !named {
		return unnamedFaults(n, a)
	}
	// checkSandbox reports one with no address.
	if len(sandbox.Addresses()) == 0 {
		return nil
	}
	if fault, ok := taskOutsideFault(n, a, sandbox); ok {
		return []wiringFault{fault}
	}
	return connectionFaults(n, a, sandbox)
}

// connectionFaults compares a namespace with the cached result. With none, it can still follow the address that the agent stored.
func connectionFaults(n *node.Node, a *node.Alloc, ns node.Namespace) []wiringFault {
	want := connection{ns: ns, subject: ns.Path, byCNI: true, loopback: a.Spec().CNINetwork() == node.BridgeNetwork, forwarded: true, renew: stopCommand(a)}
	if len(a.Results) == 1 && a.Results[0].Setup != nil && a.Results[0].Network == a.Spec().CNINetwork() {
		t := attachedAs(n, a, a.Results[0])
		// checkVeth offers a new interface.
		if _, named := attachmentOf(n, a); named && t.hasAddresses() && needsInterface(t) {
			return nil
		}
		setup := t.Result.Setup
		want.addresses, want.routes, want.loopback = t.Result.Addresses, setup.Routes, slices.Contains(setup.Plugins, "loopback")
		// Another plugin may have moved the veth on purpose.
		if len(mayFilter(t)) == 0 {
			want.bridge, want.gateways = setup.Bridge, setup.Gateways
		}
	} else if status := a.Local.Network; status != nil && slices.Contains(ns.Addresses(), node.ParseAddress(status.Address)) {
		want.addresses = []netip.Addr{node.ParseAddress(status.Address)}
	}
	return want.faults(n)
}

// unnamedFaults is for an allocation whose tasks run although its namespace is mounted nowhere.
func unnamedFaults(n *node.Node, a *node.Alloc) []wiringFault {
	for _, p := range a.TaskProcesses("") {
		ns, known := n.NamespaceOf(p)
		if !known || !p.Strong || !joinsGroup(a, p.Task) || len(a.Results) != 1 {
			continue
		}
		if !ns.HasAll(a.Results[0].Addresses) {
			// A task may have made a namespace for one of its processes.
			continue
		}
		faults := connectionFaults(n, a, ns)
		// A plain file may be a mount that only the agent sees, and Docker reaches a pause container's namespace by its PID.
		if len(a.Namespaces) == 0 && !a.NeedsDocker() {
			f := Finding{
				Severity: Warning, Subject: a.Results[0].NetNS, Evidence: []string{"its tasks are in " + ns.ID + ", which is not mounted"},
				Message: "Its network namespace has lost its name. The next restart of a task or of the agent will fail it.",
			}
			adviseReplacing(a, &f, "Its tasks work until then.")
			faults = append(faults, wiringFault{Finding: f, failsStart: true})
		}
		return faults
	}
	if fault, ok := taskOutsideFault(n, a, node.Namespace{}); ok && !a.NeedsDocker() && len(a.Namespaces) == 0 {
		return []wiringFault{fault}
	}
	return nil
}

// joinsGroup reports whether the agent put a task in the allocation's namespace. A container's network_mode overrides that.
func joinsGroup(a *node.Alloc, name string) bool {
	task := a.Local.Task(name)
	if task == nil || task.State != boltstate.TaskRunning {
		return false
	}
	if node.DriverNamed(task.Driver).Runtime == node.InExecutor {
		return true
	}
	return slices.ContainsFunc(a.OwnContainers(name), func(c node.Container) bool {
		if c.Podman != "" {
			return strings.HasPrefix(c.NetworkMode, "ns:") && strings.HasSuffix(c.NetworkMode, a.ID)
		}
		return !c.Net.Emulated && task.Handle != nil && c.NetworkMode == "container:"+task.Handle.SandboxContainerID
	})
}

// taskOutsideFault finds a task that has no process in the allocation's namespace.
func taskOutsideFault(n *node.Node, a *node.Alloc, sandbox node.Namespace) (fault wiringFault, ok bool) {
	// A task that is being started may have yet to enter it.
	if a.InMotion() || n.Host.Own == nil {
		return fault, false
	}
	outside, anyInside := a.ProcessesOutside(sandbox)
	for _, p := range outside {
		if !joinsGroup(a, p.Task) {
			continue
		}
		f := Finding{
			Severity: Error, Task: p.Task, Subject: p.Task, Evidence: []string{"its process " + strconv.Itoa(p.PID) + " is in " + p.NetNS},
			Message:  "Its task " + p.Task + " runs outside the allocation's network namespace, so the allocation's address does not reach it.",
			Advice:   "The agent starts a task in the namespace that it has now. Restart the task:",
			Commands: []string{restartTaskCommand(a, p.Task)},
		}
		handle := a.Local.Task(p.Task).Handle
		moved := handle != nil && handle.HostsAddress != "" && !slices.Contains(sandbox.Addresses(), node.ParseAddress(handle.HostsAddress))
		theirs, _ := n.NamespaceOf(p)
		switch {
		case !sandbox.Mounted && p.NetNS != n.Host.NetNS:
			adviseReplacing(a, &f, "The agent has no namespace to start it in.")
		case moved || sandbox.Mounted && inSameSubnet(theirs, sandbox):
			f.Evidence = append(f.Evidence, "the agent has made a new namespace since the task started")
		case anyInside || len(a.Local.Ports) == 0 || p.NetNS == n.Host.NetNS:
			f.Severity, f.Advice = Notice, "The task may have left on purpose. If not, restart it:"
		}
		if fault, ok = (wiringFault{Finding: f}), true; f.Severity == Error {
			break
		}
	}
	return fault, ok
}

func inSameSubnet(one, other node.Namespace) bool {
	return slices.ContainsFunc(other.Interfaces, func(nic node.Interface) bool {
		return slices.ContainsFunc(nic.Addresses, func(p netip.Prefix) bool { return slices.ContainsFunc(one.Addresses(), p.Contains) })
	})
}

// containerFaults are those of a network that Docker or Podman made for one container.
func containerFaults(n *node.Node, a *node.Alloc, c node.Container) []wiringFault {
	ns, known := a.ContainerNamespace(c)
	if !known || !a.HandleNames(c) || c.Unreadable != "" || c.Net.Emulated || c.Joined() {
		return nil
	}
	had := node.ParseAddress(a.Local.Task(c.Task).OwnAddress)
	if !had.IsValid() {
		return nil
	}
	want := connection{ns: ns, subject: c.Name, task: c.Task, loopback: true, addresses: []netip.Addr{had}, gateways: c.Net.Gateways, renew: restartTaskCommand(a, c.Task)}
	// One that was connected again has a network. If it is listed at the old address, service.wrong-address says so.
	if now := node.ParseAddress(c.Address); now.IsValid() {
		want.addresses = []netip.Addr{now}
	}
	// Podman names a gateway for an internal network too, which has no way out.
	if c.Podman == "" && len(c.Net.Gateways) > 0 {
		want.forwarded = true
		want.routes = []node.Route{{Destination: netip.PrefixFrom(netip.IPv4Unspecified(), 0), Gateway: c.Net.Gateways[0].Addr()}}
	}
	return want.faults(n)
}

// connection is how a namespace should be joined to the host.
type connection struct {
	ns            node.Namespace
	subject, task string
	byCNI         bool
	addresses     []netip.Addr
	routes        []node.Route
	// loopback says that that interface was brought up, and forwarded that the host should pass its packets on.
	loopback, forwarded bool
	// bridge is empty if it is not known which, and gateways are the addresses that it should have.
	bridge   string
	gateways []netip.Prefix
	// renew is the command that gives it a new network.
	renew string
}

// wiringGaps collects what is untrue of a connection, and the commands that mend it, in order.
type wiringGaps struct {
	evidence, commands []string
	// cutOff says that no packet passes. Otherwise some do.
	cutOff bool
	// inside says that a gap is in the namespace or its veth. needsNewNetwork says that no command closes one.
	inside, needsNewNetwork bool
}

func (g *wiringGaps) add(evidence string, command ...string) {
	g.evidence = append(g.evidence, evidence)
	if g.needsNewNetwork = g.needsNewNetwork || len(command) == 0; len(command) > 0 {
		g.commands = append(g.commands, text.Command(command...))
	}
}

func (c connection) faults(n *node.Node) []wiringFault {
	if len(c.addresses) == 0 || n.Host.Own == nil {
		return nil
	}
	var g wiringGaps
	for _, ip := range c.addresses {
		if _, has := c.ns.InterfaceWith(ip); !has {
			g.add("no interface in its namespace has " + ip.String())
			g.inside, g.cutOff = true, g.cutOff || ip == c.addresses[0]
		}
	}
	if nic, has := c.ns.InterfaceWith(c.addresses[0]); has {
		c.checkInside(nic, &g)
		g.inside = len(g.evidence) > 0
		c.checkHostEnd(n, nic, &g)
	}
	if len(g.evidence) == 0 {
		return nil
	}
	f := Finding{
		Severity: Error, Subject: c.subject, Task: c.task, Evidence: g.evidence, Commands: g.commands,
		Message: "Part of its traffic gets nowhere: " + g.evidence[0] + ".",
		Advice:  "Find what changed it, or it will happen again. These put it back, with no restart:",
	}
	if g.cutOff {
		f.Message = "It has no network: " + g.evidence[0] + "."
	}
	if g.needsNewNetwork {
		f.Advice, f.Commands = "It needs a new network, which its tasks must restart for:", []string{c.renew}
	}
	return []wiringFault{{Finding: f, failsCheck: c.byCNI && g.inside}}
}

func (c connection) checkInside(nic node.Interface, g *wiringGaps) {
	ip := func(args ...string) []string {
		return append([]string{"nsenter", "--net=" + c.ns.Path, "ip"}, args...)
	}
	if nic.Down {
		g.add("its interface "+nic.Name+" is down", ip("link", "set", "dev", nic.Name, "up")...)
		g.cutOff = true
	}
	routing := c.ns.Routing
	if routing == nil {
		return
	}
	if c.loopback && routing.LoopbackDown {
		g.add("its loopback interface is down", ip("link", "set", "dev", "lo", "up")...)
	}
	for _, address := range nic.Addresses {
		// The kernel makes this route as the interface comes up.
		if subnet := address.Masked(); !nic.Down && slices.Contains(c.addresses, address.Addr()) && !subnet.IsSingleIP() && !routing.Reaches(subnet) {
			g.add("it has no route to "+subnet.String(), ip("route", "add", subnet.String(), "dev", nic.Name)...)
		}
	}
	for _, r := range c.routes {
		// Any route will do, since a task may have its own, as through a VPN.
		if routing.Reaches(r.Destination) {
			continue
		}
		command := ip("route", "add", r.Destination.String(), "dev", nic.Name)
		if r.Gateway.IsValid() {
			command = append(command, "via", r.Gateway.String())
		}
		g.add("it has no route to "+r.Destination.String(), command...)
	}
}

func (c connection) checkHostEnd(n *node.Node, nic node.Interface, g *wiringGaps) {
	veth := n.HostEnd(c.ns, nic)
	if veth == nil {
		return
	}
	before := len(g.evidence)
	if veth.Down {
		g.add("the host's end of its interface, "+veth.Name+", is down", "ip", "link", "set", "dev", veth.Name, "up")
	}
	bridge := n.LinkNamed(veth.Master)
	switch {
	case c.bridge != "" && veth.Master != c.bridge && n.LinkNamed(c.bridge) != nil:
		g.add(veth.Name+" is not in bridge "+c.bridge, "ip", "link", "set", "dev", veth.Name, "master", c.bridge)
		bridge, g.inside = n.LinkNamed(c.bridge), true
	// A routed network has its gateway on the veth itself, or gives single addresses.
	case bridge == nil && (c.bridge != "" || !c.byCNI && slices.ContainsFunc(c.gateways, func(p netip.Prefix) bool { return !p.IsSingleIP() && !veth.Has(p.Addr()) })):
		g.add(veth.Name + " is in no bridge")
		g.inside = true
	}
	if bridge != nil && bridge.Down {
		g.add("bridge "+bridge.Name+" is down", "ip", "link", "set", "dev", bridge.Name, "up")
	}
	g.cutOff = g.cutOff || len(g.evidence) > before
	if twin := n.LinkWithSameAddress(veth, c.addresses[0]); twin != nil {
		g.add("another namespace on its bridge, behind "+twin.Name+", has its address too", "ip", "link", "set", "dev", twin.Name, "down")
		g.commands = append(g.commands, text.Command("ip", "neighbour", "flush", "to", c.addresses[0].String()))
	}
	if bridge != nil {
		for _, gateway := range c.gateways {
			c.checkGateway(bridge, gateway, g)
		}
	}
}

var forwardingSettings = map[string]string{"ip": "net.ipv4.ip_forward", "ip6": "net.ipv6.conf.all.forwarding"}

func (c connection) checkGateway(bridge *node.Link, gateway netip.Prefix, g *wiringGaps) {
	sameFamily := func(p netip.Prefix) bool { return p.Addr().Is4() == gateway.Addr().Is4() && p.Addr().IsGlobalUnicast() }
	lost := "bridge " + bridge.Name + " no longer has its gateway address " + gateway.Addr().String()
	switch {
	case bridge.Has(gateway.Addr()):
	case !c.byCNI && !isEnginesBridge(bridge.Name):
		// The gateway of a network on one of the host's own bridges may be another machine.
		return
	case slices.ContainsFunc(bridge.Addresses, sameFamily):
		// The plugin takes the old address away again whenever it adds an allocation.
		g.add(lost + ", and serves another subnet")
		g.cutOff = true
	default:
		g.add(lost, "ip", "address", "add", gateway.String(), "dev", bridge.Name)
		g.cutOff = true
	}
	for _, detour := range bridge.Unrouted {
		if detour.Subnet == gateway.Masked() && !bridge.Down {
			g.add("the host does not route "+detour.Subnet.String()+" to bridge "+bridge.Name, "ip", "route", "replace", detour.Subnet.String(), "dev", bridge.Name)
			if g.cutOff = true; detour.Via != "" {
				g.evidence = append(g.evidence, "the host sends those packets to "+detour.Via)
			}
		}
	}
	if family := node.FamilyOf(gateway.Addr()); c.forwarded && slices.Contains(bridge.Unforwarded, family) {
		g.add("the host does not forward packets from bridge "+bridge.Name, "sysctl", "-w", forwardingSettings[family]+"=1")
		// Writing the first changes nothing if only the bridge's own setting is off.
		if family == "ip" {
			g.commands = append(g.commands, text.Command("sysctl", "-w", "net/ipv4/conf/"+bridge.Name+"/forwarding=1"))
		}
	}
}

// isEnginesBridge knows the names that Docker and Podman give to the bridges that they make.
func isEnginesBridge(name string) bool {
	const dockerName = len("br-") + 12
	return name == "docker0" || strings.HasPrefix(name, "br-") && len(name) == dockerName || strings.HasPrefix(strings.TrimPrefix(name, "cni-"), "podman")
}
