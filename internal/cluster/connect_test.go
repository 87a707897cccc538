package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/memnet"
)

func answering(status int, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	})
}

func TestOnlyAnOutageIsCalledOne(t *testing.T) {
	leader, noLeader := answering(200, `"`+rpc1+`"`), answering(200, `""`)
	open := http.NotFoundHandler()
	catalog := answering(200, `[{"Address": "192.0.2.2", "ServicePort": 4647}]`)
	both := []string{"192.0.2.1", "192.0.2.2"}
	for name, c := range map[string]struct {
		servers []string
		up      map[string]http.Handler
		// address and outage are parts of what Connect must say; empty demands nothing.
		address, outage string
	}{
		"one server of two":      {servers: both, up: map[string]http.Handler{api2: leader}, address: api2},
		"one cut off":            {servers: both, up: map[string]http.Handler{api1: noLeader, api2: leader}, address: api2},
		"all down":               {servers: both, outage: "RPC port: " + rpc1 + ", " + rpc2},
		"no leader":              {servers: both, up: map[string]http.Handler{api1: noLeader, rpc1: open}, outage: "reports no leader"},
		"no leader, as an error": {servers: both, up: map[string]http.Handler{api1: answering(500, "No cluster leader"), rpc1: open}, outage: "no leader"},
		"HTTP closed":            {servers: both, up: map[string]http.Handler{rpc2: open}},
		"a proxy's error":        {servers: both, up: map[string]http.Handler{api1: answering(502, "<html>"), rpc1: open}},
		"no address known":       {},
		"found through Consul":   {up: map[string]http.Handler{consulAPI: catalog, api2: leader}, address: api2},
		"listed by Consul, down": {up: map[string]http.Handler{consulAPI: catalog}, outage: rpc2},
		"moved, as Consul knows": {servers: both[:1], up: map[string]http.Handler{consulAPI: catalog, rpc2: open}},
	} {
		t.Run(name, func(t *testing.T) {
			rpctest.InBubble(t, func(t *testing.T) {
				network := memnet.Serve(consulAPI, answering(200, "[]"))
				defer network.Close()
				for address, handler := range c.up {
					network.Set(address, handler)
				}
				options := &Caller{Agent: &agentconf.Config{Servers: c.servers}, RequestTimeout: time.Minute, Options: &Options{ConsulAddress: consulAPI, Dial: network.Dial}}
				client, reach := Connect(t.Context(), options)
				matches := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
				if !matches(reach.Address, c.address) || !matches(reach.Outage, c.outage) || (client == nil) != (c.address == "") {
					t.Errorf("got %+v, want address %q and outage %q", reach, c.address, c.outage)
				}
			})
		})
	}
}

func TestTheAgentIsAskedBeforeItsNeighbour(t *testing.T) {
	const own = "127.0.0.1:4656"
	leader := answering(200, `"192.0.2.1:4647"`)
	network := memnet.Serve(defaultAddress, leader)
	defer network.Close()
	network.Set(own, leader)
	_, reach := Connect(t.Context(), &Caller{Agent: &agentconf.Config{HTTPPort: 4656}, RequestTimeout: time.Minute, Options: &Options{Dial: network.Dial}})
	if !strings.HasSuffix(reach.Address, own) {
		t.Errorf("got %+v, want %s", reach, own)
	}
}

func TestADiscoveredServerIsAskedAboutTheAgentsRegion(t *testing.T) {
	rpctest.InBubble(t, func(t *testing.T) {
		network := memnet.Serve(consulAPI, answering(200, `[{"Address": "192.0.2.2", "ServicePort": 4647}]`))
		defer network.Close()
		network.Set(api2, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if region := r.URL.Query().Get("region"); region != "global" {
				t.Errorf("%s asks about region %q", r.URL.Path, region)
			}
			fmt.Fprintf(w, "%q", rpc1)
		}))
		options := &Caller{Agent: &agentconf.Config{}, RequestTimeout: time.Minute, Options: &Options{ConsulAddress: consulAPI, Dial: network.Dial}}
		if _, reach := Connect(t.Context(), options); !strings.HasSuffix(reach.Address, api2) {
			t.Errorf("got %+v", reach)
		}
	})
}
