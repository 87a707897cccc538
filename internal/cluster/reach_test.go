package cluster

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func inBubble(t *testing.T, test func(*testing.T, *fake)) {
	rpctest.InBubble(t, func(t *testing.T) { test(t, newFake(t)) })
}

func (f *fake) stop(addrs ...string) {
	for _, addr := range addrs {
		f.network.Set(addr, nil)
	}
}

func (f *fake) useRetryJoin(more ...string) {
	f.options.Agent.Servers, f.options.Agent.RetryJoin = nil, append(f.options.Agent.Servers, more...)
}

// useName has the config name the first server, and DNS take some time.
func (f *fake) useName(delay time.Duration) {
	f.options.Agent.Servers = []string{"nomad.example"}
	f.options.names.lookUp = func(context.Context, string) (resolved, error) {
		time.Sleep(delay)
		return resolved{addrs: []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("192.0.2.1")}}, nil
	}
}

func (f *fake) loseLeader() {
	f.override["Status.Leader"] = func(c rpctest.Call) (any, error) {
		if c.AllowStale {
			return "", nil
		}
		time.Sleep(5 * time.Second)
		return nil, errors.New("No cluster leader") //nolint:staticcheck // Nomad's words.
	}
}

func (f *fake) connectWithin(limit time.Duration) (node.Reach, time.Duration) {
	ctx, cancel := context.WithTimeout(f.t.Context(), limit)
	defer cancel()
	began := time.Now()
	_, reach := Connect(ctx, f.options)
	return reach, time.Since(began)
}

func facts(r node.Reach) string {
	var words []string
	for i, holds := range []bool{r.Leader, r.Confirmed, r.Outage != ""} {
		if holds {
			words = append(words, []string{"leader", "confirmed", "outage"}[i])
		}
	}
	return strings.Join(words, " ")
}

func TestWhatAStartCanCountOn(t *testing.T) {
	const limit, query = 2 * time.Second, "provider=aws"
	all, leader := []string{rpc1, rpc2, rpc3}, answering(200, `"`+rpc1+`"`)
	for name, c := range map[string]struct {
		arrange func(*fake)
		want    string
		// within is how soon Connect must return.
		within time.Duration
	}{
		"healthy":                   {func(*fake) {}, "leader confirmed", 0},
		"one of three refuses":      {func(f *fake) { f.stop(rpc3) }, "leader", 0},
		"one of three is silent":    {func(f *fake) { f.silent = all[2:] }, "leader", stragglerTime},
		"retry_join, one refuses":   {func(f *fake) { f.useRetryJoin(); f.stop(rpc3) }, "leader confirmed", 0},
		"retry_join, one is silent": {func(f *fake) { f.useRetryJoin(); f.silent = all[2:] }, "leader", stragglerTime},
		"retry_join with a query":   {func(f *fake) { f.useRetryJoin(query) }, "leader", 0},
		"servers and a query":       {func(f *fake) { f.options.Agent.RetryJoin = []string{query} }, "leader confirmed", 0},
		"its own server":            {func(f *fake) { f.options.Agent.IsServer = true }, "leader", 0},
		"its own server, stopped":   {func(f *fake) { f.options.Agent.IsServer = true; f.stop(all...) }, "", 0},
		"only the given address": {func(f *fake) {
			f.options.Agent.Servers, f.options.Address = nil, api1
			f.network.Set(api1, leader)
		}, "leader", 0},
		"only Consul": {func(f *fake) {
			f.options.Agent.Servers = nil
			f.network.Set(consulAPI, answering(200, `[{"Address": "192.0.2.2", "ServicePort": 4647}]`))
		}, "leader", 0},
		"HTTP, and RPC closed": {func(f *fake) { f.stop(all...); f.network.Set(api1, leader) }, "leader", 0},
		"HTTP, and RPC hangs up": {func(f *fake) {
			f.options.Agent.Servers = all[:1]
			f.network.SetRaw(rpc1, func(c net.Conn) { _ = c.Close() })
			f.network.Set(api1, leader)
		}, "leader", 0},
		"HTTP, and RPC not tried": {func(f *fake) {
			f.options.Agent.Servers = all[:1]
			f.options.SpeakAs(Credentials{Copied: true})
			f.network.Set(api1, leader)
		}, "leader confirmed", 0},
		"the HTTP port listed": {func(f *fake) { f.options.Agent.Servers = []string{api1}; f.network.Set(api1, leader) }, "leader", 0},
		"the leader just died": {func(f *fake) {
			f.stop(rpc1, rpc2)
			f.override["Status.Leader"] = func(c rpctest.Call) (any, error) {
				if c.AllowStale {
					return rpc1, nil
				}
				return f.never(c)
			}
		}, "", limit},
		"no leader":               {(*fake).loseLeader, "outage", headStart},
		"all refuse":              {func(f *fake) { f.stop(all...) }, "outage", 0},
		"all refuse, HTTP silent": {func(f *fake) { f.stop(all...); f.silent = []string{api1} }, "outage", stragglerTime},
		"all silent":              {func(f *fake) { f.silent = all }, "outage", limit},
		"all silent, and a query": {func(f *fake) { f.silent, f.options.Agent.RetryJoin = all, []string{query} }, "", limit},
		"all silent, Consul too":  {func(f *fake) { f.silent = append(all[:3:3], consulAPI) }, "", limit},
		"all slow":                {func(f *fake) { f.override["Status.Leader"] = f.never }, "", limit},
		"a name":                  {func(f *fake) { f.useName(0) }, "leader confirmed", 0},
		"a name that refuses":     {func(f *fake) { f.useName(0); f.stop(rpc1) }, "outage", 0},
		"a name that is silent":   {func(f *fake) { f.useName(0); f.silent = all }, "", limit},
		"slow DNS":                {func(f *fake) { f.useName(1500 * time.Millisecond) }, "leader", limit},
		"DNS too slow":            {func(f *fake) { f.useName(5 * time.Second) }, "", limit},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fake) {
				c.arrange(f)
				if reach, took := f.connectWithin(limit); facts(reach) != c.want || took > c.within {
					t.Errorf("want %q within %s, got %+v after %s", c.want, c.within, reach, took)
				}
			})
		})
	}
}

func TestASlowLookupServesTheNextConnect(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.useName(5 * time.Second)
		f.connectWithin(time.Second)
		time.Sleep(5 * time.Second)
		if reach, _ := f.connectWithin(time.Second); facts(reach) != "leader" {
			t.Errorf("got %+v", reach)
		}
		// The server may have moved since.
		f.stop(rpc1)
		if reach, _ := f.connectWithin(time.Second); facts(reach) != "" {
			t.Errorf("got %+v", reach)
		}
	})
}

func TestWhereTheNodesCredentialsGo(t *testing.T) {
	const agent, given = "127.0.0.1:4646", "198.51.100.1:4646"
	for name, c := range map[string]struct {
		arrange func(*fake)
		// at is the HTTP address that answers, and names leader.
		at, leader string
		// want is the protocol over which the node's credentials are sent, if any.
		want string
	}{
		"the config's servers":     {func(*fake) {}, given, rpc1, "rpc"},
		"the same cluster":         {func(f *fake) { f.options.Address = given }, given, rpc1, "rpc"},
		"another cluster":          {func(f *fake) { f.options.Address = given }, given, "198.51.100.1:4647", ""},
		"the given address alone":  {func(f *fake) { f.options.Address, f.options.Agent.Servers, f.options.AgentRuns = given, nil, true }, given, rpc1, ""},
		"another region":           {func(f *fake) { f.options.Region = "eu" }, api1, rpc1, ""},
		"a copy":                   {func(f *fake) { f.options.SpeakAs(Credentials{NodeID: nodeID, Secret: nodeSecret, Copied: true}) }, api1, rpc1, ""},
		"the running agent":        {func(f *fake) { f.options.Agent.Servers, f.options.AgentRuns = nil, true }, agent, rpc1, "http"},
		"the stopped agent's port": {func(f *fake) { f.options.Agent.Servers = nil }, agent, rpc1, ""},
		"a Consul of the flag's": {func(f *fake) {
			f.options.Agent.Servers, f.options.ConsulAddress = nil, "192.0.2.9:8500"
			f.network.Set("192.0.2.9:8500", answering(200, `[{"Address": "192.0.2.2", "ServicePort": 4647}]`))
		}, given, rpc1, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fake) {
				got := ""
				f.network.Set(c.at, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.Header.Get("X-Nomad-Token") != "" {
						got = "http"
					}
					if r.URL.Path == "/v1/status/leader" {
						answering(200, `"`+c.leader+`"`).ServeHTTP(w, r)
					} else {
						answering(403, "Permission denied").ServeHTTP(w, r)
					}
				}))
				c.arrange(f)
				_, err := f.connect().Gather(t.Context(), Question{NodeID: nodeID, AgentStopped: true})
				for _, call := range f.received("") {
					if call.AuthToken+call.SecretID != "" {
						got = "rpc" + strings.TrimPrefix(got, "rpc")
					}
				}
				if got != c.want || (err == nil) != (c.want == "rpc") {
					t.Errorf("they went over %q, want %q; %v", got, c.want, err)
				}
			})
		})
	}
}

func TestATokenIsNotSentInTheClearWhereHTTPIsEncrypted(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.options.Token, f.options.Address = aclToken, "https://"+api1
		if err := f.connect().EvaluateJob(t.Context(), "default", "web", false); !IsRefusal(err) || f.received("Job.Evaluate")[0].AuthToken != "" {
			t.Errorf("got %v", err)
		}
	})
}
