package poststart

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

const (
	watchedNode = "0f0f0f0f-0000-4000-8000-000000000000"
	watchedID   = "aaaaaaaa-0000-4000-8000-000000000000"
	// watchLimit is poststart's default --timeout.
	watchLimit = 45 * time.Second
)

// agentStarted is when both the agent and the watch begin.
var agentStarted = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// view is one look for a test to change. It starts as a ready node whose agent
// has registered, and has restored one allocation of the service job "web".
type view struct {
	*snapshot
	local  *boltstate.Alloc
	server *node.ServerAlloc
	// story is the watch so far, and elapsed how long it has taken.
	story   *story
	elapsed time.Duration
}

func newView(elapsed time.Duration) *view {
	hourAgo, ok := agentStarted.Add(-time.Hour), node.Reading{Status: node.ReadOK}
	local := &boltstate.Alloc{
		ID: watchedID, Usable: true, NodeID: watchedNode, Namespace: "default", JobID: "web", JobType: "service", Group: "g", DesiredStatus: "run",
		Tasks: []boltstate.Task{{Name: "t", Driver: "raw_exec", State: boltstate.TaskRunning, StartedAt: hourAgo}},
	}
	server := &node.ServerAlloc{
		ID: watchedID, NodeID: watchedNode, Namespace: "default", JobID: "web", JobType: node.ServiceJob, Group: "g",
		DesiredStatus: node.DesiredRun, ClientStatus: node.Running, Created: hourAgo, Modified: hourAgo,
		Tasks: []node.ServerTask{{Name: "t", Driver: "raw_exec", State: boltstate.TaskRunning}},
	}
	now := agentStarted.Add(elapsed)
	return &view{local: local, server: server, elapsed: elapsed, snapshot: &snapshot{
		at: now, agent: node.Yes, agentStart: agentStarted, agentListens: true, hasToken: true, listsServers: true,
		Node: &node.Node{
			Now: now, Live: true, Identity: node.Identity{ID: watchedNode}, Layout: node.Layout{StateDB: "/data/client/state.db", AllocDir: "/data/alloc"},
			State: &boltstate.State{Schema: 3, Allocs: []*boltstate.Alloc{local}}, Reach: node.Reach{Address: "rpc://server:4647"},
			Consul: &node.ConsulView{},
			Cluster: &node.Cluster{
				Node:   &node.ServerNode{Status: node.NodeReady, Eligible: true, StatusUpdatedAt: agentStarted},
				Allocs: map[string]*node.ServerAlloc{watchedID: server},
			},
			Host: node.Host{
				Sources:   node.HostReadings{Processes: ok, Mounts: ok, Namespaces: ok, CNI: ok, Docker: ok, Firewall: ok, Directories: ok},
				Processes: []node.Process{{PID: 101, AllocID: watchedID, Task: "t", Role: node.RoleTask}},
			},
		},
	}}
}

// A twist is one change to a view.
type twist func(*view)

func twists(all ...twist) twist {
	return func(v *view) {
		for _, t := range all {
			t(v)
		}
	}
}

// between applies twists from one second of the watch until another.
func between(from, until time.Duration, all ...twist) twist {
	return func(v *view) {
		if v.elapsed >= from*time.Second && v.elapsed < until*time.Second {
			twists(all...)(v)
		}
	}
}

func leaderless(v *view) {
	v.Cluster, v.Reach = nil, node.Reach{Outage: "the server reports no leader", Problem: "no leader"}
}

func tasksGone(v *view) { v.Host.Processes = nil }

// endsAs ends the allocation half a second after the agent's start.
func endsAs(desired node.DesiredStatus, status node.ClientStatus) twist {
	return func(v *view) {
		tasksGone(v)
		at, failed := agentStarted.Add(time.Second/2), status == node.Failed
		v.server.DesiredStatus, v.server.ClientStatus, v.server.Modified = desired, status, at
		v.server.Tasks[0].State, v.server.Tasks[0].Failed, v.server.Tasks[0].FinishedAt = boltstate.TaskDead, failed, at
		v.local.Tasks[0].State, v.local.Tasks[0].Failed = boltstate.TaskDead, failed
	}
}

func failsWith(ending node.Ending, cause string) twist {
	return twists(endsAs(node.DesiredRun, node.Failed), func(v *view) { v.server.Tasks[0].Ending, v.server.Tasks[0].Cause = ending, cause })
}

// jobOfType also has the job looked up, as it is for an allocation in trouble.
func jobOfType(jobType node.JobType) twist {
	return func(v *view) {
		v.server.JobType, v.local.JobType = jobType, string(jobType)
		v.Cluster.Jobs = []*node.Job{{ID: "web", Namespace: "default", Type: jobType, Counts: map[string]int{"g": 1}}}
	}
}

// successor adds the group's count'th allocation since the start.
func (v *view) successor(count int, status node.ClientStatus) *node.ServerAlloc {
	next := *v.server
	next.ID, next.CreateIndex = fmt.Sprintf("bbbbbbb%d-0000-4000-8000-000000000000", count), uint64(count)
	next.DesiredStatus, next.ClientStatus, next.Created = node.DesiredRun, status, agentStarted.Add(2*time.Second)
	v.Cluster.Allocs[next.ID] = &next
	if status == node.Running {
		v.Host.Processes = append(v.Host.Processes, node.Process{PID: 200 + count, AllocID: next.ID, Task: "t", Role: node.RoleTask})
	}
	return &next
}

// story is a whole watch, played on a clock of the test's own.
type story struct {
	log   strings.Builder
	fates result.Fates
	took  time.Duration
	// looks counts those that asked the servers, and serviceLooks those that asked for registrations too.
	looks, serviceLooks int
	// evaluations are the times of those that the servers took. deleted has the IDs of registrations.
	evaluations []time.Duration
	deleted     []string
	// writeErr is what a write fails with until the next look.
	writeErr error
}

func (s *story) String() string { return s.log.String() }

// play does what Poststart.follow does, with each look made by the twist.
func play(change twist) *story {
	s := &story{}
	w := newWatch(agentStarted, func(p logs.Priority, line string) { fmt.Fprintf(&s.log, "<%d>%s\n", p, line) })
	var err error
	for next := (move{}); !next.done && err == nil; {
		if s.took = min(s.took+next.pause, watchLimit); s.took == watchLimit {
			break
		}
		v := newView(s.took)
		v.story, s.writeErr = s, nil
		change(v)
		s.show(v, next.services)
		next, err = w.decide(v.snapshot)
		for _, r := range next.evaluate {
			if w.evaluated(v.snapshot, r, s.writeErr); s.writeErr == nil {
				s.evaluations = append(s.evaluations, s.took)
			}
		}
		for _, f := range next.fix {
			if w.deregistered(f, s.writeErr); s.writeErr == nil {
				s.deleted = append(s.deleted, f.Subject)
			}
		}
	}
	if err == nil {
		s.fates, err = w.conclude(errors.New("the time is over"))
	}
	if err != nil {
		fmt.Fprintln(&s.log, "error:", err)
	}
	return s
}

// show leaves in the view only what was asked for.
func (s *story) show(v *view, services bool) {
	if v.Node == nil {
		return
	}
	if c := v.Cluster; c != nil {
		s.looks++
		c.Services = slices.DeleteFunc(c.Services, func(r node.Registration) bool { return !services || slices.Contains(s.deleted, r.ID) })
		if v.withServices = services; services {
			s.serviceLooks++
			c.ServiceAllocs = map[string]bool{watchedID: !c.WantsToken.Services}
		}
	}
	vaults := v.Vault
	v.Vault = nil
	v.Link()
	asked := slices.Concat(v.VaultClusters(), v.vaultsToAsk())
	v.Vault = slices.DeleteFunc(vaults, func(vault node.Health) bool { return !slices.Contains(asked, vault.Cluster) })
}

// plot is a row of a table of watches.
type plot struct {
	name   string
	change twist
	// says has phrases of the log. One that starts with "!" must be absent.
	says []string
	// from and to bound, in seconds, how long the watch takes.
	from, to    time.Duration
	evaluations int
	deleted     int
}

func playAll(t *testing.T, common twist, plots ...plot) {
	t.Helper()
	for _, p := range plots {
		t.Run(p.name, func(t *testing.T) {
			s := play(func(v *view) {
				if common(v); p.change != nil {
					p.change(v)
				}
			})
			for _, phrase := range p.says {
				if phrase, absent := strings.CutPrefix(phrase, "!"); strings.Contains(s.String(), phrase) == absent {
					t.Errorf("%q is in the log: %t", phrase, absent)
				}
			}
			if s.took < p.from*time.Second || s.took > p.to*time.Second {
				t.Errorf("it took %s, want %d to %d s", s.took, p.from, p.to)
			}
			if len(s.evaluations) != p.evaluations || len(s.deleted) != p.deleted {
				t.Errorf("evaluated at %v and deleted %v, want %d and %d", s.evaluations, s.deleted, p.evaluations, p.deleted)
			}
			if t.Failed() {
				t.Log(s)
			}
		})
	}
}

// errPassing returns what an evaluation fails with while the servers are in trouble.
func errPassing(t *testing.T) error {
	const address = "192.0.2.1:4646"
	network := memnet.Serve(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, `"192.0.2.1:4647"`)
	}))
	defer network.Close()
	client, reach := cluster.Connect(t.Context(), &cluster.Caller{Agent: &agentconf.Config{}, RequestTimeout: time.Minute, Options: &cluster.Options{Address: address, Dial: network.Dial}})
	if client == nil {
		t.Fatal(reach.Problem)
	}
	return client.EvaluateJob(t.Context(), "default", "web", false)
}
