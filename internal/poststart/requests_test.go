package poststart

import (
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

type object = map[string]any

// countingServer has every stored allocation as pending, and counts the requests by method.
type countingServer struct {
	nodeID  string
	state   *boltstate.State
	readyAt time.Time

	mu     sync.Mutex
	counts map[string]int
}

func (s *countingServer) answer(c rpctest.Call) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[c.Method]++
	const index = 1 << 20
	var allocs []object
	for _, a := range s.state.Allocs {
		allocs = append(allocs, object{
			"ID": a.ID, "NodeID": s.nodeID, "Namespace": a.Namespace, "DesiredStatus": "run", "ClientStatus": "pending", "AllocModifyIndex": index,
		})
	}
	switch c.Method {
	case "Status.Leader":
		return doctortest.FirstServer, nil
	case "Node.GetNode":
		status := node.NodeReady
		if time.Now().Before(s.readyAt) {
			status = "initializing"
		}
		return object{"Node": object{"ID": s.nodeID, "Status": status, "StatusUpdatedAt": int64(1) << 40}}, nil
	case "Node.GetAllocs":
		return object{"Allocs": allocs, "Index": index}, nil
	case "ServiceRegistration.GetService":
		return object{}, nil
	}
	return nil, errors.New("a watch has no use for this")
}

// startAgent shows an agent among the processes. It opens its port after a delay.
func startAgent(n *doctortest.Node, delay time.Duration) {
	proc := filepath.Join(n.Host.Root, "proc/900")
	hosttest.Write(n.T, proc+"/stat", "900 (nomad) S 1 900 900 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 0 0\n")
	hosttest.Write(n.T, proc+"/cmdline", "nomad\x00agent\x00-config\x00/etc/nomad.d\x00")
	hosttest.Mkdir(n.T, proc+"/fd")
	n.Must(os.Symlink(n.Layout.StateDB, proc+"/fd/3"))
	n.After(delay, func() { n.Network.Set(n.Config().LocalHTTPAddr(), http.NotFoundHandler()) })
}

func TestRequestsOfAWatch(t *testing.T) {
	doctortest.Run(t, func(n *doctortest.Node) {
		own, err := n.ReadState(n.T.Context(), gather.Request{})
		n.Must(err)
		server := &countingServer{nodeID: own.Identity.ID, state: own.State, readyAt: time.Now().Add(4 * time.Second), counts: map[string]int{}}
		for _, address := range n.Config().Servers {
			n.Network.SetRaw(address, rpctest.Server{Handle: server.answer}.ServeConn)
		}
		startAgent(n, 2500*time.Millisecond)
		_, _, err = Run(n.T.Context(), n.Doctor, doctor.Options{Log: n.Log, DryRun: true}, Options{})
		n.Must(err)
		// No look before the agent listens, one before the node is ready, and two calm ones. Each name is asked for once.
		want := map[string]int{"Status.Leader": 1, "Node.GetNode": 2, "Node.GetAllocs": 3, "ServiceRegistration.GetService": 4}
		if !maps.Equal(server.counts, want) {
			n.T.Errorf("got %v\n%s", server.counts, n.Logged())
		}
	})
}
