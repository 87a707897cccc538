package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
)

func TestOnlyAskingByIDProvesAVolumeGone(t *testing.T) {
	lost := wireVolume{ID: "lost", Name: "logs", Namespace: "shop", NodeID: nodeID, PluginID: "lvm", HostPath: "/logs", Parameters: map[string]string{"vg": "fast"}}
	stored := []boltstate.VolumeName{{ID: "made", Name: "db", Namespace: "shop"}, {ID: "registered", Name: "files"}}
	for _, c := range []struct {
		readable, gone []string
	}{
		{nil, nil},
		{[]string{"*", "shop"}, []string{"made"}},
		{[]string{"*", "shop", anyNamespace}, []string{"made", "registered"}},
	} {
		inBubble(t, func(t *testing.T, f *fake) {
			f.answer("Node.GetNode", object{"Node": object{
				"ID": nodeID, "Attributes": object{"plugins.host_volume.lvm.version": "1"}, "HostVolumes": object{"logs": object{"ID": "lost", "Path": "/logs"}},
			}}, nil)
			answer := func(call rpctest.Call) (any, error) {
				if !slices.Contains(c.readable, call.Namespace) {
					return nil, errDenied
				}
				return object{"Volumes": []wireVolume{lost}, "Volume": map[string]*wireVolume{"lost": &lost}[call.ID]}, nil
			}
			f.override["HostVolume.List"], f.override["HostVolume.Get"] = answer, answer
			view := f.gather(Question{StoredVolumes: stored})
			v, read := view.Volumes[0], c.readable != nil
			if !slices.Equal(view.GoneVolumes, c.gone) || v.Path != "/logs" || v.Read != read || strings.Contains(string(v.Record), "fast") != read {
				t.Errorf("reading %q, %q are gone, and the node has %+v", c.readable, view.GoneVolumes, v)
			}
		})
	}
}
