package checks

import (
	"fmt"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// A finding of willNotStart names an allocation if that will fail, and none if the agent will exit.
var willNotStart = Check{
	ID:    "config.will-not-start",
	Title: "the agent's config needs something that this machine lacks",
	Finds: "The agent will exit at its next start if a host volume's path, a TLS file or the network interface is missing, or " +
		"if an address template gives no address. An allocation will fail if a CNI plugin, its CNI network or its host volume " +
		"is gone. A running agent does not notice any of these until it is restarted. The check runs only on the node itself, " +
		"and not if the config that was read is another client's, or is not the one that the running agent was started with. It " +
		"does not check relative paths, misspelt settings, or whether a certificate has expired.",
	Fixes: "You get advice: put back what is missing, or change the config. statedoctor does not create a missing path, since " +
		"tasks would then start on an empty volume.",
	Symptom: "node setup failed: failed to validate volume, or failed to find plugin",
	needs:   node.Config | node.Directories,
	start:   atStart{from: Error, stopsAgent: ofWholeNode, harm: configHarm},
	run: func(n *node.Node, found func(Finding)) {
		for _, missing := range n.ConfigNeeds.Missing {
			// The template ran on this process's interfaces, which are the machine's only if its firewall is too.
			if missing.Kind != node.NeededAddress || n.Lacks(node.Firewall) == "" {
				found(agentExits(n, missing))
			}
		}
		eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
			checkPlugins(n, a, found)
			checkConfiguredVolumes(n, a, found)
		})(n, found)
	},
}

func agentExits(n *node.Node, missing node.Needed) Finding {
	f := Finding{Severity: Error, Subject: missing.Setting, Evidence: []string{"the config is " + strings.Join(n.ConfigNeeds.Paths, ", ")}}
	cause := fmt.Sprintf("%s names %s, which does not exist", missing.Setting, missing.Value)
	switch missing.Kind {
	case node.NeededVolume:
		f.Advice = "Mount or restore the path, or take the volume out of the config. With an empty directory the agent starts, and tasks run without their data."
	case node.NeededInterface:
		f.Advice = "Bring the interface up before the agent starts, or name another."
	case node.NeededAddress:
		cause = fmt.Sprintf("the template in %s gives no address (%s)", missing.Setting, missing.Value)
		f.Advice = "Bring the address up before the agent starts, or correct the template."
	default:
		f.Advice = "Put the file back, or correct the setting."
	}
	f.Message = "The agent will exit at its next start: " + cause + "."
	if n.AgentRuns() {
		f.Advice += " Until then, do not restart the agent."
	}
	return f
}

func checkPlugins(n *node.Node, a *node.Alloc, found func(Finding)) {
	needs, network := n.ConfigNeeds, a.Spec().CNINetwork()
	missing, defined := needs.MissingPlugins[network]
	if network == "" || needs.MissingPlugins == nil || defined && len(missing) == 0 || !defined && a.NetworkDefinitionUnread() {
		return
	}
	f := Finding{Severity: Error, Subject: a.Spec().NetworkMode}
	cause := "no file in " + needs.NetworkDir + " defines its CNI network, " + network
	f.Advice = "Put the network's definition back."
	if defined {
		cause = "these CNI plugins are missing or not executable: " + text.Some(missing, 8)
		f.Evidence = []string{"the agent looks for them in " + strings.Join(needs.PluginDirs, ", ")}
		f.Advice = "Install the CNI plugins there, or correct client.cni_path."
	}
	switch {
	case a.MeantToRun():
		f.Message = "It will fail when its network is next set up, as after a reboot: " + cause + "."
	case failedAtNetwork(a):
		f.Severity, f.Message = Warning, "Its network could not be set up, and nor can a replacement's: "+cause+"."
	default:
		return
	}
	found(f)
}

func failedAtNetwork(a *node.Alloc) bool {
	if a.Server == nil || a.Server.ClientStatus != node.Failed {
		return false
	}
	for _, t := range a.Server.Tasks {
		if t.Ending == node.EndingNetwork {
			return true
		}
	}
	return false
}

// checkConfiguredVolumes finds a volume that the agent offered when it last registered, and no longer will.
func checkConfiguredVolumes(n *node.Node, a *node.Alloc, found func(Finding)) {
	if a.Server == nil || !a.MeantToRun() || !n.ConfigNeeds.Reading.Known() {
		return
	}
	for _, name := range a.Server.HostVolumes {
		if v, ok := n.ServerVolume(name); ok && v.ID == "" && v.Absent {
			found(Finding{
				Severity: Error, Subject: name,
				Message:  "It will fail at the agent's next start: the config no longer has its host volume, " + name + ".",
				Evidence: []string{"the agent last registered with that volume, at " + v.Path, "the config is " + strings.Join(n.ConfigNeeds.Paths, ", ")},
				Advice:   "Put the host_volume block back, or move the allocation before the agent is restarted.",
			})
		}
	}
}

func configHarm(_ Start, f Finding, a *node.Alloc) Effect {
	_, hasNetwork := a.Sandbox()
	switch {
	case f.Severity != Error:
		return Effect{}
	case f.AllocID == "":
		return Effect{Harm: Lost, Why: clause(f.Message)}
	case f.Subject == a.Spec().NetworkMode && hasNetwork && a.Alive() == node.Yes:
		return Effect{Harm: MayFail, Why: clause(f.Message)}
	}
	return Effect{Harm: Fails, Why: clause(f.Message)}
}
