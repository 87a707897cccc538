package gather

import (
	"maps"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestOnlyMetadataBeyondTheConfigIsDynamic(t *testing.T) {
	files := []string{"/etc/nomad.d"}
	for name, c := range map[string]struct {
		config  agentconf.Config
		release string
		stored  bool
		lost    map[string]string
		unclear bool
	}{
		"one key":           {config: agentconf.Config{Paths: files, Meta: map[string]string{"room": "a"}}, release: "1.11.3", lost: map[string]string{"rack": "r42"}},
		"a changed value":   {config: agentconf.Config{Paths: files, Meta: map[string]string{"room": "a", "rack": "r1"}}, release: "1.11.3", unclear: true},
		"no config":         {release: "1.11.3", unclear: true},
		"still in state.db": {config: agentconf.Config{Paths: files}, release: "1.11.3", stored: true},
		"an old release":    {config: agentconf.Config{Paths: files}, release: "1.4.9"},
	} {
		server := &node.ServerNode{Version: c.release, Meta: node.NodeMeta{All: map[string]string{"room": "a", "rack": "r42", "connect.log_level": "info"}}}
		n := &node.Node{State: &boltstate.State{HasNodeMeta: c.stored}, Cluster: &node.Cluster{Node: server}}
		NewGatherer(node.Layout{}, &c.config, "").lookForRescue(t.Context(), n)
		if got := server.Meta; !maps.Equal(got.Lost, c.lost) || got.Dynamic != len(c.lost) || got.Unclear != c.unclear {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAVolumeThatTheAgentWillNotFindIsAbsent(t *testing.T) {
	dir := t.TempDir()
	volumes := []node.HostVolume{{Name: "configured"}, {Name: "removed"}, {Name: "there", ID: "1", Path: dir}, {Name: "gone", ID: "2", Path: dir + "/gone"}}
	n := &node.Node{State: &boltstate.State{}, Cluster: &node.Cluster{Node: &node.ServerNode{}, Volumes: volumes}}
	config := &agentconf.Config{Paths: []string{"/etc/nomad.d"}, HostVolumes: map[string]string{"configured": "/srv"}}
	NewGatherer(node.Layout{}, config, "").lookForRescue(t.Context(), n)
	for _, v := range volumes {
		if v.Absent != (v.Name == "removed" || v.Name == "gone") {
			t.Errorf("got %+v", v)
		}
	}
}
