package prestart

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	consulAPI       = "127.0.0.1:8500"
	consulWait      = "start.consul: waiting for Consul"
	noConsulServers = "No known Consul servers"
	consulsLeader   = `"192.0.2.9:8300"`
)

// logsInToConsul gives the service of the captured bridge allocation a Consul identity. Unless others is set, no other allocation is left.
func (s *stoppedNode) logsInToConsul(others bool) {
	db, id := damage.Open(s.T, s.Layout.StateDB), s.Captured.Allocs["bridge"]
	record := strings.NewReplacer("\xa8Provider\xa5nomad", "\xa8Provider\xa6consul", "\xa8Identity\xc0", "\xa8Identity\x81\xa4Name\xa3web").
		Replace(db.Records()["allocations/"+id+"/alloc"])
	db.Put([]byte(record), "allocations", id, "alloc")
	for _, other := range s.Captured.Allocs {
		if other != id && !others {
			db.Delete("allocations", other)
		}
	}
}

// hasItsToken stores the login's token, as Nomad does from 1.10.5.
func (s *stoppedNode) hasItsToken() {
	token := base64.StdEncoding.EncodeToString([]byte(`{"SecretID":"s"}`))
	record := "\x81\xa6Tokens\x91\x83\xa7Cluster\xa7default\xa7TokenID\xa3web\xa8ACLToken" + string([]byte{0xa0 + byte(len(token))}) + token
	damage.Open(s.T, s.Layout.StateDB).Put([]byte(record), "allocations", s.Captured.Allocs["bridge"], "alloc_consul_acl_token_identities")
}

// consulSays has Consul give that answer about its leader from then on, and counts the questions.
func (s *stoppedNode) consulSays(after time.Duration, status int, body string) (asked *atomic.Int32) {
	asked = new(atomic.Int32)
	serve := func() {
		s.Network.Set(consulAPI, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v1/status/leader" {
				if strings.HasPrefix(r.URL.Path, "/v1/agent/") && (body == `""` || body == noConsulServers) {
					s.T.Errorf("%s has Consul look up the agent's token while it cannot", r.URL.Path)
				}
				fmt.Fprint(w, "{}")
				return
			}
			asked.Add(1)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}))
	}
	if after == 0 {
		serve()
	} else {
		s.After(after, serve)
	}
	return asked
}

func TestTheWaitForConsul(t *testing.T) {
	const second = time.Second
	for name, c := range map[string]struct {
		others   bool
		bend     func(*stoppedNode)
		from, to time.Duration
		says     string
	}{
		"its agent comes": {bend: func(s *stoppedNode) { s.consulSays(35*second, 200, consulsLeader) }, from: 35 * second, to: 37 * second, says: "Consul is ready"},
		"it comes by steps": {from: 40 * second, to: 42 * second, says: "Consul is ready", bend: func(s *stoppedNode) {
			s.consulSays(5*second, 500, "something odd")
			s.consulSays(10*second, 500, noConsulServers)
			s.consulSays(20*second, 200, `""`)
			s.consulSays(40*second, 200, consulsLeader)
		}},
		"it never has a leader": {bend: func(s *stoppedNode) { s.consulSays(0, 200, `""`) }, from: 50 * second, to: startTimeout, says: "starting without Consul"},
		"it turns odd":          {bend: func(s *stoppedNode) { s.consulSays(5*second, 403, "") }, from: 5 * second, to: 17 * second, says: "no longer known to be out"},
		// One of them may be the Consul agent.
		"others are kept down": {others: true, bend: func(*stoppedNode) {}, from: 7 * second, to: startHold, says: "for which --hold allows 10s"},

		"a refusal":           {bend: func(s *stoppedNode) { s.consulSays(0, 403, "") }},
		"an odd reply":        {bend: func(s *stoppedNode) { s.consulSays(0, 200, "<html>") }},
		"its token is stored": {bend: (*stoppedNode).hasItsToken},
		"the node is down":    {bend: func(s *stoppedNode) { s.Status = node.NodeDown }, says: "starting without Consul"},
		"no heartbeat":        {bend: func(s *stoppedNode) { s.options.NoHeartbeat = true }, says: "a wait could lose the node"},
		"a dry run":           {bend: func(s *stoppedNode) { s.dryRun = true }, says: "would wait for Consul"},
	} {
		t.Run(name, func(t *testing.T) {
			onStoppedNode(t, func(s *stoppedNode) {
				s.logsInToConsul(c.others)
				c.bend(s)
				began, took := time.Now(), s.prestart()
				if s.WantLogged(c.says); took < c.from || took > max(c.to, startBudget) || c.from > 0 && !strings.Contains(s.Logged(), consulWait) {
					s.T.Errorf("it took %s, and logged:\n%s", took, s.Logged())
				}
				for _, beat := range append(s.Beats(), began.Add(took)) {
					if beat.Sub(began) > 10*second {
						s.T.Errorf("no heartbeat for %s", beat.Sub(began))
					}
					began = beat
				}
			})
		})
	}
}

func TestAHealthyStartAsksConsulForItsLeaderOnlyIfItMust(t *testing.T) {
	for name, c := range map[string]struct {
		bend func(*stoppedNode)
		want int32
	}{
		"nothing uses Consul": {func(*stoppedNode) {}, 0},
		"a login":             {func(s *stoppedNode) { s.logsInToConsul(true) }, 1},
		"its token is stored": {func(s *stoppedNode) { s.logsInToConsul(true); s.hasItsToken() }, 0},
	} {
		onStoppedNode(t, func(s *stoppedNode) {
			c.bend(s)
			asked := s.consulSays(0, 200, consulsLeader)
			if _, p := s.begun(); asked.Load() != c.want || p.atRisk(consul.dependency()) > 0 {
				s.T.Errorf("%s: asked %d times, and heard %+v", name, asked.Load(), p.Node().ConsulClusters)
			}
		})
	}
}

func TestNoWaitForWhatOutlastsItOrCannotCome(t *testing.T) {
	for name, c := range map[string]struct {
		bend  func(*node.Node, *node.Alloc)
		waits bool
	}{
		"a template": {func(_ *node.Node, a *node.Alloc) { a.Local.Tasks[0].TemplatesAskConsul = true }, false},
		"a template with few retries": {func(n *node.Node, a *node.Alloc) {
			a.Local.Tasks[0].TemplatesAskConsul = true
			n.Settings.Templates = &node.TemplateConfig{Blocks: []node.TemplateBlock{{Consul: node.Retry{Attempts: new(3)}}}}
		}, true},
		"Envoy's bootstrap": {func(_ *node.Node, a *node.Alloc) { a.Local.Tasks[0].Envoy.Bootstraps = true }, false},
		"Envoy's version":   {func(_ *node.Node, a *node.Alloc) { a.Local.Tasks[0].Envoy.AsksVersion = true }, true},
		"Consul is ordered after the agent": {func(n *node.Node, a *node.Alloc) {
			a.Local.Tasks[0].Envoy.AsksVersion, n.ConsulClusters[0].HeldUnit = true, "consul.service"
		}, false},
	} {
		onStoppedNode(t, func(s *stoppedNode) {
			_, p := s.begun()
			n := p.Node()
			n.ConsulClusters = []node.Health{{Cluster: node.DefaultConsul, State: node.HealthDown}}
			if c.bend(n, n.Alloc(s.Captured.Allocs["bridge"])); p.atRisk(consul.dependency()) > 0 != c.waits {
				s.T.Errorf("%s: want a wait: %t", name, c.waits)
			}
		})
	}
}
