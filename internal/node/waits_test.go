package node_test

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/node/nodetest"
)

func TestWhatAWaitHoldsUp(t *testing.T) {
	outage := func(n *node.Node) { n.Cluster, n.Reach = nil, node.Reach{Outage: "no server accepts connections"} }
	stopped := func(n *node.Node) { n.Cluster.Allocs[nodetest.WebID].DesiredStatus = "stop" }
	for name, c := range map[string]struct {
		// processes is how many of the executor and the task are left.
		processes int
		change    func(*node.Node)
		want      bool
	}{
		"running":                          {2, func(*node.Node) {}, false},
		"after a reboot":                   {0, func(*node.Node) {}, true},
		"which waits for a server anyway":  {0, outage, false},
		"exited in an outage":              {1, outage, true},
		"running, and to be stopped":       {2, stopped, true},
		"not running, and not to be again": {0, stopped, false},
	} {
		n := nodetest.Healthy()
		n.Host.Processes = n.Host.Processes[:c.processes]
		c.change(n)
		if n.Link(); n.Alloc(nodetest.WebID).KeptDown() != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}

func TestOnlyAServerWithOtherClientsHoldsThemUp(t *testing.T) {
	for _, c := range []struct {
		server bool
		nodes  int
		want   bool
	}{{true, 2, true}, {true, 1, false}, {false, 2, false}} {
		n := nodetest.Healthy()
		n.Settings.IsServer, n.State.Allocs[0].NodesAvailable = c.server, c.nodes
		if n.Link(); n.ServesOtherNodes() != c.want {
			t.Errorf("%+v", c)
		}
	}
}
