package boltstate

import (
	"bytes"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

func TestNodeRecordsAreWrittenOnlyWhereLost(t *testing.T) {
	n := captured(t, newestRelease)
	volume := func(id, name string) Edit {
		return WriteHostVolume("v", []byte(`{"ID": "`+id+`", "HostPath": "/v", "CreateReq": {"Name": "`+name+`", "Namespace": "shop"}}`))
	}
	for _, bad := range []Edit{volume("other", "db"), WriteHostVolume("v", []byte(`{"ID": "v"}`)), WriteHostVolume("v", nil), {Op: OpWriteNodeMeta, Path: IdentityPath()}} {
		if n.tryApply(bad) == nil {
			t.Errorf("%+v was applied", bad)
		}
	}
	n.apply(Delete(nodeMetaPath()))
	equal(t, "metadata once deleted", n.read().HasNodeMeta, false)

	n.apply(volume("v", "db"), WriteNodeMeta(map[string]string{"rack": "r42"}))
	n.apply(volume("v", "later"), WriteNodeMeta(map[string]string{"rack": "later", "room": "a"}))
	state := n.read()
	equal(t, "volumes", state.HostVolumes, []HostVolume{{ID: "v", Path: "/v"}})
	equal(t, "names", state.VolumeNames, []VolumeName{{ID: "v", Name: "db", Namespace: "shop"}})
	equal(t, "metadata", state.HasNodeMeta, true)
	equal(t, "keys", state.NodeMetaKeys, []string{"rack", "room"})
	equal(t, "rack", msgpack.StringOf(msgpack.Lookup(n.value(nodeMetaPath()), "rack")), "r42")
}

func TestANewNetworkStatusKeepsTheReportedNameServers(t *testing.T) {
	for address, kept := range map[string]bool{"192.0.2.9": true, "192.0.2.10": false} {
		n := captured(t, newestRelease)
		path := n.at("bridge", keyNetwork)
		reported := msgpack.Object{"Address": "192.0.2.9", "DNS": msgpack.Object{"Servers": []string{"192.0.2.53"}}}
		n.patch(n.at("bridge", keyAlloc), reported, "Alloc", "NetworkStatus")
		n.apply(Delete(path), WriteNetworkStatus(path[1], NetworkStatus{Interface: "eth0", Address: address}))
		equal(t, "name servers at "+address, bytes.Contains(n.value(path), []byte("192.0.2.53")), kept)
	}
}
