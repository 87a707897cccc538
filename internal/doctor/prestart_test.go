package doctor

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/step"
)

func TestServicesAreDeferredIfAServerGoesDuringAWait(t *testing.T) {
	for _, goes := range []bool{false, true} {
		onStoppedNode(t, func(s *stoppedNode) {
			ctx, p := s.begun()
			status := keeperStatus{reach: p.look().Reach, coveredUntil: time.Now().Add(outageCover)}
			if !status.reach.Confirmed {
				s.t.Fatalf("no leader was confirmed: %+v", status.reach)
			}
			if goes {
				s.stop(secondServer)
			}
			s.must(p.lookAgain(ctx, status, true))
			if deferred := s.deferred(p); deferred != goes {
				s.t.Errorf("a server has gone: %v; deferred: %v", goes, deferred)
			}
		})
	}
}

func TestASlowStateDBLeavesTimeToDefer(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		s.Cluster.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return nil, cmp.Or(sleep(ctx, time.Minute), context.DeadlineExceeded)
		}
		// With a query in retry_join, the search for a leader uses all the time that it has.
		s.Config.RetryJoin = []string{"provider=aws tag_key=nomad"}
		delay := 2200 * time.Millisecond
		s.Progress = func(what string, _, _ int) {
			if what == "reading state.db" {
				time.Sleep(delay)
				delay = 0
			}
		}
		if took := s.prestart(); took > startBudget || delay > 0 {
			s.t.Errorf("it took %s, with %s of the delay left", took, delay)
		}
		s.wantLogged("done: defer its Nomad services")
	})
}

func TestServicesThatCannotBeDeferredAreWaitedFor(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		// No journal can be written, as on a full disk.
		s.must(os.WriteFile(filepath.Join(s.Layout.DataDir, step.RunsDir), nil, 0o600))
		s.stop(firstServer, secondServer)
		time.AfterFunc(20*time.Second, func() { s.serve(firstServer, secondServer) })
		if took := s.prestart(); took < 20*time.Second || took > 20*time.Second+startBudget {
			s.t.Errorf("it took %s", took)
		}
		s.wantLogged("could not defer its Nomad services", "waiting for a leader", "has a leader after")
	})
}
