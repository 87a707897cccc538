package gather

import (
	"cmp"
	"reflect"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestOnlyMetadataBeyondTheConfigThatAJobReadsIsPutBack(t *testing.T) {
	config := func(meta map[string]string) agentconf.Config {
		return agentconf.Config{Paths: []string{"/etc/nomad.d"}, Meta: meta}
	}
	plain, all := config(map[string]string{"room": "a"}), []string{"connect.log_level", "rack", "room"}
	for name, c := range map[string]struct {
		config        agentconf.Config
		release       string
		stored, reads []string
		want          node.MetaReads
		unclear       bool
	}{
		"one key":                {config: plain, reads: all, want: node.MetaReads{Lost: []string{"rack"}}},
		"which nothing reads":    {config: plain, reads: []string{"room"}},
		"one that may be new":    {config: plain, reads: []string{"row"}, want: node.MetaReads{Unknown: true}},
		"a changed value":        {config: config(map[string]string{"room": "a", "rack": "r1"}), reads: all, unclear: true},
		"no config":              {reads: all, unclear: true},
		"still in state.db":      {config: plain, stored: []string{"rack"}, reads: append(all, "row")},
		"after another's rescue": {config: plain, stored: []string{"shelf"}, reads: all, want: node.MetaReads{Lost: []string{"rack"}}},
		"an old release":         {config: plain, release: "1.4.9", reads: all},
	} {
		server := &node.ServerNode{Version: cmp.Or(c.release, "1.11.3"), Meta: node.NodeMeta{All: map[string]string{"room": "a", "rack": "r42", "connect.log_level": "info"}}}
		job := &node.ServerAlloc{MetaNamed: c.reads}
		n := &node.Node{
			State:   &boltstate.State{HasNodeMeta: c.stored != nil, NodeMetaKeys: c.stored},
			Cluster: &node.Cluster{Node: server, Allocs: map[string]*node.ServerAlloc{"a": job}},
		}
		New(&agent.Agent{Config: &c.config, Host: &host.Host{}}, nil, false).begin(Request{}).lookForRescue(t.Context(), nil, n)
		if !reflect.DeepEqual(job.Meta, c.want) || server.Meta.Unclear != c.unclear {
			t.Errorf("%s: got %+v, and unclear is %t", name, job.Meta, server.Meta.Unclear)
		}
	}
}

func TestAVolumeThatTheAgentWillNotFindIsAbsent(t *testing.T) {
	dir := t.TempDir()
	volumes := []node.HostVolume{{Name: "configured"}, {Name: "removed"}, {Name: "there", ID: "1", Path: dir}, {Name: "gone", ID: "2", Path: dir + "/gone"}}
	n := &node.Node{State: &boltstate.State{}, Cluster: &node.Cluster{Node: &node.ServerNode{}, Volumes: volumes}}
	config := &agentconf.Config{Paths: []string{"/etc/nomad.d"}, HostVolumes: map[string]string{"configured": "/srv"}}
	New(&agent.Agent{Config: config, Host: &host.Host{}}, nil, false).begin(Request{}).lookForRescue(t.Context(), nil, n)
	for _, v := range volumes {
		if v.Absent != (v.Name == "removed" || v.Name == "gone") {
			t.Errorf("got %+v", v)
		}
	}
}
