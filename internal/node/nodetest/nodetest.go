// Package nodetest makes the facts of a healthy node, for tests to change.
package nodetest

import (
	"net/netip"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// The names in the facts.
const (
	NodeID   = "0f0f0f0f-0000-4000-8000-000000000000"
	WebID    = "aaaaaaaa-0000-4000-8000-000000000000"
	AllocDir = "/data/alloc"
	CNIDir   = "/var/lib/cni/networks/nomad"
)

// The time of the look, and the allocation's address.
var (
	Now   = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	WebIP = netip.MustParseAddr("172.26.64.2")
)

// Healthy returns a stopped client with one live raw_exec allocation in bridge mode that has a Nomad service. It is not yet linked.
func Healthy() *node.Node {
	local := &boltstate.Alloc{
		ID: WebID, Usable: true, Reachable: true, Origin: boltstate.OriginIntact, NodeID: NodeID,
		Namespace: "default", JobID: "web", JobType: "service", Group: "g", DesiredStatus: "run", StoredClientStatus: "pending",
		CreateIndex: 10, ModifyIndex: 10, AllocModifyIndex: 10, NetworkMode: "bridge",
		Services: []boltstate.Service{{Name: "web", Provider: "nomad"}},
		Network:  &boltstate.NetworkStatus{Interface: "eth0", Address: WebIP.String()},
		Tasks: []boltstate.Task{{
			Name: "t", Driver: "raw_exec", State: boltstate.TaskRunning, HasTaskState: true, HasLocalState: true, DirBuilt: true,
			Handle: &boltstate.Handle{Executor: boltstate.Plugin{PID: 100}, TaskPID: 101},
		}},
	}
	server := &node.ServerAlloc{
		ID: WebID, Name: "web.g[0]", NodeID: NodeID, Namespace: "default", JobID: "web", JobType: "service", Group: "g",
		DesiredStatus: "run", ClientStatus: "running", CreateIndex: 10, AllocModifyIndex: 10, NetworkMode: "bridge",
		Tasks: []node.ServerTask{{Name: "t", Driver: "raw_exec", State: "running"}},
	}
	ok := node.Reading{Status: node.ReadOK}
	return &node.Node{
		Now:      Now,
		Layout:   node.Layout{DataDir: "/data", StateDB: "/data/client/state.db", AllocDir: AllocDir},
		Settings: node.Settings{Subnets: []string{"172.26.64.0/20"}},
		Identity: node.Identity{ID: NodeID, IDFile: node.IDSound, SecretFile: node.IDSound},
		State:    &boltstate.State{Schema: 3, Allocs: []*boltstate.Alloc{local}},
		Reach:    node.Reach{Address: "http://server:4646"},
		Consul:   &node.ConsulView{},
		Cluster: &node.Cluster{
			Node:       &node.ServerNode{Status: "ready", Eligible: true, Hostname: "node1", Version: "1.11.3"},
			AllocIndex: 20, ServerVersion: "1.11.3", Peers: []string{"192.0.2.1:4647"},
			Allocs: map[string]*node.ServerAlloc{WebID: server}, Gone: map[string]bool{},
			Services:          []node.Registration{{ID: "_nomad-task-" + WebID + "-web", Name: "web", Namespace: "default", AllocID: WebID}},
			ServiceNamespaces: []string{"default"},
		},
		Host: node.Host{
			Hostname: "node1",
			Sources:  node.HostReadings{Processes: ok, Mounts: ok, Namespaces: ok, CNI: ok, Docker: ok, Firewall: ok, Directories: ok},
			Processes: []node.Process{
				{PID: 100, Comm: "nomad", AllocID: WebID, Task: "t", Role: node.RoleExecutor, Strong: true, AllocDir: AllocDir},
				{PID: 101, Comm: "httpd", AllocID: WebID, Task: "t", Role: node.RoleTask, Strong: true, AllocDir: AllocDir},
			},
			Namespaces: []node.Namespace{{
				AllocID: WebID, Path: "/run/netns/" + WebID, Mounted: true,
				Interfaces: []node.Interface{{Name: "eth0", Addresses: []netip.Prefix{netip.PrefixFrom(WebIP, 20)}}},
			}},
			Networks:     []node.CNINetwork{{Name: node.BridgeNetwork, Dirs: []string{CNIDir}}},
			Reservations: []node.Reservation{{Network: node.BridgeNetwork, Dir: CNIDir, IP: WebIP, Owner: WebID, Interface: "eth0"}},
			AllocDir:     node.AllocDirState{Exists: true, Entries: 1},
			Directories:  []node.Directory{{Kind: node.DirAlloc, Path: AllocDir + "/" + WebID, AllocID: WebID}},
		},
	}
}
