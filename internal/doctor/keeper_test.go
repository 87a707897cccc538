package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/node"
)

// holdStart has the keeper cover work that never ends, and returns how long the lease lasted.
func holdStart(ctx context.Context, p *Prestart) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	p.keeper.during(ctx, p.look().Reach, 0, func() { <-ctx.Done() })
	return time.Since(p.Lease.began)
}

func TestKeeperBeatsForOneTimeout(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		ctx, p := s.begun()
		held := holdStart(ctx, p)
		if want := int(startTimeout / beatInterval); len(s.beats) != want || !errors.Is(p.keeper.status().trouble, errAllowanceSpent) {
			s.t.Fatalf("%d heartbeats, want %d; then: %v", len(s.beats), want, p.keeper.status().trouble)
		}
		// The servers allow this node 15 s after a heartbeat.
		if since := time.Since(s.beats[len(s.beats)-1]); held < startTimeout || since >= 15*time.Second {
			s.t.Errorf("the start was held for %s, until %s after the last heartbeat", held, since)
		}
	})
}

func TestKeeperStopsForGoodOnceTheNodeIsNotReady(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		ctx, p := s.begun()
		for after, status := range map[time.Duration]node.NodeStatus{time.Second: "down", beatInterval + time.Second: node.NodeReady} {
			time.AfterFunc(after, func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.status = status
			})
		}
		holdStart(ctx, p)
		if trouble := p.keeper.status().trouble; len(s.beats) != 1 || !errors.Is(trouble, cluster.ErrNotReady) {
			s.t.Errorf("%d heartbeats; then: %v", len(s.beats), trouble)
		}
	})
}

func TestNoHeartbeatShortensANewLeadersTime(t *testing.T) {
	const event = 7 * time.Second
	leaderless := func(s *stoppedNode) {
		s.after(event, func() { s.leader = "" })
		s.after(event+2*time.Second, func() { s.leader = firstServer })
	}
	for name, c := range map[string]struct {
		stage   func(*stoppedNode)
		elected bool
	}{
		"another server leads":     {func(s *stoppedNode) { s.after(event, func() { s.leader = secondServer }) }, true},
		"the same one leads again": {leaderless, true},
		"the listed servers were a minority": {func(s *stoppedNode) {
			s.peers = append(s.peers, "192.0.2.3:4647", "192.0.2.4:4647", "192.0.2.5:4647")
			s.serve(s.peers[2:]...)
			leaderless(s)
		}, false},
		"a firewall refused for a while": {func(s *stoppedNode) {
			s.after(event, func() { s.stop(firstServer, secondServer) })
			s.after(event+2*time.Second, func() { s.serve(firstServer, secondServer) })
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			onStoppedNode(t, func(s *stoppedNode) {
				c.stage(s)
				ctx, p := s.begun()
				holdStart(ctx, p)
				// Two heartbeats come before the event. They begin again as the five minutes run out.
				least, most := beatInterval, 2*beatInterval
				if c.elected {
					least, most = 5*time.Minute-leastFromBeat, 5*time.Minute
				}
				if len(s.beats) < 3 {
					s.t.Fatalf("%d heartbeats: %q", len(s.beats), s.lines)
				}
				if pause := s.beats[2].Sub(s.beats[1]); pause < least || pause > most {
					s.t.Errorf("the third heartbeat came after %s", pause)
				}
			})
		})
	}
}

func TestNothingCanMarkTheOnlyServerDown(t *testing.T) {
	const self = "alive: a.global 192.0.2.1:4648\nclock: 3\n"
	for members, only := range map[string]bool{
		self + self: true, self + "alive: b.europe 192.0.2.2:4648\n": true, self + "alive: b.global 192.0.2.2:4648\n": false, "": false,
	} {
		onStoppedNode(t, func(s *stoppedNode) {
			dir := filepath.Join(s.Layout.DataDir, "server", "serf")
			s.must(os.MkdirAll(dir, 0o700))
			s.must(os.WriteFile(filepath.Join(dir, "snapshot"), []byte(members), 0o600))
			s.Config().IsServer, s.Config().BootstrapExpect = true, 1
			s.stop(firstServer, secondServer)
			if held := holdStart(s.begun()); held > startBudget != only {
				s.t.Errorf("with the members %q, the start was held for %s", members, held)
			}
		})
	}
}

func TestAnOutageCoversAClientButNotAServer(t *testing.T) {
	for _, isServer := range []bool{false, true} {
		onStoppedNode(t, func(s *stoppedNode) {
			s.Config().IsServer = isServer
			s.stop(firstServer, secondServer)
			if held := holdStart(s.begun()); held <= startBudget != isServer {
				s.t.Errorf("the agent is a server: %v; the start was held for %s", isServer, held)
			}
		})
	}
}

func TestLease(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Lease)
		lasts  time.Duration
	}{
		"it ends within the budget":        {func(*Lease) {}, startBudget * 19 / 20},
		"an extension never shortens it":   {func(l *Lease) { l.extend(time.Minute); l.extend(time.Second) }, time.Minute},
		"nothing outlasts the unit's time": {func(l *Lease) { l.EndWithin(time.Minute); l.extend(time.Hour) }, time.Minute},
		"a limit never lengthens it":       {func(l *Lease) { l.limit(time.Minute) }, startBudget * 19 / 20},
		"a limit takes an extension back":  {func(l *Lease) { l.extend(time.Minute); l.limit(time.Second) }, time.Second},
	} {
		rpctest.InBubble(t, func(t *testing.T) {
			ctx, lease := NewLease(t.Context(), startBudget)
			c.change(lease)
			<-ctx.Done()
			if lasted := time.Since(lease.began); lasted != c.lasts || !errors.Is(context.Cause(ctx), ErrOutOfTime) {
				t.Errorf("%s: it lasted %s, want %s: %v", name, lasted, c.lasts, context.Cause(ctx))
			}
		})
	}
}

func TestOnlyARegistrationOfTheAgentRenewsTheAllowance(t *testing.T) {
	registeredAt := func(minute time.Duration, status node.NodeStatus) *node.Node {
		n := newView(0).Node
		n.Cluster.Node.StatusUpdatedAt, n.Cluster.Node.Status = agentStarted.Add(minute*time.Minute), status
		n.Link()
		return n
	}
	path := t.TempDir() + "/heartbeat.json"
	// Each run of the hook looks, and then spends all that it may.
	run := func(what string, n *node.Node, want bool) *allowance {
		t.Helper()
		a := &allowance{path: path, limit: startTimeout}
		a.observe(n)
		if err := a.charge(startTimeout); (err == nil) != want {
			t.Fatalf("%s: charging gives %v", what, err)
		}
		return a
	}
	first := run("the first run", registeredAt(0, node.NodeReady), true)
	first.observe(registeredAt(1, node.NodeReady))
	run("its own heartbeat renewed the token, which moved the time", registeredAt(1, node.NodeReady), false)
	run("the node was marked down", registeredAt(2, "down"), false)
	run("the agent registered", registeredAt(3, node.NodeReady), true)
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	run("the file is damaged", registeredAt(4, node.NodeReady), false)
	run("the agent registered again", registeredAt(5, node.NodeReady), true)
}
