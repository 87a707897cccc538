package checks

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func sharedChain(table, name string) node.Chain {
	return node.Chain{Backend: node.IPTablesNFT, Family: "ip", Table: table, Name: name}
}

// wired gives the allocation the cached result and the rules that the plugins leave for port 8080.
func wired(s *scene) {
	withCachedResult(s)
	r := &s.Host.Results[0]
	r.Interface, r.Addresses = "eth0", []netip.Addr{webIP}
	r.Setup = &node.CNISetup{
		Plugins: []string{"loopback", "bridge", "firewall", "portmap"}, HostLocal: true, Masquerade: true, Accepts: true,
		Ports: []node.MappedPort{{Protocol: "tcp", HostPort: 8080}}, Veth: "veth1", Link: node.LinkOnBridge,
	}
	forwards(webID, 8080, webIP, 2)(s)
	s.Host.RuleGroups[0].Rules = []node.Rule{
		{Chain: sharedChain("nat", "POSTROUTING"), Spec: "-s 172.26.64.2/32 -j CNI-1"},
		{Chain: sharedChain("nat", "CNI-1"), Spec: "! -d 224.0.0.0/4 -j MASQUERADE"},
	}
	s.Host.RuleGroups[1].Rules = []node.Rule{
		{Chain: sharedChain("filter", node.ForwardChain), Spec: "-s 172.26.64.2/32 -j ACCEPT"},
		{Chain: sharedChain("filter", node.ForwardChain), Spec: "-d 172.26.64.2/32 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"},
	}
}

func cniSetup(change func(*node.CNISetup)) bend {
	return func(s *scene) { change(s.Host.Results[0].Setup) }
}

func veth(state node.LinkState) bend { return cniSetup(func(c *node.CNISetup) { c.Link = state }) }

func readLive(s *scene) { s.Live = true }

func agentAtWork(s *scene) { s.Host.Agents = []node.Agent{{PID: 9, StateDB: s.Layout.StateDB}} }

// betweenRestarts has the task wait for its next start under a running agent.
func betweenRestarts(s *scene) {
	both(readLive, agentAtWork)(s)
	s.Host.Processes = slices.DeleteFunc(s.Host.Processes, func(p node.Process) bool { return p.Role == node.RoleTask })
	s.Host.Containers = slices.DeleteFunc(s.Host.Containers, func(c node.Container) bool { return !c.Pause })
	s.local.Tasks[0].State, s.local.Tasks[0].Events = boltstate.TaskPending, []boltstate.Event{{Type: "Restarting", Time: now}}
}

func TestRulesOfALiveAllocation(t *testing.T) {
	flushed := func(s *scene) { s.Host.RuleGroups = nil }
	idle := func(table, name string) bend {
		return func(s *scene) { s.Host.IdleChains = []node.Chain{sharedChain(table, name)} }
	}
	oldRule := func(order int) bend {
		return func(s *scene) {
			old := node.PortForward{Protocol: "tcp", HostPort: 8080, Target: netip.AddrPortFrom(successorIP, 80), Backend: node.IPTablesNFT, Order: order}
			s.Host.RuleGroups[0].Ports = append(s.Host.RuleGroups[0].Ports, old)
		}
	}
	again := []string{"write the firewall rules of " + webID, "!remove", "!reserve"}
	expect(t, missingRules, wired,
		verdict{name: "flushed", bend: flushed, want: "error safe", does: again, says: "tcp port 8080 is not forwarded"},
		verdict{name: "beside the agent", bend: both(flushed, readLive, agentAtWork), want: "error safe", does: again},
		verdict{name: "its task keeps failing for it", bend: both(flushed, betweenRestarts), want: "error safe", does: again},
		verdict{name: "needs no server", bend: both(flushed, offline), want: "error safe"},
		verdict{name: "the nat table alone", bend: func(s *scene) { s.Host.RuleGroups = s.Host.RuleGroups[1:] }, want: "error safe", says: "no rule masquerades"},
		verdict{name: "the filter table alone", bend: func(s *scene) { s.Host.RuleGroups = s.Host.RuleGroups[:1] }, want: "error safe", says: "accept rules"},
		verdict{name: "one accept rule", bend: func(s *scene) { s.Host.RuleGroups[1].Rules = s.Host.RuleGroups[1].Rules[:1] }, want: "error safe"},
		verdict{name: "no jump to the ports", bend: idle("nat", node.HostPortChain), want: "error safe", says: "ports get no traffic"},
		verdict{name: "no jump to the accept rules", bend: idle("filter", node.ForwardChain), want: "error safe"},
		verdict{name: "Nomad's own rule", bend: idle("filter", node.AdminChain), want: "error safe"},
		verdict{name: "an old rule comes first", bend: oldRule(1), want: "error safe", says: "forwarded to 172.26.64.3:80"},
		verdict{name: "its address is free", bend: both(flushed, released), want: "error safe", does: []string{"reserve ", "write the"}},
		verdict{name: "its address is another's", bend: both(flushed, released, reservedFor(otherID)), want: "error advice"},

		verdict{name: "after the fix"},
		verdict{name: "an old rule comes last", bend: oldRule(3)},
		verdict{name: "the other back end is idle", bend: both(idle("nat", node.HostPortChain), func(s *scene) { s.Host.IdleChains[0].Backend = node.IPTablesLegacy })},
		verdict{name: "a port of the other family", bend: cniSetup(func(c *node.CNISetup) {
			c.Ports = append(c.Ports, node.MappedPort{Protocol: "tcp", HostPort: 9090, HostIP: netip.IPv6Loopback()})
		})},
		verdict{name: "its network has no rules", bend: both(flushed, cniSetup(func(c *node.CNISetup) { c.Masquerade, c.Accepts, c.Ports = false, false, nil }))},
		verdict{name: "the result does not say", bend: both(flushed, func(s *scene) { s.Host.Results[0].Setup = nil })},
		verdict{name: "the result is for another address", bend: both(flushed, func(s *scene) { s.Host.Results[0].Addresses[0] = successorIP })},
		verdict{name: "it is being stopped", bend: both(flushed, serverHas("stop", "running"))},
		verdict{name: "it was lost", bend: both(flushed, serverHas("run", "lost"))},
		verdict{name: "seen only once", bend: both(flushed, readLive, func(s *scene) { s.Changing = []string{webID} })},
		verdict{name: "no firewall to read", bend: both(flushed, func(s *scene) { s.Host.Sources.Firewall.Status = node.ReadAbsent })},
		verdict{name: "it needs an interface too", bend: both(flushed, veth(node.LinkOffBridge))},
	)
}

// inDocker runs the task in a container that shares the pause container's namespace.
func inDocker(s *scene) {
	both(wired, inPauseContainer, taskContainerRuns)(s)
	s.Host.Containers[1].NetworkMode, s.Host.Namespaces[0].Occupants = "container:p", 2
	s.Host.Processes = []node.Process{
		{PID: 100, AllocID: webID, Role: node.RolePause, By: node.ByContainer, Strong: true},
		{PID: 101, AllocID: webID, Task: "t", Role: node.RoleTask, By: node.ByEnvironment, Strong: true, AllocDir: allocDir},
	}
}

func newNamespace(s *scene) { s.Host.Namespaces[0].Interfaces = nil }

func TestLiveAllocationWithNoNetwork(t *testing.T) {
	dockerRestarted := both(newNamespace, veth(node.LinkGone))
	again := []string{"connect " + webID + " to network nomad again, as 172.26.64.2", "!remove", "!release"}
	expect(t, brokenSandbox, inDocker,
		verdict{name: "Docker was restarted", bend: dockerRestarted, want: "error safe", does: again},
		verdict{name: "beside the agent, just now", want: "error safe", does: again,
			bend: both(dockerRestarted, readLive, agentAtWork, func(s *scene) { s.server.Modified = now })},
		verdict{name: "its task keeps failing for it", bend: both(dockerRestarted, betweenRestarts), want: "error safe", does: again},
		verdict{name: "the bridge was deleted", bend: veth(node.LinkOffBridge), want: "error safe", does: again},
		verdict{name: "connected by hand", bend: veth(node.LinkGone), want: "warning confirm", does: again},
		verdict{name: "its address is free", bend: both(dockerRestarted, released), want: "error safe", does: []string{"reserve ", "connect "}},

		verdict{name: "its address is another's", bend: both(dockerRestarted, released, reservedFor(otherID)), want: "error advice"},
		verdict{name: "no reservation directory", bend: both(dockerRestarted, released, func(s *scene) { s.Host.Networks[0].Dirs = nil }), want: "error advice"},
		verdict{name: "another IPAM", bend: both(dockerRestarted, cniSetup(func(c *node.CNISetup) { c.HostLocal = false })), want: "error advice"},
		verdict{name: "another plugin", bend: both(dockerRestarted, cniSetup(func(c *node.CNISetup) { c.Plugins = []string{"bridge", "consul-cni"} })), want: "error advice"},
		verdict{name: "the veths are unknown", bend: both(newNamespace, veth("")), want: "error advice"},
		verdict{name: "the old namespace lingers", bend: both(newNamespace, betweenRestarts), want: "error advice"},
		verdict{name: "it is being stopped", bend: both(dockerRestarted, serverHas("stop", "running")), want: "error advice"},

		verdict{name: "after the fix"},
		verdict{name: "another plugin has the veth", bend: both(veth(node.LinkOffBridge), cniSetup(func(c *node.CNISetup) { c.Plugins = []string{"bridge", "other"} }))},
	)
}

func pauseKilled(s *scene) {
	s.Host.Containers[0].Running, s.Host.Namespaces, s.Host.Processes = false, nil, s.Host.Processes[1:]
}

func TestTasksThatOutliveTheirPauseContainer(t *testing.T) {
	anew := []string{"remove container t-", "release ", "remove the firewall rules", "!stop process", "!connect"}
	expect(t, brokenSandbox, inDocker,
		verdict{name: "killed", bend: pauseKilled, want: "error stops", does: append(anew, "remove container nomad_init_")},
		verdict{name: "removed", bend: both(pauseKilled, func(s *scene) { s.Host.Containers = s.Host.Containers[1:] }), want: "error stops", does: anew},
		verdict{name: "started again", bend: both(newNamespace, func(s *scene) { s.Host.Namespaces[0].Occupants = 1 }), want: "error stops", does: anew},
		verdict{name: "one of two tasks has moved", bend: newNamespace, want: "error stops", does: anew},
		verdict{name: "beside the agent", bend: both(pauseKilled, readLive, agentAtWork), want: "error stops"},
		verdict{name: "a batch task", bend: both(pauseKilled, jobType("batch")), want: "error advice"},
		verdict{name: "a shell that would not be stopped", want: "error advice", bend: both(pauseKilled, func(s *scene) {
			s.Host.Processes = append(s.Host.Processes, node.Process{PID: 7, AllocID: webID, Role: node.RoleTask, By: node.ByCwd})
		})},

		verdict{name: "the task has a network of its own", bend: both(pauseKilled, func(s *scene) { s.Host.Containers[1].NetworkMode = "host" })},
		verdict{name: "Docker answered in part", bend: both(pauseKilled, func(s *scene) { s.Host.Sources.Docker = unreadable })},
		verdict{name: "after the fix", bend: both(rebooted, released, func(s *scene) { s.Host.Containers, s.Host.Results = nil, nil })},
	)
}

func TestOnlyAnAbandonedNetworkIsRemovedBesideTheAgent(t *testing.T) {
	for name, c := range map[string]struct {
		check     Check
		bend      bend
		needsStop bool
	}{
		"a dead allocation's rules":       {staleRules, both(finished, forwards(webID, 8080, webIP, 1), withNamespace, reservedFor(webID)), false},
		"a dead allocation's pause":       {leakedNamespace, both(finished, withNamespace, inPauseContainer), false},
		"a live allocation's interface":   {brokenSandbox, both(inDocker, newNamespace, veth(node.LinkGone)), false},
		"a namespace the agent would use": {brokenSandbox, both(processesGone, newNamespace), true},
		"rules the agent would replace":   {missingRules, both(rebooted, forwards(webID, 8080, webIP, 1)), true},
		"a running task":                  {brokenSandbox, both(inDocker, pauseKilled), true},
	} {
		s := newScene()
		both(c.bend, readLive)(s)
		if found := s.findings(c.check); len(found) != 1 || found[0].Fix == nil || found[0].Fix.NeedsStop() != c.needsStop {
			t.Errorf("%s: want one fix that needs a stop: %t; got %+v", name, c.needsStop, found)
		}
	}
}
