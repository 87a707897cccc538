package heartbeat

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/node"
)

const startBudget, startTimeout = 3 * time.Second, time.Minute

// holdStart has a hook's heartbeat cover work that never ends. It returns when the deadline came, and the last trouble.
func holdStart(s *doctortest.Node) (time.Duration, error) {
	ctx, deadline := NewDeadline(s.T.Context(), startBudget)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	session := s.Begin(doctor.Options{})
	s.Must(session.Lock(ctx, 0))
	defer func() { _, _ = session.Finish() }()
	session.Next.Budget = time.Second
	s.Must(session.Look(ctx))
	h := New(Options{Gatherer: s.Gatherer, Log: s.Log, Deadline: deadline, Budget: NewBudget(s.Layout.DataDir, startTimeout)})
	h.During(ctx, session.Next, session.Node().Reach, 0, func() { <-ctx.Done() })
	return time.Since(deadline.Began), h.Status().Trouble
}

func TestTheHeartbeatLastsForOneTimeout(t *testing.T) {
	doctortest.Run(t, func(s *doctortest.Node) {
		held, trouble := holdStart(s)
		if want := int(startTimeout / beatInterval); len(s.Beats()) != want || !errors.Is(trouble, errBudgetSpent) {
			s.T.Fatalf("%d heartbeats, want %d; then: %v", len(s.Beats()), want, trouble)
		}
		// The servers allow this node 15 s after a heartbeat.
		if since := time.Since(s.Beats()[len(s.Beats())-1]); held < startTimeout || since >= 15*time.Second {
			s.T.Errorf("the start was held for %s, until %s after the last heartbeat", held, since)
		}
	})
}

func TestTheHeartbeatStopsForGoodOnceTheNodeIsNotReady(t *testing.T) {
	doctortest.Run(t, func(s *doctortest.Node) {
		for after, status := range map[time.Duration]node.NodeStatus{time.Second: "down", beatInterval + time.Second: node.NodeReady} {
			s.After(after, func() { s.Status = status })
		}
		if _, trouble := holdStart(s); len(s.Beats()) != 1 || !errors.Is(trouble, cluster.ErrNotReady) {
			s.T.Errorf("%d heartbeats; then: %v", len(s.Beats()), trouble)
		}
	})
}

func TestNoHeartbeatShortensANewLeadersTime(t *testing.T) {
	const event = 7 * time.Second
	leaderless := func(s *doctortest.Node) {
		s.After(event, func() { s.Leader = "" })
		s.After(event+2*time.Second, func() { s.Leader = doctortest.FirstServer })
	}
	for name, c := range map[string]struct {
		stage   func(*doctortest.Node)
		elected bool
	}{
		"another server leads":     {func(s *doctortest.Node) { s.After(event, func() { s.Leader = doctortest.SecondServer }) }, true},
		"the same one leads again": {leaderless, true},
		"the listed servers were a minority": {func(s *doctortest.Node) {
			s.Peers = append(s.Peers, "192.0.2.3:4647", "192.0.2.4:4647", "192.0.2.5:4647")
			s.Serve(s.Peers[2:]...)
			leaderless(s)
		}, false},
		"a firewall refused for a while": {func(s *doctortest.Node) {
			s.After(event, func() { s.Stop(doctortest.FirstServer, doctortest.SecondServer) })
			s.After(event+2*time.Second, func() { s.Serve(doctortest.FirstServer, doctortest.SecondServer) })
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			doctortest.Run(t, func(s *doctortest.Node) {
				c.stage(s)
				_, _ = holdStart(s)
				// Two heartbeats come before the event. They begin again as the five minutes run out.
				least, most := beatInterval, 2*beatInterval
				if c.elected {
					least, most = 5*time.Minute-minTimeFromBeat, 5*time.Minute
				}
				if len(s.Beats()) < 3 {
					s.T.Fatalf("%d heartbeats: %q", len(s.Beats()), s.Logged())
				}
				if pause := s.Beats()[2].Sub(s.Beats()[1]); pause < least || pause > most {
					s.T.Errorf("the third heartbeat came after %s", pause)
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
		doctortest.Run(t, func(s *doctortest.Node) {
			dir := filepath.Join(s.Layout.DataDir, "server", "serf")
			s.Must(os.MkdirAll(dir, 0o700))
			s.Must(os.WriteFile(filepath.Join(dir, "snapshot"), []byte(members), 0o600))
			s.Config().IsServer, s.Config().BootstrapExpect = true, 1
			s.Stop(doctortest.FirstServer, doctortest.SecondServer)
			if held, _ := holdStart(s); held > startBudget != only {
				s.T.Errorf("with the members %q, the start was held for %s", members, held)
			}
		})
	}
}

func TestAnOutageCoversAClientButNotAServer(t *testing.T) {
	for _, isServer := range []bool{false, true} {
		doctortest.Run(t, func(s *doctortest.Node) {
			s.Config().IsServer = isServer
			s.Stop(doctortest.FirstServer, doctortest.SecondServer)
			if held, _ := holdStart(s); held <= startBudget != isServer {
				s.T.Errorf("the agent is a server: %v; the start was held for %s", isServer, held)
			}
		})
	}
}

func TestDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Deadline)
		lasts  time.Duration
	}{
		"it ends within the budget":        {func(*Deadline) {}, startBudget * 19 / 20},
		"an extension never shortens it":   {func(l *Deadline) { l.Extend(time.Minute); l.Extend(time.Second) }, time.Minute},
		"nothing outlasts the unit's time": {func(l *Deadline) { l.EndWithin(time.Minute); l.Extend(time.Hour) }, time.Minute},
		"a limit never lengthens it":       {func(l *Deadline) { l.Limit(time.Minute) }, startBudget * 19 / 20},
		"a limit takes an extension back":  {func(l *Deadline) { l.Extend(time.Minute); l.Limit(time.Second) }, time.Second},
	} {
		rpctest.InBubble(t, func(t *testing.T) {
			ctx, deadline := NewDeadline(t.Context(), startBudget)
			c.change(deadline)
			<-ctx.Done()
			if lasted := time.Since(deadline.Began); lasted != c.lasts || !errors.Is(context.Cause(ctx), ErrOutOfTime) {
				t.Errorf("%s: it lasted %s, want %s: %v", name, lasted, c.lasts, context.Cause(ctx))
			}
		})
	}
}

func TestOnlyARegistrationOfTheAgentRenewsTheBudget(t *testing.T) {
	registeredAt := func(minute time.Duration, status node.NodeStatus) *node.Node {
		registered := &node.ServerNode{Status: status, StatusUpdatedAt: time.Unix(1e9, 0).Add(minute * time.Minute)}
		return &node.Node{Cluster: &node.Cluster{Node: registered}}
	}
	path := t.TempDir() + "/heartbeat.json"
	// Each run of the hook looks, and then spends all that it may.
	run := func(what string, n *node.Node, want bool) *Budget {
		t.Helper()
		a := &Budget{path: path, limit: startTimeout}
		a.Observe(n)
		if err := a.charge(startTimeout); (err == nil) != want {
			t.Fatalf("%s: charging gives %v", what, err)
		}
		return a
	}
	first := run("the first run", registeredAt(0, node.NodeReady), true)
	first.Observe(registeredAt(1, node.NodeReady))
	run("its own heartbeat renewed the token, which moved the time", registeredAt(1, node.NodeReady), false)
	run("the node was marked down", registeredAt(2, "down"), false)
	run("the agent registered", registeredAt(3, node.NodeReady), true)
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	run("the file is damaged", registeredAt(4, node.NodeReady), false)
	run("the agent registered again", registeredAt(5, node.NodeReady), true)
}
