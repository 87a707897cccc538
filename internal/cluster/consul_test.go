package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
)

// catalog is a Consul whose datacenters each list one host, or none. One that lists "hangs" never answers.
type catalog struct {
	datacenters []string
	hosts       map[string]string

	mu    sync.Mutex
	asked []string
}

func (c *catalog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/v1/catalog/datacenters" {
		_ = json.NewEncoder(w).Encode(c.datacenters)
		return
	}
	datacenter := r.URL.Query().Get("dc")
	c.mu.Lock()
	c.asked = append(c.asked, datacenter)
	c.mu.Unlock()
	switch host := c.hosts[datacenter]; host {
	case "":
		fmt.Fprint(w, "[]")
	case "hangs":
		<-r.Context().Done()
	case "fails":
		http.Error(w, "No path to datacenter", http.StatusInternalServerError)
	default:
		fmt.Fprintf(w, `[{"Address": %q, "ServicePort": 4647}]`, host)
	}
}

func TestServersAreFoundInOtherDatacenters(t *testing.T) {
	const ours, foreign, dead = "192.0.2.1", "192.0.2.3", "192.0.2.9"
	type hosts = map[string]string
	three, twenty := []string{"home", "b", "c"}, strings.Split("abcdefghijklmnopqrst", "")
	for name, c := range map[string]struct {
		datacenters, listed []string
		hosts               hosts
		leader, outage      bool
		asked               int
	}{
		"in its own":                {datacenters: three, hosts: hosts{"": ours, "b": ours}, leader: true, asked: 1},
		"dead ones in its own":      {datacenters: three, hosts: hosts{"": dead, "b": ours}, outage: true, asked: 1},
		"in another":                {datacenters: three, hosts: hosts{"c": ours}, leader: true, asked: 3},
		"its own fails":             {datacenters: three, hosts: hosts{"": "fails", "b": "fails", "c": ours}, leader: true, asked: 3},
		"past one that hangs":       {datacenters: three, hosts: hosts{"b": "hangs", "c": ours}, leader: true, asked: 3},
		"past dead ones":            {datacenters: three, hosts: hosts{"b": dead, "c": ours}, leader: true, asked: 3},
		"past another region's":     {datacenters: three, hosts: hosts{"b": foreign, "c": ours}, leader: true, asked: 3},
		"only another region's":     {datacenters: three, hosts: hosts{"b": foreign}, asked: 3},
		"another region, we're out": {datacenters: three, listed: []string{dead}, hosts: hosts{"b": foreign}, outage: true, asked: 3},
		"only one that hangs":       {datacenters: three, hosts: hosts{"b": "hangs"}, asked: 3},
		"nine at the most":          {datacenters: twenty, asked: 9},
		"no datacenter at all":      {asked: 1},
	} {
		t.Run(name, func(t *testing.T) {
			rpctest.InBubble(t, func(t *testing.T) {
				f, consul := newFake(t), &catalog{datacenters: c.datacenters, hosts: c.hosts}
				f.network.Set(consulAPI, consul)
				f.network.Set(foreign+":4646", answering(200, `"`+rpc3+`"`))
				f.override[rpc3+" Status.Leader"] = func(rpctest.Call) (any, error) { return nil, errors.New("No path to region") } //nolint:staticcheck // Nomad's words.
				f.options.Agent.Servers, f.options.ConsulAddress, f.options.RequestTimeout = c.listed, consulAPI, time.Second
				began := time.Now()
				_, reach := Connect(t.Context(), f.options)
				if reach.Leader != c.leader || (reach.Outage != "") != c.outage || c.leader && reach.Address != "rpc://"+rpc1 {
					t.Errorf("got %+v", reach)
				}
				consul.mu.Lock()
				defer consul.mu.Unlock()
				if len(consul.asked) != c.asked || consul.asked[0] != "" || slices.Contains(consul.asked, "home") {
					t.Errorf("asked %q, want its own first and %d in all", consul.asked, c.asked)
				}
				if took := time.Since(began); took > time.Second || c.leader && took > headStart {
					t.Errorf("took %s of the bubble's time", took)
				}
			})
		})
	}
}
