package cluster

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// count returns the requests that work makes, by method.
func (f *fake) count(work func()) map[string]int {
	before, counts := len(f.received("")), map[string]int{}
	work()
	for _, call := range f.received("")[before:] {
		counts[call.Method]++
	}
	return counts
}

func (f *fake) ask(client *Client, q Question) *node.Cluster {
	f.t.Helper()
	q.NodeID, q.WantCopy = nodeID, func(*node.ServerAlloc) bool { return false }
	view, err := client.Gather(f.t.Context(), q)
	if err != nil || view.AllocProblem+view.ServiceProblem != "" {
		f.t.Fatalf("got %+v, %v", view, err)
	}
	return view
}

func (f *fake) wantRequests(want map[string]int, work func()) {
	f.t.Helper()
	if got := f.count(work); !maps.Equal(got, want) {
		f.t.Errorf("got %v, want %v", got, want)
	}
}

func (f *fake) runs(release string) {
	f.answer("Node.GetNode", object{"Node": object{"ID": nodeID, "Status": "ready", "Attributes": object{
		"nomad.version": release, "plugins.host_volume.mkdir.version": "0.0.1",
	}}}, nil)
}

func TestRequestsBeforeAStartDoNotGrowWithTheJobs(t *testing.T) {
	for _, token := range []string{"", aclToken} {
		for _, jobs := range []int{2, 50} {
			inBubble(t, func(t *testing.T, f *fake) {
				f.options.Token = token
				f.runs("1.11.3")
				q := Question{AllocIDs: f.fill(2*jobs, jobs), AgentStopped: true, ServicesOf: OfFinished, MaxAge: time.Second}
				look := map[string]int{"Node.GetNode": 1, "Status.HasNodeConn": 3, "Node.GetClientAllocs": 1, "Alloc.GetAllocs": 1, "HostVolume.List": 1}
				first := map[string]int{"Status.Leader": 3, "Status.Members": 1}
				maps.Copy(first, look)
				var client *Client
				f.wantRequests(first, func() { client = f.connect(); f.ask(client, q) })

				f.wantRequests(map[string]int{"Alloc.GetAllocs": 1}, func() {
					if view := f.ask(client, q); len(view.Allocs) != 2*jobs || view.OtherAgent != node.OtherAgentNone {
						t.Errorf("the look after a fix saw %+v", view)
					}
				})
				time.Sleep(q.MaxAge)
				f.wantRequests(look, func() { f.ask(client, q) })
			})
		}
	}
}

func TestNoDeathIsProvedWithAnEarlierAnswer(t *testing.T) {
	for name, end := range map[string]func(*fake){
		"failed":    func(f *fake) { f.allocs[allocID(0)]["ClientStatus"] = "failed" },
		"forgotten": func(f *fake) { delete(f.allocs, allocID(0)) },
	} {
		inBubble(t, func(t *testing.T, f *fake) {
			client, q := f.connect(), Question{AllocIDs: f.fill(2, 2), AgentStopped: true, MaxAge: time.Hour}
			f.ask(client, q)
			end(f)
			for _, want := range []int{1, 0} {
				if got := f.count(func() { f.ask(client, q) }); got["Node.GetNode"] != want || got["Node.GetClientAllocs"] != want {
					t.Errorf("%s: got %v, want %d of the node's record and list", name, got, want)
				}
			}
		})
	}
}

func TestAnotherAgentIsAlwaysAskedForBeforeSpeakingAsTheNode(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		client, q := f.connect(), Question{AgentStopped: true, MaxAge: time.Hour}
		f.ask(client, q)
		f.connectedAt = rpc3
		if _, err := client.Heartbeat(t.Context()); !errors.Is(err, ErrOtherAgent) {
			t.Errorf("the heartbeat gave %v", err)
		}
		for range 2 {
			if view := f.ask(client, q); view.OtherAgent != node.OtherAgentAnswers || len(f.received("Node.GetClientAllocs")) != 1 {
				t.Errorf("got %q", view.OtherAgent)
			}
		}
	})
}

func TestRequestsOfAWatch(t *testing.T) {
	for token, list := range map[string]string{"": "Alloc.GetAllocs", aclToken: "Node.GetAllocs"} {
		inBubble(t, func(t *testing.T, f *fake) {
			f.options.Token, f.options.Locked, f.options.AnyServer = token, false, true
			f.runs("1.11.3")
			q := Question{AllocIDs: f.fill(100, 50), Brief: true, SkipServices: true}
			var client *Client
			f.wantRequests(map[string]int{"Status.Leader": 1}, func() { client = f.connect() })
			f.ask(client, q)
			f.wantRequests(map[string]int{"Node.GetNode": 1, list: 1}, func() { f.ask(client, q) })
			q.MaxAge = time.Minute
			f.wantRequests(map[string]int{list: 1}, func() { f.ask(client, q) })

			f.allocs[allocID(7)]["DesiredStatus"] = "stop"
			f.answer("Node.GetNode", object{"Node": object{"ID": nodeID, "Status": "ready", "DrainStrategy": object{}}}, nil)
			if !f.ask(client, q).Node.Draining {
				t.Error("an allocation was stopped, and the drain went unseen")
			}
		})
	}
}

func TestAnyServerGoesOnToTheOthers(t *testing.T) {
	for name, arrange := range map[string]func(*fake){
		"stopped": func(f *fake) { f.stop(rpc1) },
		"silent":  func(f *fake) { f.silent = []string{rpc1} },
	} {
		inBubble(t, func(t *testing.T, f *fake) {
			f.options.AnyServer = true
			arrange(f)
			began := time.Now()
			if client, reach := Connect(t.Context(), f.options); client == nil || reach.Confirmed || time.Since(began) > headStart {
				t.Errorf("with the first server %s: %+v after %s", name, reach, time.Since(began))
			}
		})
	}
	inBubble(t, func(t *testing.T, f *fake) {
		f.options.AnyServer = true
		f.stop(rpc1, rpc2, rpc3)
		if _, reach := Connect(t.Context(), f.options); !strings.Contains(reach.Outage, rpc3) {
			t.Errorf("with all stopped: %+v", reach)
		}
	})
}

func TestWhoseServicesAreAskedFor(t *testing.T) {
	running, pending, failed, gone := allocID(0), allocID(1), allocID(2), allocID(9)
	stored := map[string]StoredServices{gone: {"default", []string{"web9"}}}
	for name, c := range map[string]struct {
		release string
		q       Question
		want    []string
	}{
		"all":                       {"1.11.3", Question{}, []string{running, pending, failed}},
		"finished":                  {"1.7.7", Question{ServicesOf: OfFinished}, []string{failed}},
		"gone, with a record":       {"1.7.7", Question{ServicesOf: OfFinished, AllocIDs: []string{gone}, Stored: stored}, []string{failed, gone}},
		"gone, with no record":      {"1.7.7", Question{ServicesOf: OfFinished, AllocIDs: []string{gone}}, []string{running, pending, failed}},
		"started":                   {"1.11.3", Question{ServicesOf: OfStarted}, []string{running, failed}},
		"started, at older servers": {"1.7.7", Question{ServicesOf: OfStarted}, []string{running, pending, failed}},
		"seen to be registered":     {"1.11.3", Question{Except: map[string]bool{running: true, failed: true}}, []string{pending, failed}},
	} {
		inBubble(t, func(t *testing.T, f *fake) {
			f.runs(c.release)
			f.fill(3, 3)
			f.allocs[pending]["ClientStatus"], f.allocs[failed]["ClientStatus"] = "pending", "failed"
			view := f.gather(c.q)
			if got := slices.Sorted(maps.Keys(view.ServiceAllocs)); !slices.Equal(got, c.want) || len(f.received("ServiceRegistration.GetService")) != len(c.want) {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
		})
	}
}
