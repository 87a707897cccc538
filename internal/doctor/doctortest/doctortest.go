// Package doctortest is a captured node with servers in memory, for the tests of the loop and of its callers.
package doctortest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

// The addresses of the node's servers.
const FirstServer, SecondServer = "192.0.2.1:4647", "192.0.2.2:4647"

// Node is a captured node after a reboot, with two servers in memory. They
// answer for the node and take its heartbeat, and refuse to speak of its allocations.
type Node struct {
	*doctor.Doctor
	T        *testing.T
	Captured *fixtures.Node
	Network  *memnet.Network

	// Once a command is under way, these three are changed only through After.
	Status node.NodeStatus
	// Leader is empty during an election.
	Leader string
	Peers  []string

	mu    sync.Mutex
	beats []time.Time
	lines []string
}

// Run runs a test on a clock that moves only when everything waits.
func Run(t *testing.T, test func(*Node)) {
	t.Helper()
	rpctest.InBubble(t, func(t *testing.T) {
		root := t.TempDir()
		s := &Node{T: t, Network: memnet.Serve("127.0.0.1:8500", nil), Status: node.NodeReady, Leader: FirstServer, Peers: []string{FirstServer, SecondServer}}
		t.Cleanup(s.Network.Close)
		var err error
		s.Captured, err = fixtures.Open("1.7.7")
		s.Must(err)
		s.Must(s.Captured.Unpack(root))
		a, err := agent.Find(t.Context(), agent.Query{Root: root})
		s.Must(err)
		a.Config.Servers = []string{FirstServer, SecondServer}
		s.Must(os.WriteFile(filepath.Join(a.Layout.StateDir(), "secret-id"), []byte("22222222-2222-2222-2222-222222222222"), 0o600))
		s.Doctor = &doctor.Doctor{
			Gatherer: gather.New(a, &cluster.Options{Dial: s.Network.Dial}, false),
			Agent:    a, Usual: gather.Request{Budget: time.Minute, RequestTimeout: time.Second},
		}
		s.Serve(FirstServer, SecondServer)
		test(s)
	})
}

// Must ends the test on an error.
func (s *Node) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Serve puts servers on the network.
func (s *Node) Serve(servers ...string) {
	for _, address := range servers {
		s.Network.SetRaw(address, rpctest.Server{Handle: s.answer}.ServeConn)
	}
}

// Stop takes servers off the network.
func (s *Node) Stop(servers ...string) {
	for _, address := range servers {
		s.Network.Set(address, nil)
	}
}

// After changes what the servers say, that much later.
func (s *Node) After(delay time.Duration, change func()) {
	timer := time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
	})
	s.T.Cleanup(func() { timer.Stop() })
}

func (s *Node) answer(c rpctest.Call) (any, error) {
	type object = map[string]any
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c.Method {
	case "Status.Leader":
		return s.Leader, nil
	case "Status.Peers":
		return s.Peers, nil
	case "Status.HasNodeConn", "Status.Members":
		return object{}, nil
	case "Node.GetNode":
		return object{"Node": object{"ID": s.Captured.ID, "Status": s.Status}}, nil
	case "Node.UpdateStatus":
		s.beats = append(s.beats, time.Now())
		return object{"HeartbeatTTL": 15 * time.Second}, nil
	}
	return nil, errors.New("not now")
}

// Beats has the time of each heartbeat that the servers took.
func (s *Node) Beats() []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.beats)
}

// Log is a logs.Log.
func (s *Node) Log(_ logs.Priority, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, line)
}

// Logged is all that Log has been given.
func (s *Node) Logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.lines, "\n")
}

// WantLogged fails the test unless each phrase has been logged.
func (s *Node) WantLogged(phrases ...string) {
	s.T.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(s.Logged(), phrase) {
			s.T.Errorf("%q is not in:\n%s", phrase, s.Logged())
		}
	}
}

// RepairOf returns the first repair of a check, or the zero value.
func RepairOf(found *result.Result, check string) result.Repair {
	if i := slices.IndexFunc(found.Repairs, func(r result.Repair) bool { return r.Check == check }); i >= 0 {
		return found.Repairs[i]
	}
	return result.Repair{}
}
