package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang/snappy"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func (f *fake) fill(allocs, names int) (ids []string) {
	for i := range allocs {
		f.place(i, fmt.Sprint("web", i%names))
	}
	return slices.Sorted(maps.Keys(f.allocs))
}

func (f *fake) crowd(prefix string, names int) {
	for i := range names {
		f.register(fmt.Sprint(prefix, i), "", "another node")
	}
}

func TestRequestsFollowTheNode(t *testing.T) {
	for _, locked := range []bool{true, false} {
		inBubble(t, func(t *testing.T, f *fake) {
			ids := f.fill(100, 10)
			f.crowd("other", 500)
			f.options.Locked = locked
			view := f.gather(Question{AllocIDs: ids, StoredIndex: 11})
			if calls := len(f.received("")); calls > 22 || len(view.Allocs) != 100 || len(view.Services) != 100 || len(view.ServiceAllocs) != 100 {
				t.Errorf("%d requests gave %d allocations and %d services", calls, len(view.Allocs), len(view.Services))
			}
			if view.WantsToken != (node.WantsToken{List: !locked}) || len(f.received("Node.GetClientAllocs")) != 1 {
				t.Errorf("locked: %t, and %+v wants a token", locked, view.WantsToken)
			}
			a := view.Allocs[ids[0]]
			if !a.StickyDisk || !a.Tasks[0].UsesIdentity || !slices.Equal(a.Services, []string{"web0"}) || view.Node.StatusUpdatedAt.Unix() != 1e9 {
				t.Errorf("got %+v on %+v", a, view.Node)
			}
		})
	}
}

func TestOnlyAskingByIDProvesAnAllocationGone(t *testing.T) {
	for _, locked := range []bool{true, false} {
		inBubble(t, func(t *testing.T, f *fake) {
			ids := f.fill(300, 1)
			delete(f.allocs, ids[7])
			f.options.Locked = locked
			view := f.gather(Question{AllocIDs: ids})
			if len(view.Allocs) != 299 || !maps.Equal(view.Gone, map[string]bool{ids[7]: true}) || len(f.received("")) > 40 {
				t.Errorf("%d requests found %d allocations, and %v gone", len(f.received("")), len(view.Allocs), view.Gone)
			}
		})
	}
	inBubble(t, func(t *testing.T, f *fake) {
		ids := f.fill(3, 1)
		f.options.Locked = false
		f.answer("Node.GetAllocs", object{"Index": 10}, nil)
		f.answer("Alloc.GetAllocs", object{"Index": 10}, nil)
		if view := f.gather(Question{AllocIDs: ids}); len(view.Allocs) != 3 || len(view.Gone) > 0 || !view.WantsToken.List {
			t.Errorf("after empty lists: %+v", view)
		}
	})
}

func TestTheCatalogIsSearchedOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.fill(2, 2)
		f.crowd("other", 50)
		f.register("zombie", allocID(9), nodeID)
		q := Question{Catalog: &Catalog{}}
		for _, total := range []int{53, 56} {
			view := f.gather(q)
			if asked := len(f.received("ServiceRegistration.GetService")); asked != total || len(view.Services) != 3 ||
				!view.Gone[allocID(9)] || !slices.Equal(view.ServiceNamespaces, []string{"default"}) {
				t.Errorf("after %d names, want %d: %+v", asked, total, view)
			}
		}
	})
}

func TestAnEmptyNodeWithNoTokenSearchesTheDefaultNamespace(t *testing.T) {
	for _, refused := range []bool{false, true} {
		inBubble(t, func(t *testing.T, f *fake) {
			f.register("zombie", allocID(9), nodeID)
			f.override["ServiceRegistration.List"] = func(c rpctest.Call) (any, error) {
				switch {
				case c.Namespace == "*":
					return object{}, nil
				case refused:
					return nil, errDenied
				}
				return object{"Services": []object{{"Namespace": "default", "Services": f.registrations}}}, nil
			}
			if view := f.gather(Question{Catalog: &Catalog{}}); (len(view.Services) == 0) != refused || view.ServiceProblem != "" || view.WantsToken.Services {
				t.Errorf("refused %t: %+v", refused, view)
			}
		})
	}
}

func TestANameWithAVariable(t *testing.T) {
	for name, c := range map[string]struct {
		lookalikes int
		token      string
		gone       bool
		known      bool
	}{
		"few fit":               {lookalikes: 3, known: true},
		"few fit, and it went":  {lookalikes: 3, gone: true, known: true},
		"many fit":              {lookalikes: 50},
		"many fit, and a token": {lookalikes: 50, token: aclToken, known: true},
		"many fit, and it went": {lookalikes: 50, token: aclToken, gone: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fake) {
				const declared = "db.(${NOMAD_ALLOC_INDEX}"
				id := allocID(0)
				if f.options.Token = c.token; !c.gone {
					f.place(0, declared)
				}
				f.register("db.(x", id, nodeID)
				f.crowd("db.(", c.lookalikes)
				f.crowd("other", 50)
				view := f.gather(Question{AllocIDs: []string{id}, Stored: map[string]StoredServices{id: {"default", []string{declared}}}})
				if view.ServiceAllocs[id] != c.known || (len(view.Services) == 1) != c.known || len(f.received("ServiceRegistration.GetService")) > 4 {
					t.Errorf("got %+v", view)
				}
			})
		})
	}
}

func TestWhatWantsAToken(t *testing.T) {
	for token, want := range map[string]node.WantsToken{"": {List: true, Services: true, Jobs: true}, aclToken: {}} {
		inBubble(t, func(t *testing.T, f *fake) {
			ids := f.fill(1, 1)
			f.allocs[ids[0]]["ClientStatus"] = "unknown"
			f.options.SpeakAs(Credentials{NodeID: nodeID, Secret: nodeSecret})
			f.options.Token, f.options.Locked = token, false
			if view := f.gather(Question{AllocIDs: ids}); view.WantsToken != want || view.ServiceAllocs[ids[0]] == want.Services {
				t.Errorf("got %+v, want %+v", view, want)
			}
		})
	}
}

func TestRefusedCredentials(t *testing.T) {
	for name, c := range map[string]struct {
		accepted              []string
		answered, secretIsBad bool
	}{
		"the token":  {[]string{nodeSecret}, true, false},
		"the secret": {[]string{nodeToken}, true, true},
		"both":       {nil, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fake) {
				f.tokens = c.accepted
				_, err := f.connect().Gather(t.Context(), Question{NodeID: nodeID, AgentStopped: true})
				if (err == nil) != c.answered || f.options.SecretRefused() != c.secretIsBad || err != nil && !IsRefusal(err) {
					t.Errorf("got %v, and a refused secret: %t", err, f.options.SecretRefused())
				}
			})
		})
	}
}

func TestAnErrorRepeatsNoCredential(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.answer("Node.GetNode", nil, errors.New("cannot parse "+nodeToken))
		if _, err := f.connect().Gather(t.Context(), Question{NodeID: nodeID}); err == nil || !strings.Contains(err.Error(), "cannot parse [token]") {
			t.Errorf("got %v", err)
		}
	})
}

func TestACopyIsTheHTTPFormWithItsIdentities(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		id, payload, started := f.fill(1, 1)[0], []byte("\x00\xff not text"), time.Unix(1e9, 5).UTC()
		maps.Copy(f.allocs[id], object{
			"SignedIdentities": object{"main": "signed"}, "Metrics": object{"Score": math.NaN()},
			"TaskStates": object{"main": object{"StartedAt": started.In(time.FixedZone("", 3600)), "FinishedAt": time.Time{}}},
		})
		f.allocs[id]["Job"].(object)["Payload"] = snappy.Encode(nil, payload)
		a := f.gather(Question{WantCopy: func(*node.ServerAlloc) bool { return true }}).Allocs[id]
		var got struct {
			SignedIdentities map[string]string
			Job              struct{ Payload []byte }
			TaskStates       map[string]struct{ StartedAt, FinishedAt time.Time }
		}
		if err := json.Unmarshal(a.Copy, &got); err != nil || !a.HasCopy || !a.CopyIsSigned || got.SignedIdentities["main"] != "signed" ||
			!slices.Equal(got.Job.Payload, payload) || !got.TaskStates["main"].StartedAt.Equal(started) || !got.TaskStates["main"].FinishedAt.IsZero() {
			t.Errorf("got %s: %v", a.Copy, err)
		}
	})
}

func TestOnlyAnAnswerProvesAnotherAgent(t *testing.T) {
	connected := func(f *fake) { f.connectedAt = rpc3 }
	for name, c := range map[string]struct {
		arrange func(*fake)
		want    node.OtherAgent
	}{
		"no connection":        {func(*fake) {}, node.OtherAgentNone},
		"the agent denies it":  {connected, node.OtherAgentAnswers},
		"at a server far away": {func(f *fake) { connected(f); f.stop(rpc3) }, node.OtherAgentAnswers},
		"a server is down":     {func(f *fake) { f.stop(rpc3) }, node.OtherAgentNone},
		"a silent connection":  {func(f *fake) { connected(f); f.override["ClientStats.Stats"] = f.never }, node.OtherAgentNone},
		"a dead connection":    {func(f *fake) { connected(f); f.answer("ClientStats.Stats", nil, errors.New("EOF")) }, node.OtherAgentNone},
		"the server denies it": {func(f *fake) { connected(f); f.answer("Status.Members", nil, errDenied) }, node.OtherAgentUnknown},
		"a connection just closed": {func(f *fake) {
			connected(f)
			f.answer("Status.Members", nil, errDenied)
			time.AfterFunc(time.Millisecond, func() { f.answer("Status.HasNodeConn", object{}, nil) })
		}, node.OtherAgentNone},
		"the server fails": {func(f *fake) { connected(f); f.answer("ClientStats.Stats", nil, errors.New("oops")) }, node.OtherAgentUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fake) {
				c.arrange(f)
				began, alone := time.Now(), c.want == node.OtherAgentNone
				view := f.gather(Question{})
				_, err := f.connect().Heartbeat(t.Context())
				if view.OtherAgent != c.want || (view.OtherAgentDetail == "") != alone || time.Since(began) > answerTime {
					t.Errorf("got %q after %s: %s", view.OtherAgent, time.Since(began), view.OtherAgentDetail)
				}
				if claims := len(f.received("Node.UpdateStatus")); (claims > 0) != alone || errors.Is(err, ErrOtherAgent) == alone {
					t.Errorf("%d calls stood in for the agent, and the heartbeat gave %v", claims, err)
				}
			})
		})
	}
}

func TestASlowServerDoesNotRuleOutAnotherAgent(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.connectedAt = rpc3
		f.override["ClientStats.Stats"] = func(c rpctest.Call) (any, error) {
			f.mu.Lock()
			f.override[rpc3+" Status.Leader"] = f.never
			f.mu.Unlock()
			return f.never(c)
		}
		if view := f.gather(Question{}); view.OtherAgent != node.OtherAgentUnknown || !strings.Contains(view.OtherAgentDetail, "does not answer in time") {
			t.Errorf("got %q: %s", view.OtherAgent, view.OtherAgentDetail)
		}
	})
}

func TestHeartbeat(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		client := f.connect()
		beat := func(wantOffered, wantToken string, wantErr error) {
			t.Helper()
			before := len(f.received("Node.UpdateStatus"))
			got, err := client.Heartbeat(t.Context())
			time.Sleep(time.Millisecond)
			offered := ""
			for _, call := range f.received("Node.UpdateStatus")[before:] {
				if offered += call.AuthToken; !call.Session.IsClosed() || call.Status != "ready" {
					t.Errorf("the connection is still open, or the status is %q", call.Status)
				}
			}
			if !errors.Is(err, wantErr) || offered != wantOffered || got.Token != wantToken || (got.TTL > 0) != (err == nil) {
				t.Fatalf("offered %q, and got %+v, %v", offered, got, err)
			}
		}
		beat(nodeToken, "", nil)
		f.tokens = []string{nodeSecret}
		beat(nodeSecret, "fresh", nil)
		f.options.SpeakAs(Credentials{NodeID: nodeID, Secret: nodeSecret, Token: nodeToken})
		beat("fresh", "", nil)
		f.options.Locked = false
		beat("", "", ErrCannotSpeak)
		f.options.Locked, f.status = true, "disconnected"
		beat("", "", ErrNotReady)
		f.status, client = node.NodeReady, f.connect()
		beat("", "", ErrNotReady)
	})
}

func TestServerAddrsAreThoseThatAnswer(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.options.Agent.Servers, f.silent = []string{rpc1}, []string{rpc2}
		if addrs, err := f.connect().ServerAddrs(t.Context()); !slices.Equal(addrs, []string{rpc1, rpc3}) {
			t.Errorf("got %v, %v", addrs, err)
		}
	})
}

func TestVaultEndings(t *testing.T) {
	for message, want := range map[string]node.Ending{
		"Vault: failed to derive vault token: Code: 503. Errors: * Vault is sealed":                node.EndingVault,
		"Vault: server failed to derive vault token: connection refused":                           node.EndingVault,
		"Template failed: vault.read(secret/data/app): Code: 503. Errors: * Vault is sealed":       node.EndingVault,
		"Template failed: nomad.var.get(app): no servers":                                          "",
		"Sent interrupt. Waiting 5s before force killing, since Vault is sealed or something else": "",
	} {
		if got, _ := endingOf([]wireEvent{{Type: "Killing", DisplayMessage: message, FailsTask: true}, {Type: "Killed"}}); got != want {
			t.Errorf("%q is %q, want %q", message, got, want)
		}
	}
}

func BenchmarkGather(b *testing.B) {
	for _, allocs := range []int{100, 10_000} {
		b.Run(fmt.Sprint(allocs), func(b *testing.B) {
			f := newFake(b)
			ids := f.fill(allocs, 10)
			for b.Loop() {
				f.gather(Question{AllocIDs: ids})
			}
		})
	}
}
