package checks

import (
	"net/netip"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const groupsService = "_nomad-task-" + webID + "-group-g-web-http"

// listed declares one service, and registers it with its provider at that place.
func listed(service boltstate.Service, address string, port int) bend {
	return func(s *scene) {
		service.Name, service.PortLabel = "web", "http"
		id := groupsService
		if service.Task != "" {
			id = "_nomad-task-" + webID + "-t-web-http"
		}
		s.local.Services, s.Cluster.Services, s.Consul.Services = []boltstate.Service{service}, nil, nil
		if service.Provider == "consul" {
			s.Consul.Services = []node.ConsulService{{ID: id, Name: "web", AllocID: webID, Address: address, Port: port}}
		} else {
			s.Cluster.Services = []node.Registration{{ID: id, Name: "web", Namespace: "default", AllocID: webID, Address: address, Port: port}}
		}
	}
}

var nomadService, consulService = boltstate.Service{Provider: "nomad"}, boltstate.Service{Provider: "consul"}

func proxyAt(address string, port int) bend {
	return func(s *scene) {
		s.local.Services[0].HasSidecar = true
		s.local.Ports = append(s.local.Ports, boltstate.Port{Label: "connect-proxy-web", Value: 9090, To: -1, HostIP: hostIP.String()})
		s.Consul.Services = append(s.Consul.Services, node.ConsulService{
			ID: groupsService + "-sidecar-proxy", Name: "web-sidecar-proxy", AllocID: webID, Sidecar: true, Address: address, Port: port,
		})
	}
}

func TestAnAddressThatTheHostNoLongerHas(t *testing.T) {
	newLease := func(s *scene) { s.Host.Own.Links[0].Addresses = []netip.Prefix{netip.MustParsePrefix("192.0.2.12/24")} }
	portAt := func(ip string) bend {
		return both(listed(nomadService, ip, 8080), func(s *scene) { s.local.Ports[0].HostIP = ip })
	}
	stillOffered := func(s *scene) {
		s.Cluster.Node.Addresses.Offered, s.AgentStatus.Unit = []netip.Addr{hostIP}, "nomad.service"
	}
	wantCommands(t, wrongAddress, both(plugged, listed(nomadService, "192.0.2.11", 8080), newLease, stillOffered),
		"systemctl restart nomad.service", "nomad alloc stop -namespace=default "+webID)
	expect(t, wrongAddress, both(plugged, listed(nomadService, "192.0.2.11", 8080), newLease),
		verdict{name: "in Nomad", want: "error advice", says: "Clients of web are sent to 192.0.2.11"},
		verdict{name: "in Consul", bend: listed(consulService, "192.0.2.11", 8080), want: "error advice", says: "Clients of web"},
		verdict{name: "just restored", bend: both(besideAgent, events(time.Second, "Started")), want: "error advice"},
		verdict{name: "IPv6", bend: portAt("2001:db8::11"), want: "error advice", says: "2001:db8::11"},
		verdict{name: "only forwarded there", want: "error advice", says: "http (8080)",
			bend: both(deregistered, cniSetup(func(c *node.CNISetup) { c.Ports[0].HostIP = hostIP }))},
		verdict{name: "only listened on", want: "error advice",
			bend: both(deregistered, func(s *scene) { s.Host.Own.Adrift = []netip.AddrPort{netip.AddrPortFrom(hostIP, 8080)} })},
		verdict{name: "nothing is known to use it", bend: deregistered, want: "notice advice"},
		verdict{name: "a floating address", bend: func(s *scene) { s.Cluster.Node.Addresses.Offered = []netip.Addr{hostIP} }, want: "notice advice"},
		verdict{name: "no server can say", bend: offline, want: "notice advice"},

		verdict{name: "replaced", bend: portAt("192.0.2.12")},
		verdict{name: "on loopback", bend: portAt("127.0.0.2")},
		verdict{name: "in another host_network", bend: portAt("172.26.64.1")},
		verdict{name: "the cloud passes it on", bend: func(s *scene) { s.Cluster.Node.Addresses.Cloud = []netip.Addr{hostIP} }},
		verdict{name: "at a boot", bend: rebooted},
		verdict{name: "being stopped", bend: serverHas("stop", "running")},
		verdict{name: "an earlier release's bundle", bend: func(s *scene) { s.Host.Own = nil }},
	)
}

func TestARegistrationAtAnotherPlace(t *testing.T) {
	mode := func(name string) boltstate.Service { return boltstate.Service{Provider: "consul", AddressMode: name} }
	setByJob := boltstate.Service{Provider: "nomad", SetsAddress: true}
	expect(t, wrongAddress, plugged,
		verdict{name: "another machine", bend: listed(nomadService, "192.0.2.99", 8080), want: "error advice", says: "host's address for it is 192.0.2.11"},
		verdict{name: "another port", bend: listed(consulService, "192.0.2.11", 8081), want: "error advice", says: "its port is 8080"},
		verdict{name: "its former address", bend: listed(mode("alloc"), "172.26.64.9", 80), want: "error advice", says: "allocation's address for it is 172.26.64.2"},
		verdict{name: "its sidecar", bend: both(listed(consulService, "192.0.2.11", 8080), proxyAt("192.0.2.99", 9090)), want: "error advice", says: "web-sidecar-proxy"},
		verdict{name: "the job's address, and another port", bend: listed(setByJob, "203.0.113.1", 1), want: "error advice"},

		verdict{name: "at the host", bend: both(listed(consulService, "192.0.2.11", 8080), proxyAt("192.0.2.11", 9090))},
		verdict{name: "just restarted", bend: both(listed(mode("alloc"), "172.26.64.9", 80), besideAgent, events(time.Second, "Started"))},
		verdict{name: "at the allocation", bend: listed(mode("alloc"), "172.26.64.2", 80)},
		verdict{name: "set by the job", bend: listed(setByJob, "203.0.113.1", 8080)},
		verdict{name: "left to Consul", bend: listed(consulService, "", 8080)},
		verdict{name: "a mode of a later release", bend: listed(mode("other"), "203.0.113.1", 1)},
		verdict{name: "a label with a variable", bend: both(listed(nomadService, "", 9), func(s *scene) { s.local.Services[0].PortLabel = "${meta.port}" })},
	)
	ofTask := boltstate.Service{Provider: "nomad", Task: "t"}
	expect(t, wrongAddress, onDockerNetwork,
		verdict{name: "its container's former address", bend: listed(ofTask, "10.89.0.9", 80), want: "error advice", says: "container's address for it is 10.89.0.2"},
		verdict{name: "at its container", bend: listed(ofTask, "10.89.0.2", 80)},
		verdict{name: "on Docker's default bridge", bend: both(listed(ofTask, "192.0.2.11", 8080), func(s *scene) { s.local.Tasks[0].Advertised = false })},
		verdict{name: "its namespace was not read", bend: both(listed(ofTask, "10.90.0.9", 80), namespaceUnread)},
	)
}

func TestConsulServiceMissing(t *testing.T) {
	gone := func(s *scene) { s.Consul.Services = nil }
	declare := func(change func(*boltstate.Service)) bend { return func(s *scene) { change(&s.local.Services[0]) } }
	expect(t, serviceMissing, both(inTouchFor(time.Hour), listed(consulService, "", 0)),
		verdict{name: "the service", bend: gone, want: "error advice", says: "Consul services are not registered: web"},
		verdict{name: "its sidecar", bend: declare(func(s *boltstate.Service) { s.HasSidecar = true }), want: "error advice", says: "sidecar proxies"},
		verdict{name: "a check", bend: declare(func(s *boltstate.Service) { s.Checks = 1 }), want: "warning advice", says: "checks: web"},
		verdict{name: "perhaps in a restart", bend: both(gone, func(s *scene) { s.local.ShutdownDelay = time.Minute }), want: "notice advice"},

		verdict{name: "registered", bend: proxyAt("", 0)},
		verdict{name: "named with a variable", bend: declare(func(s *boltstate.Service) { s.Name = "${NOMAD_JOB_NAME}" })},
		verdict{name: "the token may see nothing", bend: both(gone, func(s *scene) { s.Consul.MayHide = true })},
		verdict{name: "Consul was not read", bend: func(s *scene) { s.Consul = nil }},
		verdict{name: "in another cluster", bend: both(gone, declare(func(s *boltstate.Service) { s.ConsulCluster = "far" }))},
		verdict{name: "in another namespace", bend: both(gone, declare(func(s *boltstate.Service) { s.ConsulNamespace = "team" }))},
		verdict{name: "the agent is stopped", bend: both(gone, func(s *scene) { s.Host.Agents = nil })},
	)
}

func TestExtraService(t *testing.T) {
	twice := func(s *scene) {
		s.Cluster.Services = append(s.Cluster.Services, node.Registration{ID: "_nomad-task-" + webID + "-group-g-web-old", Name: "web", Namespace: "default", AllocID: webID})
	}
	ofSibling := func(state string) bend {
		return func(s *scene) {
			s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "init", Driver: "raw_exec", Hook: "prestart", State: state, HasTaskState: true, HasLocalState: true})
			s.local.Services[0].Task, s.Cluster.Services[0].ID = "init", "_nomad-task-"+webID+"-init-web-http"
		}
	}
	expect(t, extraService, both(inTouchFor(time.Hour), listed(nomadService, "192.0.2.11", 8080)),
		verdict{name: "the job no longer has it", bend: withoutServices, want: "warning advice", says: "Nomad still sends the clients of web to 192.0.2.11:8080"},
		verdict{name: "in Consul", bend: both(listed(consulService, "", 80), withoutServices), want: "warning advice", says: "Consul still"},
		verdict{name: "twice", bend: twice, want: "warning advice"},
		verdict{name: "its task has ended", bend: ofSibling(boltstate.TaskDead), want: "error advice", says: "task init has ended"},
		verdict{name: "a sidecar that the job no longer has", want: "warning advice", says: "web-sidecar-proxy",
			bend: both(listed(consulService, "", 80), proxyAt("", 9090), func(s *scene) { s.local.Services[0].HasSidecar = false })},

		verdict{name: "removed"},
		verdict{name: "its task runs", bend: ofSibling(boltstate.TaskRunning)},
		verdict{name: "with its sidecar", bend: both(listed(consulService, "", 80), proxyAt("", 9090))},
		verdict{name: "an ID of another form", bend: registered},
		verdict{name: "deferred", bend: deferred},
		verdict{name: "just updated", bend: both(withoutServices, func(s *scene) { s.server.Modified = now })},
		verdict{name: "being stopped", bend: both(withoutServices, serverHas("stop", "running"))},
	)
}

func TestFailingCheck(t *testing.T) {
	result := func(status, mode string, ago time.Duration) bend {
		return func(s *scene) {
			s.State.CheckResults = append(s.State.CheckResults, boltstate.CheckResult{
				AllocID: webID, Service: "web", Check: "alive", Status: status, Mode: mode, Timestamp: now.Add(-ago),
			})
		}
	}
	failing := result("failure", "healthiness", time.Hour)
	inConsul := func(ignored int, check node.ConsulCheck) bend {
		return both(listed(boltstate.Service{Provider: "consul", Checks: 1, IgnoredChecks: ignored}, "", 0), func(s *scene) {
			check.Name = "alive"
			s.Consul.Services[0].Checks = []node.ConsulCheck{check}
		})
	}
	critical, lapsed := node.ConsulCheck{Status: node.Critical}, node.ConsulCheck{Status: node.Critical, Pushed: true, Lapsed: true}
	expect(t, failingCheck, both(inTouchFor(time.Hour), listed(boltstate.Service{Provider: "nomad", Checks: 1}, "", 0)),
		verdict{name: "in Nomad", bend: failing, want: "notice advice", says: "failing: alive"},
		verdict{name: "in Consul", bend: inConsul(0, critical), want: "notice advice", says: "critical: alive"},
		verdict{name: "a script's results have stopped", bend: inConsul(0, lapsed), want: "error advice", says: "no longer arrive: alive"},

		verdict{name: "passing again", bend: result("success", "healthiness", time.Hour)},
		verdict{name: "passing in Consul", bend: inConsul(0, node.ConsulCheck{Status: "passing"})},
		verdict{name: "only just", bend: result("failure", "healthiness", 20*time.Second)},
		verdict{name: "ignored in Nomad", bend: result("failure", "readiness", time.Hour)},
		verdict{name: "ignored in Consul", bend: inConsul(1, critical)},
		verdict{name: "the result of its earlier form", bend: both(failing, result("success", "healthiness", time.Minute))},
		verdict{name: "its task has just started", bend: both(inConsul(0, critical), func(s *scene) { s.local.Tasks[0].StartedAt = now.Add(-20 * time.Second) })},
		verdict{name: "the agent has just started", bend: both(inConsul(0, lapsed), inTouchFor(time.Second))},
		verdict{name: "the agent is stopped", bend: both(inConsul(0, lapsed), func(s *scene) { s.Host.Agents = nil })},
	)
}
