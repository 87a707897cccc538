package checks

import (
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var missingResult = Check{
	ID:    "cni.missing-result",
	Title: "a live allocation's cached CNI result is gone, so the next start will fail it",
	Finds: "An allocation's network works, but its file in " + node.ResultsDir + " is missing, empty or garbled. From Nomad " +
		node.ChecksNetwork.String() + ", with CNI plugins from " + node.CheckingBridge + ", a starting agent runs the plugins' " +
		"CHECK, which needs that file. It then destroys the network, and fails the allocation or leaves its tasks outside the " +
		"new one. This is a warning if the release of Nomad or of the bridge plugin is unknown.",
	Fixes: "The result is written again from the interface as it is, along with the address's reservation if that is gone too. " +
		"Nothing is written unless CHECK then passes. This needs confirming, since what a third-party plugin had added to the " +
		"result, such as DNS servers, is not in the new one. It needs no restart and no server. An allocation that has lost its " +
		"firewall rules too fails CHECK, and must be replaced.",
	Symptom: "Required prevResult missing",
	needs:   node.State | node.Processes | node.Namespaces | node.CNI,
	settled: networkSettled,
	start:   atStart{from: Warning, harm: resultHarm},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		loss, lost := lostResult(n, a)
		if !lost || !a.MeantToRun() {
			return
		}
		f := Finding{
			Severity: Error, Subject: loss.path, Evidence: []string{loss.path + " " + loss.how},
			Message: "Its cached CNI result is lost, so the agent's next start will destroy its network.",
		}
		if checksNetworks(n, n.ClientVersion()) != node.Yes || !needsResult(loss.network) {
			f.Severity, f.Message = Warning, "Its cached CNI result is lost. An agent that checks networks as it starts may destroy its network."
		}
		offerResult(n, a, loss, &f)
		found(f)
	}),
}

// checksNetworks says whether a release, with this node's plugins, runs CHECK as it restores an allocation.
func checksNetworks(n *node.Node, release string) node.Truth {
	switch agent, plugins := node.ChecksNetwork.In(release), n.Host.PluginsAreChecked(); {
	case agent == node.No || plugins == node.No:
		return node.No
	case agent == node.Yes && plugins == node.Yes:
		return node.Yes
	}
	return node.Unknown
}

// needsResult reports whether a network has a plugin whose CHECK is known to fail without the cached result.
func needsResult(network *node.CNINetwork) bool {
	return network.Definition == nil || slices.ContainsFunc(network.Definition.Plugins, func(plugin string) bool {
		return slices.Contains([]string{"bridge", "ptp", "macvlan", "ipvlan", "vlan", "host-device", "firewall"}, plugin)
	})
}

// resultLoss is a connected network whose cached result is of no use.
type resultLoss struct {
	network *node.CNINetwork
	sandbox node.Namespace
	// addresses are those of the allocation's interface.
	addresses []netip.Prefix
	// path is the result's, and how says what is the matter with it. file is nil if there is none.
	path, how string
	file      *node.CachedResult
}

// lostResult is false if no start would mind. A namespace with no address is for cni.broken-sandbox.
func lostResult(n *node.Node, a *node.Alloc) (loss resultLoss, lost bool) {
	name := a.Spec().CNINetwork()
	loss = resultLoss{network: n.Network(name), path: node.ResultPath(name, a.ID), how: "does not exist"}
	loss.sandbox, _ = a.Sandbox()
	for _, nic := range loss.sandbox.Interfaces {
		if nic.Name == node.AllocInterface {
			loss.addresses = nic.Addresses
		}
	}
	if loss.network == nil || len(loss.addresses) == 0 || checksNetworks(n, n.ClientVersion()) == node.No {
		return loss, false
	}
	if definition := loss.network.Definition; name != node.BridgeNetwork && (definition == nil || definition.NoCheck) {
		return loss, false
	}
	for _, r := range a.Results {
		if r.Network != name {
			continue
		}
		if r.Sound() {
			return loss, false
		}
		if loss.path, loss.how, loss.file = r.Path, "is empty or garbled", &r; r.Unreadable != "" {
			loss.how = "cannot be read"
		}
	}
	return loss, true
}

// offerResult gives a finding its fix, or the reason why there is none.
func offerResult(n *node.Node, a *node.Alloc, loss resultLoss, f *Finding) {
	recipe := node.ResultRecipe{
		Network: loss.network.Name, Owner: a.ID, Sandbox: loss.sandbox.Path, Path: loss.path, Ports: askedPorts(a), PluginDirs: n.Settings.CNIPath,
	}
	hostLocal := true
	if definition := loss.network.Definition; definition != nil {
		recipe.Definition, recipe.ReservationDir, hostLocal = definition.File, definition.ReservationDir, definition.ReservationDir != ""
	} else {
		recipe.ReservationDir = bridgeReservationDir(n, a, loss.network)
	}
	for _, address := range loss.addresses {
		ip := address.Addr()
		reserved := slices.ContainsFunc(a.Reservations, func(r node.Reservation) bool { return r.IP == ip && r.Network == recipe.Network })
		// A task may have added an address of its own.
		if hostLocal && !reserved && !isAssigned(n, a, node.Reservation{Network: recipe.Network, IP: ip}) {
			continue
		}
		if recipe.Addresses = append(recipe.Addresses, address); hostLocal && !reserved {
			recipe.Unreserved = append(recipe.Unreserved, ip)
			f.Evidence = append(f.Evidence, ip.String()+" is no longer reserved for it")
		}
	}
	switch rival := otherHolderOf(n, a, recipe); {
	case loss.file != nil && loss.file.Unreadable != "":
		f.Advice = "Remove what is in that file's place, and scan again."
	case len(recipe.Addresses) == 0:
		adviseReplacing(a, f, "None of its addresses is known to be from its network's range.")
	case rival != "":
		adviseReplacing(a, f, "Its address is held by "+text.ShortID(rival)+" too.")
	case hostLocal && recipe.ReservationDir == "":
		f.Advice = "Its reservation is gone too, and where that belongs depends on the release of Nomad. Scan again when a server can be reached."
	default:
		f.Fix = gate.Propose("write its cached CNI result again", step.List{step.WriteResult{Recipe: recipe, Replaces: loss.file != nil}})
	}
}

// otherHolderOf names another allocation that has one of the addresses, or whoever has reserved one that is to be reserved.
func otherHolderOf(n *node.Node, a *node.Alloc, recipe node.ResultRecipe) string {
	t := attachedAs(n, a, node.CachedResult{Network: recipe.Network})
	for _, address := range recipe.Addresses {
		t.Result.Addresses = append(t.Result.Addresses, address.Addr())
	}
	return t.otherHolder()
}

// bridgeReservationDir is where bridge mode's reservation of the allocation is, or belongs. It is empty if that is not known.
func bridgeReservationDir(n *node.Node, a *node.Alloc, network *node.CNINetwork) string {
	active := activeDir(n, network)
	own := slices.DeleteFunc(slices.Clone(a.Reservations), func(r node.Reservation) bool { return r.Network != network.Name })
	switch {
	case len(own) > 0 && !slices.ContainsFunc(own, func(r node.Reservation) bool { return r.Dir == active }):
		return own[0].Dir
	case active == "" && node.ReservationsInRun.In(n.ClientVersion()) == node.Yes:
		// There is no older directory whose migration this could suppress.
		return filepath.Join("/var/run/cni", network.Name)
	}
	return active
}

// askedPorts are the allocation's ports as the agent maps them. Its rules show whether the agent names the host's address.
func askedPorts(a *node.Alloc) (asked []node.AskedPort) {
	named := slices.ContainsFunc(a.Rules, func(g node.RuleGroup) bool {
		return slices.ContainsFunc(g.Ports, func(p node.PortForward) bool { return p.HostIP.IsValid() })
	})
	for _, port := range a.Local.Ports {
		mapped := node.AskedPort{HostPort: port.Value, ContainerPort: port.To}
		if port.To < 1 {
			mapped.ContainerPort = port.Value
		}
		if named {
			mapped.HostIP = port.HostIP
		}
		for _, mapped.Protocol = range []string{"tcp", "udp"} {
			asked = append(asked, mapped)
		}
	}
	return asked
}

// resultHarm follows the agent: after a failed CHECK it makes a new namespace, and asks for a new address.
func resultHarm(st Start, _ Finding, a *node.Alloc) Effect {
	checks, why := checksNetworks(st.Node, st.To), "its cached CNI result is lost, so the agent's CHECK fails, and "
	e := Effect{Harm: Fails, Why: why + "CNI refuses it a second address"}
	switch {
	case checks == node.No:
		return Effect{}
	case st.ownAddressBlocks(a):
	case a.Alive() == node.No:
		return Effect{}
	default:
		e.Why = why + "its tasks are left outside the namespace that the agent then makes"
	}
	if checks == node.Unknown || !needsResult(st.Node.Network(a.Spec().CNINetwork())) {
		e = Effect{Harm: MayFail, Why: "its cached CNI result is lost, which fails it if the agent and the plugins check its network"}
	}
	return e
}
