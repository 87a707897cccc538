package consul

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/node"
)

type reply struct {
	status int
	body   string
}

var hasLeader = reply{200, `"192.0.2.1:8300"`}

// replying gives the replies in order, and then repeats the last.
func replying(asked *int, replies ...reply) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		r := replies[min(*asked, len(replies)-1)]
		*asked++
		w.WriteHeader(r.status)
		fmt.Fprint(w, r.body)
	}
}

func TestOnlyAClearReplyShowsConsulToBeOut(t *testing.T) {
	deadServer := reply{500, "rpc error getting client: failed to get conn: dial tcp 192.0.2.1:8300: connect: connection refused"}
	for name, c := range map[string]struct {
		replies  []reply
		want     node.HealthState
		requests int
	}{
		"a leader":               {[]reply{hasLeader}, node.HealthReady, 1},
		"an election":            {[]reply{{200, `""`}}, node.HealthLeaderless, 1},
		"no leader, in words":    {[]reply{{500, "No cluster leader"}}, node.HealthLeaderless, 1},
		"not joined":             {[]reply{{500, "No known Consul servers"}}, node.HealthIsolated, 1},
		"every server is dead":   {[]reply{deadServer}, node.HealthIsolated, 3},
		"two servers are dead":   {[]reply{{500, "rpc error making call: EOF"}, deadServer, hasLeader}, node.HealthReady, 3},
		"an empty load balancer": {[]reply{{503, "<html>"}}, node.HealthDown, 1},
		"a refusal":              {[]reply{{403, "ACL not found: " + token}}, node.HealthUnknown, 1},
		"a rate limit":           {[]reply{{429, "rate limit exceeded"}}, node.HealthUnknown, 1},
		"another error":          {[]reply{{500, "out of memory " + token}}, node.HealthUnknown, 1},
		"another program":        {[]reply{{200, "<html>" + token}}, node.HealthUnknown, 1},
		"some other text":        {[]reply{{200, `"ok"`}}, node.HealthUnknown, 1},
		"an empty body":          {[]reply{{200, ""}}, node.HealthUnknown, 1},
	} {
		setEnv(t, nil)
		asked := 0
		network := memnet.Serve("127.0.0.1:8500", replying(&asked, c.replies...))
		got := Ask(t.Context(), Options{Agent: &agentconf.Config{}, Timeout: time.Hour, Dial: network.Dial})
		network.Close()
		if got.State != c.want || asked != c.requests || (got.Problem == "") != got.Ready() || strings.Contains(got.Problem, token) {
			t.Errorf("%s: got %+v after %d requests, want %q after %d", name, got, asked, c.want, c.requests)
		}
	}
}

func TestOnlyAFailedConnectionShowsConsulToBeDown(t *testing.T) {
	failing := func(err error) func(context.Context) (net.Conn, error) {
		return func(context.Context) (net.Conn, error) { return nil, &net.OpError{Op: "dial", Err: err} }
	}
	dropping := func(context.Context) (net.Conn, error) {
		time.Sleep(time.Minute)
		return nil, context.DeadlineExceeded
	}
	for name, c := range map[string]struct {
		dial    func(context.Context) (net.Conn, error)
		allowed time.Duration
		want    node.HealthState
	}{
		"refused":                   {failing(syscall.ECONNREFUSED), time.Hour, node.HealthDown},
		"no socket":                 {failing(syscall.ENOENT), time.Hour, node.HealthDown},
		"a socket that is not ours": {failing(os.NewSyscallError("connect", syscall.EACCES)), time.Hour, node.HealthUnknown},
		"slow DNS":                  {failing(&net.DNSError{IsTimeout: true}), time.Hour, node.HealthUnknown},
		"packets are dropped":       {dropping, time.Hour, node.HealthDown},
		"the look ends first":       {dropping, time.Millisecond, node.HealthUnknown},
		"accepts, and is silent": {func(context.Context) (net.Conn, error) {
			ours, theirs := net.Pipe()
			time.AfterFunc(time.Minute, func() { theirs.Close() })
			return ours, nil
		}, time.Hour, node.HealthUnknown},
	} {
		setEnv(t, nil)
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.allowed)
			defer cancel()
			dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx) }
			if got := Ask(ctx, Options{Agent: &agentconf.Config{}, Timeout: time.Second, Dial: dial}); got.State != c.want {
				t.Errorf("%s: got %+v, want %q", name, got, c.want)
			}
			time.Sleep(time.Hour)
		})
	}
}

func TestEachClusterIsAskedWithItsOwnSettings(t *testing.T) {
	setEnv(t, map[string]string{"CONSUL_HTTP_TOKEN_second": token})
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); user != "me" || r.Header.Get("X-Consul-Token") != token {
			http.Error(w, "", http.StatusForbidden)
		}
		fmt.Fprint(w, hasLeader.body)
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	o := Options{Address: "unix://" + socket + "-gone", Timeout: time.Minute, Agent: &agentconf.Config{
		Consul:       agentconf.Consul{Token: "another"},
		OtherConsuls: []agentconf.Consul{{Name: "second", Address: "unix://" + socket, Auth: "me:password"}},
	}}
	for cluster, want := range map[string]node.HealthState{"default": node.HealthDown, "second": node.HealthReady, "third": node.HealthUnknown} {
		o.Cluster = cluster
		if got := Ask(t.Context(), o); got.State != want || got.Cluster != cluster {
			t.Errorf("%s: got %+v, want %q", cluster, got, want)
		}
	}
}
