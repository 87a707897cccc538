package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	startBudget, startTimeout = 3 * time.Second, time.Minute
	startHold                 = 10 * time.Second
	firstServer, secondServer = "192.0.2.1:4647", "192.0.2.2:4647"
)

// stoppedNode is a captured node after a reboot, with two servers in memory. They
// answer for the node and take its heartbeat, and refuse to speak of its allocations.
type stoppedNode struct {
	*Doctor
	t        *testing.T
	captured *fixtures.Node
	network  *memnet.Network
	// options are those of prestart.
	options PrestartOptions

	mu     sync.Mutex
	status node.NodeStatus
	// leader is empty during an election.
	leader string
	peers  []string
	beats  []time.Time
	lines  []string
}

// onStoppedNode runs a test on a clock that moves only when everything waits.
func onStoppedNode(t *testing.T, test func(*stoppedNode)) {
	t.Helper()
	rpctest.InBubble(t, func(t *testing.T) {
		root := t.TempDir()
		s := &stoppedNode{t: t, network: memnet.Serve("127.0.0.1:8500", nil), status: node.NodeReady}
		s.leader, s.peers = firstServer, []string{firstServer, secondServer}
		s.options = PrestartOptions{Timeout: startTimeout, Hold: startHold, Waiting: func(bool) {}}
		t.Cleanup(s.network.Close)
		var err error
		s.captured, err = fixtures.Open("1.7.7")
		s.must(err)
		s.must(s.captured.Unpack(root))
		config, err := agentconf.Load([]string{filepath.Join(root, agentconf.DefaultPath)})
		s.must(err)
		config.Rebase(root)
		config.Servers = []string{firstServer, secondServer}
		layout, err := config.Locate("")
		s.must(err)
		s.must(os.WriteFile(filepath.Join(layout.StateDir(), "secret-id"), []byte("22222222-2222-2222-2222-222222222222"), 0o600))
		s.Doctor = &Doctor{Gatherer: gather.New(layout, config, gather.HostOf(layout, config, root), &cluster.Options{Dial: s.network.Dial}, false)}
		s.RequestTimeout = time.Second
		s.serve(firstServer, secondServer)
		test(s)
	})
}

func (s *stoppedNode) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stoppedNode) serve(servers ...string) {
	for _, address := range servers {
		s.network.SetRaw(address, rpctest.Server{Handle: s.answer}.ServeConn)
	}
}

func (s *stoppedNode) stop(servers ...string) {
	for _, address := range servers {
		s.network.Set(address, nil)
	}
}

// after changes what the servers say, that much later.
func (s *stoppedNode) after(delay time.Duration, change func()) {
	timer := time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
	})
	s.t.Cleanup(func() { timer.Stop() })
}

func (s *stoppedNode) answer(c rpctest.Call) (any, error) {
	type object = map[string]any
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c.Method {
	case "Status.Leader":
		return s.leader, nil
	case "Status.Peers":
		return s.peers, nil
	case "Status.HasNodeConn", "Status.Members":
		return object{}, nil
	case "Node.GetNode":
		return object{"Node": object{"ID": s.captured.ID, "Status": s.status}}, nil
	case "Node.UpdateStatus":
		s.beats = append(s.beats, time.Now())
		return object{"HeartbeatTTL": 15 * time.Second}, nil
	}
	return nil, errors.New("not now")
}

func (s *stoppedNode) log(_ Priority, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, line)
}

func (s *stoppedNode) wantLogged(phrases ...string) {
	s.t.Helper()
	log := strings.Join(s.lines, "\n")
	for _, phrase := range phrases {
		if !strings.Contains(log, phrase) {
			s.t.Errorf("%q is not in:\n%s", phrase, log)
		}
	}
}

// prestart runs the whole hook, and returns how long it took.
func (s *stoppedNode) prestart() time.Duration {
	s.t.Helper()
	began := time.Now()
	ctx, lease := NewLease(s.t.Context(), startBudget)
	s.options.Lease = lease
	_, err := s.Prestart(ctx, s.log, s.options)
	s.must(err)
	return time.Since(began)
}

// begun returns a hook that holds the lock and has looked once.
func (s *stoppedNode) begun() (context.Context, *Prestart) {
	s.t.Helper()
	ctx, lease := NewLease(s.t.Context(), startBudget)
	p := &Prestart{Doctor: s.Doctor, PrestartOptions: PrestartOptions{Lease: lease, Timeout: startTimeout}, log: s.log, vaultsOut: vaultsOut{}}
	p.keeper = &keeper{Doctor: s.Doctor, log: s.log, lease: lease, allowance: s.allowance(startTimeout)}
	s.must(p.lock(ctx))
	s.t.Cleanup(func() { s.release(p.session.target) })
	s.must(p.examine(ctx, time.Second))
	return ctx, p
}

// deferred reports whether the stored allocation with services has them deferred.
func (s *stoppedNode) deferred(p *Prestart) bool {
	s.t.Helper()
	n, err := s.Read(p.session.target.DB)
	s.must(err)
	return len(n.State.Alloc(s.captured.Allocs["bridge"]).DeferredServices) > 0
}
