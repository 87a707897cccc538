package boltstate

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

func TestConsulSettingsAndDelaysAreRead(t *testing.T) {
	n := captured(t, "1.11.3")
	checks := []msgpack.Object{{"OnUpdate": "ignore"}, {"OnUpdate": "ignore_warnings"}, {"OnUpdate": "require_healthy"}}
	n.patchGroup(func(group []byte) []byte {
		group = msgpack.Set(group, msgpack.Encode(msgpack.Object{"Namespace": "team", "Cluster": "default"}), "Consul")
		group = msgpack.Set(group, msgpack.Encode(int64(time.Minute)), "ShutdownDelay")
		return msgpack.Set(group, msgpack.Encode([]msgpack.Object{
			{"Name": "web", "Checks": checks}, {"Name": "far", "Cluster": "other"}, {"Name": "native", "Provider": "nomad"},
			{"Name": "mesh", "AddressMode": "alloc", "Connect": msgpack.Object{"SidecarService": msgpack.Object{}}},
			{"Name": "public", "AddressMode": "auto", "Address": "example.com", "Connect": msgpack.Object{"Native": true, "SidecarService": nil}},
		}), "Services")
	})
	n.patchTask("Consul", msgpack.Object{"Namespace": "own"})
	n.patchTask("Services", []msgpack.Object{{"Name": "admin"}})
	n.patchTask("ShutdownDelay", int64(time.Second))

	a := n.alloc("bridge")
	equal(t, "services", a.Services, []Service{
		{Name: "web", Provider: "consul", Checks: 3, IgnoredChecks: 1, ConsulNamespace: "team"},
		{Name: "far", Provider: "consul", ConsulNamespace: "team", ConsulCluster: "other"},
		{Name: "native", Provider: "nomad"},
		{Name: "mesh", Provider: "consul", ConsulNamespace: "team", AddressMode: "alloc", HasSidecar: true},
		{Name: "public", Provider: "consul", ConsulNamespace: "team", SetsAddress: true},
		{Name: "admin", Provider: "consul", Task: a.Tasks[0].Name, ConsulNamespace: "own"},
	})
	equal(t, "delays", []time.Duration{a.ShutdownDelay, a.Tasks[0].ShutdownDelay}, []time.Duration{time.Minute, time.Second})
}
