package gather

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sourcegraph/conc"
	"go.etcd.io/bbolt"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestSourceThatHangsIsAbandoned(t *testing.T) {
	for _, s := range sources {
		synctest.Test(t, func(t *testing.T) {
			l, n := emptyClient(t)
			n.Offline = false
			s.when = func(*look, *node.Node) bool { return true }
			s.read = func(_ *look, _ context.Context, own *node.Node) facts {
				own.Copied = "by a source"
				<-t.Context().Done()
				return func(*node.Node) { t.Error("late facts were added") }
			}
			began := time.Now()
			l.gather(t.Context(), began.Add(time.Second), n, []source{s})
			if took := time.Since(began); took > time.Second+2*extraTime || n.Copied != "" {
				t.Errorf("%v took %s, and left %+v", s.names, took, n)
			}
			for _, got := range n.Sources() {
				if len(s.names) > 0 && got.Name == s.names[0] && !strings.Contains(got.Detail, "no answer in time") {
					t.Errorf("%s is %s: %q", got.Name, got.Status, got.Detail)
				}
			}
			if len(s.names) > 2 && !n.Host.Sources.Processes.TimedOut {
				t.Errorf("the host did not time out: %+v", n.Host.Sources)
			}
		})
	}
}

// withStateDB is a client with an empty state.db.
func withStateDB(t *testing.T) *Gatherer {
	l, _ := emptyClient(t)
	if err := os.MkdirAll(filepath.Dir(l.Layout.StateDB), 0o700); err != nil {
		t.Fatal(err)
	}
	db, err := bbolt.Open(l.Layout.StateDB, 0o600, nil)
	if err == nil {
		err = errors.Join(db.Update(func(tx *bbolt.Tx) error {
			allocs, err := tx.CreateBucket([]byte("allocations"))
			if err == nil {
				_, err = allocs.CreateBucket([]byte("aaaaaaaa-0000-0000-0000-000000000000"))
			}
			return err
		}), db.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return l.Gatherer
}

func TestOnlyTheContextEndsTheReadingOfStateDB(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errOver := errors.New("over")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errOver)
		defer cancel()
		began := time.Now()
		n, err := withStateDB(t).Look(ctx, Request{Budget: time.Second, Progress: func(string, int, int) { <-t.Context().Done() }})
		if n != nil || !errors.Is(err, errOver) || time.Since(began) != time.Minute {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestAccess(t *testing.T) {
	g := withStateDB(t)
	if _, err := g.ReadState(t.Context(), Request{Access: Shared}); err != nil {
		t.Fatal(err)
	}
	file, err := boltstate.Open(g.Layout.StateDB, boltstate.Exclusive)
	if err != nil {
		t.Fatalf("the shared lock was kept: %v", err)
	}
	defer file.Close()
	if _, err := g.ReadState(t.Context(), Request{Access: Shared}); !errors.Is(err, boltstate.ErrLocked) {
		t.Errorf("a shared look at a locked file gave %v", err)
	}
	for _, r := range []Request{{Access: Beside}, {Access: Held, File: file}} {
		if n, err := g.ReadState(t.Context(), r); err != nil || n.NoStateDB || n.Live != (r.Access == Beside) {
			t.Errorf("access %d gave %+v, %v", r.Access, n, err)
		}
	}
}

// This one is for the race detector.
func TestTheConfigIsReplacedBesideALookAndAConnect(t *testing.T) {
	offline := withStateDB(t)
	refuse := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }
	g := New(offline.agent, &cluster.Options{Dial: refuse}, false)
	var wg conc.WaitGroup
	wg.Go(func() { g.Connect(t.Context(), Request{Access: Held}) })
	wg.Go(func() { _, _ = g.Look(t.Context(), Request{Budget: time.Minute}) })
	wg.Go(func() { g.UseConfig(&agentconf.Config{Servers: []string{"192.0.2.1:4647"}}) })
	wg.Wait()
	if reach := g.Connect(t.Context(), Request{}); !strings.Contains(reach.Problem, "192.0.2.1:4647") {
		t.Errorf("the new server was not tried: %+v", reach)
	}
}
