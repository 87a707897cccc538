package checks

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	nodeID   = "0f0f0f0f-0000-4000-8000-000000000000"
	webID    = "aaaaaaaa-0000-4000-8000-000000000000"
	otherID  = "bbbbbbbb-0000-4000-8000-000000000000"
	allocDir = "/data/alloc"
	cniDir   = "/var/lib/cni/networks/nomad"
)

var (
	now   = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	webIP = netip.MustParseAddr("172.26.64.2")
)

// scene is a node for a test to bend. It starts healthy and stopped, with one
// live raw_exec allocation in bridge mode that has a Nomad service.
type scene struct {
	*node.Node
	local  *boltstate.Alloc
	server *node.ServerAlloc
}

func newScene() *scene {
	local := &boltstate.Alloc{
		ID: webID, Usable: true, Reachable: true, Origin: boltstate.OriginIntact, NodeID: nodeID,
		Namespace: "default", JobID: "web", JobType: "service", Group: "g", DesiredStatus: "run", StoredClientStatus: "pending",
		CreateIndex: 10, ModifyIndex: 10, AllocModifyIndex: 10, NetworkMode: "bridge",
		Services: []boltstate.Service{{Name: "web", Provider: "nomad"}},
		Network:  &boltstate.NetworkStatus{Interface: "eth0", Address: webIP.String()},
		Tasks: []boltstate.Task{{
			Name: "t", Driver: "raw_exec", State: boltstate.TaskRunning, HasTaskState: true, HasLocalState: true, DirBuilt: true,
			Handle: &boltstate.Handle{Executor: boltstate.Plugin{PID: 100}, TaskPID: 101},
		}},
	}
	server := &node.ServerAlloc{
		ID: webID, Name: "web.g[0]", NodeID: nodeID, Namespace: "default", JobID: "web", JobType: "service", Group: "g",
		DesiredStatus: "run", ClientStatus: "running", CreateIndex: 10, AllocModifyIndex: 10, NetworkMode: "bridge",
		Tasks: []node.ServerTask{{Name: "t", Driver: "raw_exec", State: "running"}},
	}
	ok := node.Reading{Status: node.ReadOK}
	return &scene{local: local, server: server, Node: &node.Node{
		Now:      now,
		Layout:   node.Layout{DataDir: "/data", StateDB: "/data/client/state.db", AllocDir: allocDir},
		Settings: node.Settings{Subnets: []string{"172.26.64.0/20"}},
		Identity: node.Identity{ID: nodeID, IDFile: node.IDSound, SecretFile: node.IDSound},
		State:    &boltstate.State{Schema: 3, Allocs: []*boltstate.Alloc{local}},
		Reach:    node.Reach{Address: "http://server:4646"},
		Consul:   &node.ConsulView{},
		Cluster: &node.Cluster{
			Node:       &node.ServerNode{Status: "ready", Eligible: true, Hostname: "node1", Version: "1.11.3"},
			AllocIndex: 20, ServerVersion: "1.11.3", Peers: []string{"192.0.2.1:4647"},
			Allocs: map[string]*node.ServerAlloc{webID: server}, Gone: map[string]bool{},
			Services:          []node.Registration{{ID: "_nomad-task-" + webID + "-web", Name: "web", Namespace: "default", AllocID: webID}},
			ServiceNamespaces: []string{"default"},
		},
		Host: node.Host{
			Hostname: "node1",
			Sources:  node.HostReadings{Processes: ok, Mounts: ok, Namespaces: ok, CNI: ok, Docker: ok, Firewall: ok, Directories: ok},
			Processes: []node.Process{
				{PID: 100, Comm: "nomad", AllocID: webID, Task: "t", Role: node.RoleExecutor, Strong: true, AllocDir: allocDir},
				{PID: 101, Comm: "httpd", AllocID: webID, Task: "t", Role: node.RoleTask, Strong: true, AllocDir: allocDir},
			},
			Namespaces: []node.Namespace{{
				AllocID: webID, Path: "/run/netns/" + webID, Mounted: true,
				Interfaces: []node.Interface{{Name: "eth0", Addresses: []netip.Prefix{netip.PrefixFrom(webIP, 20)}}},
			}},
			Networks:     []node.CNINetwork{{Name: node.BridgeNetwork, Dirs: []string{cniDir}}},
			Reservations: []node.Reservation{{Network: node.BridgeNetwork, Dir: cniDir, IP: webIP, Owner: webID, Interface: "eth0"}},
			AllocDir:     node.AllocDirState{Exists: true, Entries: 1},
			Directories:  []node.Directory{{Kind: node.DirAlloc, Path: allocDir + "/" + webID, AllocID: webID}},
		},
	}}
}

// A bend is one change to a scene.
type bend func(*scene)

func both(bends ...bend) bend {
	return func(s *scene) {
		for _, b := range bends {
			b(s)
		}
	}
}

func processesGone(s *scene) { s.Host.Processes = nil }
func rebooted(s *scene)      { s.Host.Processes, s.Host.Namespaces, s.Host.RuleGroups = nil, nil, nil }
func deregistered(s *scene)  { s.Cluster.Services = nil }
func offline(s *scene)       { s.Offline, s.Cluster, s.Consul, s.Reach = true, nil, nil, node.Reach{} }
func unrecorded(s *scene)    { s.State.Allocs = nil }

// finished ends the allocation cleanly, as a job stop does.
func finished(s *scene) {
	rebooted(s)
	deregistered(s)
	s.Host.Reservations = nil
	s.local.DesiredStatus, s.local.Tasks[0].State = "stop", boltstate.TaskDead
	s.server.DesiredStatus, s.server.ClientStatus, s.server.Tasks[0].State = "stop", "complete", "dead"
}

func forgotten(s *scene) {
	delete(s.Cluster.Allocs, webID)
	s.Cluster.Gone[webID] = true
}

func serverHas(desired node.DesiredStatus, status node.ClientStatus) bend {
	return func(s *scene) { s.server.DesiredStatus, s.server.ClientStatus = desired, status }
}

func jobType(kind string) bend {
	return func(s *scene) { s.local.JobType, s.server.JobType = kind, node.JobType(kind) }
}

func driver(name string) bend {
	return func(s *scene) { s.local.Tasks[0].Driver, s.server.Tasks[0].Driver = name, name }
}

var unreadable = node.Reading{Status: node.ReadFailed, Detail: "permission denied"}

func dockerDown(s *scene) { s.Host.Sources.Docker = node.Reading{Status: node.ReadAbsent} }
func procHidden(s *scene) { s.Host.Sources.Processes = unreadable }
func copied(s *scene)     { s.Copied = "its tasks ran elsewhere" }

// A verdict is what a check must make of a scene that was bent.
type verdict struct {
	name string
	bend bend
	// want is "" for silence, or else the severity and the remedy, as in
	// "error safe", "warning confirm", "error stops" or "notice advice".
	want string
	// does are parts of actions that the fix must have, or with a leading "!" must not.
	does []string
	// says is a part of the message or the evidence.
	says string
}

func (s *scene) findings(check Check) []Finding {
	s.Link()
	all, _ := Run(s.Node)
	return slices.DeleteFunc(all, func(f Finding) bool { return f.Check != check.ID })
}

// expect runs a check on a scene bent by base, and then by each case.
func expect(t *testing.T, check Check, base bend, cases ...verdict) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			base(s)
			if c.bend != nil {
				c.bend(s)
			}
			found := s.findings(check)
			var got []string
			for _, f := range found {
				got = append(got, string(f.Severity)+" "+remedyOf(t, f))
			}
			if strings.Join(got, ", ") != c.want {
				t.Fatalf("got %q, want %q: %+v", got, c.want, found)
			}
			if len(found) > 0 {
				c.checkDetails(t, found[0])
			}
		})
	}
}

func remedyOf(t *testing.T, f Finding) string {
	switch {
	case f.Fix == nil && f.Advice == "":
		t.Errorf("neither a fix nor advice: %+v", f)
		return "nothing"
	case f.Fix == nil:
		return "advice"
	case len(f.Fix.Actions()) == 0:
		t.Errorf("a fix that does nothing: %+v", f)
	case f.Fix.StopsTask:
		return "stops"
	}
	return string(f.Fix.Safety)
}

func (c verdict) checkDetails(t *testing.T, f Finding) {
	if words := f.Message + "\n" + strings.Join(f.Evidence, "\n"); !strings.Contains(words, c.says) {
		t.Errorf("%q is not in:\n%s", c.says, words)
	}
	for _, part := range c.does {
		actions := strings.Join(f.Fix.Actions(), "\n")
		if part, banned := strings.CutPrefix(part, "!"); strings.Contains(actions, part) == banned {
			t.Errorf("wanted %q: %t, in:\n%s", part, !banned, actions)
		}
	}
}

func TestHealthyNodeHasNoFindings(t *testing.T) {
	s := newScene()
	s.Link()
	if findings, unchecked := Run(s.Node); len(findings)+len(unchecked) > 0 {
		t.Fatalf("findings %+v, unchecked %+v", findings, unchecked)
	}
}

func release(version string) bend { return func(s *scene) { s.Cluster.Node.Version = version } }
