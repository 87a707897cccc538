package ready

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

const (
	thisNode  = "0f0f0f0f-0000-4000-8000-000000000000"
	otherNode = "1e1e1e1e-0000-4000-8000-000000000000"
	webID     = "aaaaaaaa-0000-4000-8000-000000000000"
	nextID    = "bbbbbbbb-0000-4000-8000-000000000000"
	// limit is the wait's timeout, in seconds.
	limit = 300
	// forever is a second that no wait reaches.
	forever = 1e6
	day     = 24 * 3600
)

// second is a moment, counted from the beginning of the wait.
func second(n int) time.Time {
	return time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(n) * time.Second)
}

// view is one look for a test to change. It starts as a node with ACLs and no token, whose agent
// has started as the wait began, has registered, and has restored one allocation of the service job "web".
type view struct {
	*look
	record *node.ServerNode
	local  *boltstate.Alloc
	task   *boltstate.Task
	server *node.ServerAlloc
	// now is the second of the look.
	now int
}

func newView(at time.Time) *view {
	before, ok := second(-7*day), node.Reading{Status: node.ReadOK}
	v := &view{now: int(at.Sub(second(0)).Seconds())}
	v.local = &boltstate.Alloc{
		ID: webID, Usable: true, NodeID: thisNode, Namespace: "default", JobID: "web", JobType: "service", Group: "g", DesiredStatus: "run",
		Tasks: []boltstate.Task{{
			Name: "t", Driver: "raw_exec", State: boltstate.TaskRunning, StartedAt: before, HasTaskState: true,
			Handle: &boltstate.Handle{Executor: boltstate.Plugin{PID: 100}, TaskPID: 101},
		}},
	}
	v.task = &v.local.Tasks[0]
	v.server = &node.ServerAlloc{
		ID: webID, Name: "web.g[0]", NodeID: thisNode, Namespace: "default", JobID: "web", JobType: node.ServiceJob, Group: "g",
		DesiredStatus: node.DesiredRun, ClientStatus: node.Running, Created: before, Modified: before,
		Tasks: []node.ServerTask{{Name: "t", Driver: "raw_exec", State: boltstate.TaskRunning}},
	}
	v.record = &node.ServerNode{Status: node.NodeReady, Eligible: true, Fingerprint: &node.Fingerprint{Drivers: []string{"raw_exec"}}}
	v.look = &look{at: at, agent: agent.Status{AgentStatus: node.AgentStatus{State: node.StateRunning}}, Node: &node.Node{
		Now: at, Live: true, Identity: node.Identity{ID: thisNode, IDFile: node.IDSound, SecretFile: node.IDSound}, Layout: node.Layout{StateDB: "/data/client/state.db", AllocDir: "/data/alloc"},
		State: &boltstate.State{Schema: 3, Allocs: []*boltstate.Alloc{v.local}}, Reach: node.Reach{Address: "rpc://server:4647"},
		Consul: &node.ConsulView{},
		Cluster: &node.Cluster{
			Node: v.record, Allocs: map[string]*node.ServerAlloc{webID: v.server}, Gone: map[string]bool{}, WantsToken: node.WantsToken{List: true, Jobs: true},
		},
		Host: node.Host{
			Sources: node.HostReadings{Processes: ok, Mounts: ok, Namespaces: ok, CNI: ok, Docker: ok, Firewall: ok, Directories: ok},
			Processes: []node.Process{
				{PID: 100, AllocID: webID, Task: "t", Role: node.RoleExecutor, Strong: true, Plugin: node.Plugin{Child: 101}},
				{PID: 101, AllocID: webID, Task: "t", Role: node.RoleTask, Strong: true, Lineage: node.Lineage{Parent: 100, Session: 100}},
			},
		},
	}}
	startedAt(0)(v)
	return v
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

// between applies twists from one second of the wait until another.
func between(from, until int, all ...twist) twist {
	return func(v *view) {
		if v.now >= from && v.now < until {
			twists(all...)(v)
		}
	}
}

// startedAt has the agent start and register at that second.
func startedAt(at int) twist {
	return func(v *view) {
		v.agent.Process = node.Agent{PID: 1e6 + at, Started: second(at), StateDB: v.Layout.StateDB}
		v.Host.Agents, v.record.StatusUpdatedAt = []node.Agent{v.agent.Process}, second(at)
	}
}

var upForLong = startedAt(-2 * day)

func ofType(jobType node.JobType) twist {
	return func(v *view) { v.server.JobType, v.local.JobType = jobType, string(jobType) }
}

func endsAs(desired node.DesiredStatus, status node.ClientStatus, at int) twist {
	return func(v *view) {
		failed := status == node.Failed
		v.Host.Processes = nil
		v.server.DesiredStatus, v.server.ClientStatus, v.server.Modified = desired, status, second(at)
		v.server.Tasks[0].State, v.server.Tasks[0].Failed, v.server.Tasks[0].FinishedAt = boltstate.TaskDead, failed, second(at)
		v.task.State, v.task.Failed = boltstate.TaskDead, failed
	}
}

func failsAt(at int) twist { return between(at, forever, endsAs(node.DesiredRun, node.Failed, at)) }

// replacedOn gives the allocation a successor, which is placed at that second.
func replacedOn(nodeID string, status node.ClientStatus, at int) twist {
	return between(at, forever, func(v *view) {
		fresh := newView(v.at)
		next := fresh.server
		next.ID, next.NodeID, next.CreateIndex, next.Created, next.ClientStatus, next.JobType = nextID, nodeID, 9, second(at), status, v.server.JobType
		v.Cluster.Allocs[nextID], v.server.NextAllocation = next, nextID
		if nodeID != thisNode {
			return
		}
		fresh.local.ID, fresh.local.JobType, fresh.task.StartedAt = nextID, v.local.JobType, second(at)
		v.State.Allocs = append(v.State.Allocs, fresh.local)
		for _, p := range fresh.Host.Processes {
			p.AllocID = nextID
			v.Host.Processes = append(v.Host.Processes, p)
		}
	})
}

// show leaves in the view only what the servers would have been asked for.
func (v *view) show(asked move) {
	v.followed, v.withServices = asked.follow, asked.services
	if v.agent.State != node.StateRunning {
		v.Node = nil
		return
	}
	if c := v.Cluster; c != nil {
		for id := range c.Allocs {
			if v.State.Alloc(id) == nil && !slices.Contains(asked.follow, id) {
				delete(c.Allocs, id)
			}
		}
		if c.ServiceAllocs = map[string]bool{webID: asked.services && !c.WantsToken.Services && c.ServiceProblem == ""}; !asked.services {
			c.Services, v.Consul = nil, nil
		}
	}
	v.Link()
}

// story is a whole wait, played on a clock of the test's own.
type story struct {
	*result.Readiness
	// said has the progress, and then the items.
	said strings.Builder
	// looks counts those that asked the servers, and serviceLooks those that asked for registrations too.
	looks, serviceLooks int
}

// play does what Wait does, with each look made by the twist.
func play(change twist, allowIneligible bool) *story {
	s, w, at := &story{}, newWaiter(second(0), allowIneligible), second(0)
	for next := w.firstMove(); !next.done; {
		if at = at.Add(next.pause); !at.Before(second(limit)) {
			at = second(limit)
			break
		}
		v := newView(at)
		change(v)
		if v.show(next); v.Node != nil {
			if s.looks++; next.services {
				s.serviceLooks++
			}
		}
		next = w.decide(v.look)
		for _, i := range next.news {
			fmt.Fprintln(&s.said, "progress:", i.Message)
		}
	}
	s.Readiness = w.conclude(at, false)
	for _, i := range s.Items {
		fmt.Fprintf(&s.said, "%s: %s %s %s\n", i.Status, i.Message, i.Advice, strings.Join(i.Commands, "; "))
	}
	return s
}

// plot is a row of a table of waits.
type plot struct {
	name    string
	change  twist
	outcome result.WaitOutcome
	// at is the second at which the wait ends, or up to one pause before it. One that times out needs none.
	at int
	// says is a phrase of the progress or the verdict.
	says            string
	allowIneligible bool
}

const (
	passes    = result.WaitPassed
	fails     = result.WaitFailed
	timesOut  = result.WaitTimedOut
	isUnknown = result.WaitUnknown
)

func playAll(t *testing.T, common twist, plots ...plot) {
	t.Helper()
	for _, p := range plots {
		t.Run(p.name, func(t *testing.T) {
			s := play(twists(common, p.change), p.allowIneligible)
			from, to := float64(p.at), float64(p.at)+longestPause.Seconds()
			if p.outcome == timesOut {
				from, to = limit, limit
			} else if p.at == 0 {
				to = 0
			}
			if s.Outcome != p.outcome || s.Seconds < from || s.Seconds > to || !strings.Contains(s.said.String(), p.says) {
				t.Errorf("%s after %.0f s, want %s after %.0f to %.0f s, with %q in:\n%s", s.Outcome, s.Seconds, p.outcome, from, to, p.says, &s.said)
			}
		})
	}
}
