package gate

import (
	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/node/nodetest"
)

// stranger is an allocation that no source names.
const stranger = "bbbbbbbb-0000-4000-8000-000000000000"

type scene struct {
	*node.Node
	local  *boltstate.Alloc
	server *node.ServerAlloc
}

// A change makes the healthy node differ in one way.
type change func(scene)

func on(changes ...change) []change { return changes }

var unreadable = node.Reading{Status: node.ReadFailed, Detail: "permission denied"}

func rebooted(s scene)   { s.Host.Processes, s.Host.Namespaces = nil, nil }
func offline(s scene)    { s.Offline, s.Cluster, s.Consul, s.Reach = true, nil, nil, node.Reach{} }
func procHidden(s scene) { s.Host.Sources.Processes, s.Host.Processes = unreadable, nil }
func unrecorded(s scene) { s.State.Allocs = nil }
func batch(s scene)      { s.local.JobType, s.server.JobType = "batch", "batch" }
func taskEnded(s scene)  { s.local.Tasks[0].State = boltstate.TaskDead }

// dead is an allocation that was stopped, of which nothing is alive.
func dead(s scene) {
	rebooted(s)
	taskEnded(s)
	s.Cluster.Services, s.local.DesiredStatus = nil, "stop"
	s.server.DesiredStatus, s.server.ClientStatus, s.server.Tasks[0].State = "stop", node.Complete, boltstate.TaskDead
}

// untied leaves nothing but the address to show that a dead allocation was here.
func untied(s scene) {
	dead(s)
	unrecorded(s)
	delete(s.Cluster.Allocs, web)
	s.Cluster.Gone[web], s.Host.Directories = true, nil
}

func serverHas(status node.ClientStatus) change {
	return func(s scene) { s.server.ClientStatus = status }
}

func driver(name string) change {
	return func(s scene) { s.local.Tasks[0].Driver, s.server.Tasks[0].Driver = name, name }
}

func bad(problem boltstate.Problem, path boltstate.Path) change {
	return func(s scene) {
		s.State.BadRecords = append(s.State.BadRecords, boltstate.BadRecord{Path: path, Problem: problem, Effect: boltstate.EffectIgnored})
	}
}

func record(below ...string) boltstate.Path { return append(boltstate.AllocPath(web), below...) }

func taskDir(d node.TaskDir) change {
	d.AllocID, d.Task, d.SecretsUnmounted = web, "t", true
	return func(s scene) { s.Host.TaskDirs = []node.TaskDir{d} }
}

func keepsNamespace(s scene) { s.Host.Namespaces = nodetest.Healthy().Host.Namespaces }

// heldBy puts the allocation's address in the namespace of another allocation, or of none.
func heldBy(allocID string) change {
	return func(s scene) {
		ns := nodetest.Healthy().Host.Namespaces[0]
		if ns.ID, ns.AllocID = "net:[2]", allocID; allocID == "" {
			s.Host.OtherNamespaces = append(s.Host.OtherNamespaces, ns)
		} else {
			s.Host.Namespaces = append(s.Host.Namespaces, ns)
		}
	}
}

func namespaceUnread(s scene) {
	s.Host.OtherNamespaces = []node.Namespace{{Unreadable: "permission denied"}}
}
