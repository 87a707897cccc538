package prestart

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/internal/step"
)

func TestServicesAreDeferredIfAServerGoesDuringAWait(t *testing.T) {
	for _, goes := range []bool{false, true} {
		onStoppedNode(t, func(s *stoppedNode) {
			ctx, p := s.begun()
			status := heartbeat.Status{Reach: p.Node().Reach, SafeUntil: time.Now().Add(5 * time.Second)}
			if !status.Reach.Confirmed {
				s.T.Fatalf("no leader was confirmed: %+v", status.Reach)
			}
			if goes {
				s.Stop(doctortest.SecondServer)
			}
			s.Must(p.lookAgain(ctx, status, true))
			if deferred := s.deferred(p); deferred != goes {
				s.T.Errorf("a server has gone: %v; deferred: %v", goes, deferred)
			}
		})
	}
}

func TestASlowStateDBLeavesTimeToDefer(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		s.Cluster.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return nil, cmp.Or(pause.For(ctx, time.Minute), context.DeadlineExceeded)
		}
		// With a query in retry_join, the search for a leader uses all the time that it has.
		s.Config().RetryJoin = []string{"provider=aws tag_key=nomad"}
		delay := 2200 * time.Millisecond
		s.Usual.Progress = func(what string, _, _ int) {
			if what == "reading state.db" {
				time.Sleep(delay)
				delay = 0
			}
		}
		if took := s.prestart(); took > startBudget || delay > 0 {
			s.T.Errorf("it took %s, with %s of the delay left", took, delay)
		}
		s.WantLogged("done: defer its Nomad services")
	})
}

// awaitingALeader has an allocation whose services cannot be deferred, since no journal can be written, and no servers.
func (s *stoppedNode) awaitingALeader() {
	s.Must(os.WriteFile(filepath.Join(s.Layout.DataDir, step.RunsDir), nil, 0o600))
	s.Stop(doctortest.FirstServer, doctortest.SecondServer)
}

func TestHowLongAWaitLasts(t *testing.T) {
	const back = 20 * time.Second
	for name, c := range map[string]struct {
		bend        func(*stoppedNode)
		least, most time.Duration
		says        string
	}{
		"others are kept down": {func(*stoppedNode) {}, startHold * 3 / 4, startHold, "--hold allows 10s"},
		"a longer hold":        {func(s *stoppedNode) { s.options.Hold = time.Hour }, back, back + startBudget, "has a leader after"},
		"a server is required": {func(s *stoppedNode) { s.options.RequireServer = true }, back, back + startBudget, "has a leader after"},
		"the timeout is first": {func(s *stoppedNode) { s.options.Timeout = 8 * time.Second }, 6 * time.Second, 8 * time.Second, "the 8s allowed are over"},
		"a query may find others": {
			func(s *stoppedNode) { s.Config().RetryJoin = []string{"provider=aws"} }, 0, startBudget, "the servers may be up",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStoppedNode(t, func(s *stoppedNode) {
				s.awaitingALeader()
				s.After(back, func() { s.Serve(doctortest.FirstServer, doctortest.SecondServer) })
				c.bend(s)
				if took := s.prestart(); took < c.least || took > c.most || len(s.Beats()) > 0 {
					s.T.Errorf("it took %s, and sent %d heartbeats", took, len(s.Beats()))
				}
				s.WantLogged("could not defer its Nomad services", c.says)
			})
		})
	}
}

func TestALargeBudgetNeedsTheHeartbeat(t *testing.T) {
	for _, noHeartbeat := range []bool{false, true} {
		onStoppedNode(t, func(s *stoppedNode) {
			s.options.WholeBudget, s.options.NoHeartbeat = 40*time.Second, noHeartbeat
			// Each look is slower than the one before, so that the second outlasts what the servers would allow.
			delays := []time.Duration{1500 * time.Millisecond, 0, 25 * time.Second}
			s.Usual.Progress = func(what string, done, total int) {
				if what == "reading state.db" && done == total && len(delays) > 0 {
					time.Sleep(delays[0])
					delays = delays[1:]
				}
			}
			took := s.prestart()
			if noHeartbeat && took > 2*startBudget || !noHeartbeat && (took < 25*time.Second || len(s.Beats()) < 4) {
				s.T.Errorf("--no-heartbeat is %v: it took %s, and sent %d heartbeats", noHeartbeat, took, len(s.Beats()))
			}
		})
	}
}

func TestAServersFileThatLeadsNowhere(t *testing.T) {
	const gone, query = "192.0.2.99:4647", "provider=aws"
	for name, c := range map[string]struct {
		file, addition string
		servers, join  []string
		dryRun, goes   bool
	}{
		"with a query":          {file: "s.hcl", servers: []string{gone}, join: []string{query}, goes: true},
		"with no discovery":     {file: "s.hcl", servers: []string{gone}},
		"one address works":     {file: "s.hcl", servers: []string{gone, doctortest.FirstServer}, join: []string{query}},
		"edited by hand":        {file: "s.hcl", servers: []string{gone}, join: []string{query}, addition: "# mine\n"},
		"JSON of anyone's hand": {file: "s.json", servers: []string{gone}, join: []string{query}},
		"while observing":       {file: "s.hcl", servers: []string{gone}, join: []string{query}, dryRun: true},
	} {
		t.Run(name, func(t *testing.T) {
			onStoppedNode(t, func(s *stoppedNode) {
				path := filepath.Join(s.Config().Paths[0], c.file)
				content, err := node.ServersFile(path, c.servers)
				s.Must(err)
				s.Must(os.WriteFile(path, append(content, c.addition...), 0o600))
				s.Config().Servers, s.Config().RetryJoin, s.dryRun = c.servers, c.join, c.dryRun
				s.prestart()
				if _, err := os.Stat(path); os.IsNotExist(err) != c.goes {
					s.T.Errorf("the file: %v, after %q", err, s.Logged())
				}
			})
		})
	}
}

// silence has an address take no notice of connections.
func (s *stoppedNode) silence(address string) {
	s.Cluster.Dial = func(ctx context.Context, network, to string) (net.Conn, error) {
		if to == address {
			return nil, cmp.Or(pause.For(ctx, time.Minute), context.DeadlineExceeded)
		}
		return s.Network.Dial(ctx, network, to)
	}
}

func TestAServersFileIsShrunkWhereItCannotGo(t *testing.T) {
	const gone = "192.0.2.99:4647"
	for name, c := range map[string]struct {
		servers, want []string
		named         bool
	}{
		"one address is silent": {servers: []string{doctortest.FirstServer, gone}, want: []string{doctortest.FirstServer}},
		"a flag names the file": {servers: []string{gone}, named: true},
	} {
		t.Run(name, func(t *testing.T) {
			onStoppedNode(t, func(s *stoppedNode) {
				path := filepath.Join(s.Config().Paths[0], "s.hcl")
				content, err := node.ServersFile(path, c.servers)
				s.Must(err)
				s.Must(os.WriteFile(path, content, 0o600))
				if s.Config().Servers, s.Config().RetryJoin = c.servers, []string{"provider=aws"}; c.named {
					s.Config().Paths = []string{path}
				}
				s.silence(gone)
				s.prestart()
				if now, err := agentconf.Load([]string{path}); err != nil || !slices.Equal(now.Servers, c.want) {
					s.T.Errorf("the file gives %+v (%v), after %q", now, err, s.Logged())
				}
			})
		})
	}
}

func TestAVaultThatWasOutStaysSoThroughItsElection(t *testing.T) {
	rpctest.InBubble(t, func(t *testing.T) {
		seen := lastOut{}
		for i, c := range []struct {
			after time.Duration
			state node.HealthState
			out   bool
		}{
			{0, node.HealthUnknown, false},
			{0, node.HealthSealed, true},
			{electionTime / 2, node.HealthUnknown, true},
			{electionTime / 2, node.HealthUnknown, false},
			{0, node.HealthSealed, true},
			{0, node.HealthReady, false},
			{0, node.HealthUnknown, false},
		} {
			time.Sleep(c.after)
			if got := seen.debounce(node.OnVault, []node.Health{{State: c.state}})[0]; got.Out() != c.out {
				t.Errorf("answer %d counts as %q", i, got.State)
			}
		}
	})
}
