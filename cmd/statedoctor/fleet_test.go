package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
)

// fakeClient is a node of a fakeCluster, and what becomes of its scan.
type fakeClient struct {
	api.NodeListStub
	// status is that of its allocation, and is empty if it gets none.
	status string
	event  *api.TaskEvent
	// stdout has an entry for each read of the log. The last is repeated.
	stdout []string
	stderr string
}

// fakeCluster is the part of Nomad's API that fleet uses.
type fakeCluster struct {
	t       testing.TB
	clients []*fakeClient
	byID    map[string]*fakeClient
	// before sees each request first, and returns true if it has answered.
	before func(http.ResponseWriter, *http.Request) bool

	mu              sync.Mutex
	job             *api.Job
	stopped, purged bool
}

func newFakeCluster(b *bench) *fakeCluster {
	c := &fakeCluster{t: b.t, byID: map[string]*fakeClient{}}
	b.network.Set(serverHTTP, c.handler())
	return c
}

// add adds a healthy client whose task prints this report, under the client's own ID.
func (c *fakeCluster) add(name, scan string) *fakeClient {
	client := &fakeClient{status: api.AllocClientStatusRunning, NodeListStub: api.NodeListStub{
		ID: fmt.Sprintf("%08x-0000-4000-8000-000000000000", len(c.clients)+1), Name: name, Datacenter: "dc1", NodePool: "default",
		Status: api.NodeStatusReady, Drivers: map[string]*api.DriverInfo{"raw_exec": {Detected: true, Healthy: true}},
	}}
	client.stdout = []string{asNode(scan, client.ID)}
	c.clients, c.byID[client.ID] = append(c.clients, client), client
	return client
}

// asNode gives a report another node's ID, which is the first ID in it.
func asNode(scan, id string) string {
	before, rest, _ := strings.Cut(scan, `"id": "`)
	if old, after, _ := strings.Cut(rest, `"`); old != "" {
		return before + `"id": "` + id + `"` + after
	}
	return scan
}

func (c *fakeCluster) handler() http.Handler {
	mux := http.NewServeMux()
	serve := func(pattern string, reply func(*http.Request) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if c.before != nil && c.before(w, r) {
				return
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			w.Header().Set("X-Nomad-Index", "1")
			w.Header().Set("X-Nomad-LastContact", "0")
			if object := reply(r); strings.Contains(pattern, "logs") {
				fmt.Fprint(w, object)
			} else {
				_ = json.NewEncoder(w).Encode(object)
			}
		})
	}
	serve("GET /v1/nodes", func(*http.Request) any { return c.clients })
	serve("PUT /v1/jobs/parse", func(*http.Request) any {
		task := &api.Task{Env: map[string]string{}, Config: map[string]any{"args": []string{"-c", "script", "sh", "scan", "--live"}}}
		return api.Job{TaskGroups: []*api.TaskGroup{{Tasks: []*api.Task{task}}}}
	})
	serve("PUT /v1/jobs", func(r *http.Request) any {
		var request api.JobRegisterRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			c.t.Error(err)
		}
		c.job, c.stopped, c.purged = request.Job, false, false
		return api.JobRegisterResponse{EvalID: "eval"}
	})
	serve("GET /v1/evaluation/eval", func(*http.Request) any {
		return api.Evaluation{Status: api.EvalStatusComplete, FailedTGAllocs: map[string]*api.AllocationMetric{"scan": {DimensionExhausted: map[string]int{"memory": 1}}}}
	})
	serve("GET /v1/job/{job}/allocations", func(*http.Request) any { return c.allocations() })
	serve("GET /v1/client/fs/logs/{alloc}", func(r *http.Request) any {
		client := c.byID[r.PathValue("alloc")]
		if r.FormValue("type") == "stderr" {
			return client.stderr
		}
		log := client.stdout[0]
		if len(client.stdout) > 1 {
			client.stdout = client.stdout[1:]
		}
		return log
	})
	serve("DELETE /v1/job/{job}", func(r *http.Request) any {
		if c.job != nil && r.PathValue("job") == *c.job.ID {
			c.stopped, c.purged = true, r.FormValue("purge") == "true"
		}
		return api.JobDeregisterResponse{}
	})
	return mux
}

func (c *fakeCluster) allocations() (allocs []api.AllocationListStub) {
	for _, client := range c.clients {
		a := api.AllocationListStub{ID: client.ID, NodeID: client.ID, ClientStatus: client.status, DesiredStatus: api.AllocDesiredStatusRun}
		if client.event != nil {
			a.TaskStates = map[string]*api.TaskState{"scan": {Events: []*api.TaskEvent{client.event}}}
		}
		if c.stopped {
			a.ClientStatus = api.AllocClientStatusComplete
		}
		if client.status != "" {
			allocs = append(allocs, a)
		}
	}
	return allocs
}

func (c *fakeCluster) wantJobRemoved() {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.job == nil || !c.purged {
		c.t.Fatalf("want a job that was submitted and purged; submitted: %t", c.job != nil)
	}
}

// refuse answers requests of this method and path prefix with a status, so many times or, if negative, always.
func (c *fakeCluster) refuse(request string, status, times int) {
	var mu sync.Mutex
	c.before = func(w http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if times == 0 || !strings.HasPrefix(r.Method+" "+r.URL.Path, request) {
			return false
		}
		times--
		w.WriteHeader(status)
		return true
	}
}

func (b *bench) fleet(args ...string) outcome {
	return b.run(append([]string{"fleet", "--address", serverHTTP}, args...)...)
}

func TestFleetMergesEveryPoolAndDatacenter(t *testing.T) {
	b, s := newScans(t)
	c := newFakeCluster(b)
	c.add("well", s.cured)
	sick := c.add("sick\x1b[2J", s.sick)
	sick.NodePool, sick.Datacenter = "gpu", "dc2"
	// Its log is read before the scan has printed, and again while it prints.
	sick.stdout = []string{"", sick.stdout[0][:100], sick.stdout[0]}

	dir := b.path("reports")
	got := b.fleet("--output", dir, "--config", "/etc/other.d").isPlain().fitsTerminal().exits(report.ExitFindings,
		"2 nodes: 1 with errors or warnings, 1 clean, 0 not fully scanned", `error service.zombie sick\x1b[2J 00000002 1 1`, "Nodes done: 1 of 2")
	c.wantJobRemoved()
	args := fmt.Sprint(c.job.TaskGroups[0].Tasks[0].Config["args"])
	if *c.job.NodePool != "all" || !slices.Equal(c.job.Datacenters, []string{"dc1", "dc2"}) || args != "[-c script sh scan --live --config=/etc/other.d]" {
		t.Errorf("the job runs %s in pool %s of %v", args, *c.job.NodePool, c.job.Datacenters)
	}
	saved, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if again := b.run(append([]string{"report"}, saved...)...); again.stdout != got.stdout {
		t.Errorf("the saved reports give\n%s", again.stdout)
	}

	first := *c.job.ID
	b.fleet("--node-pool", "default").exits(report.ExitClean, "1 node:")
	if *c.job.NodePool != "default" || *c.job.ID == first {
		t.Errorf("the second job is %s, in pool %s", *c.job.ID, *c.job.NodePool)
	}
	b.fleet("--datacenters", "dc2", "--verbose").exits(report.ExitFindings, "1 node:", "ERROR service.zombie:")
	b.fleet("--node-pool", "gpu", "--datacenters", "dc1").exits(report.ExitCannotRun, `in the datacenter "dc1"`)
	b.fleet("--node-pool", "cpu").exits(report.ExitCannotRun, `no client is in the node pool "cpu"`)
	b.fleet("--config", "${meta.x}").exits(report.ExitCannotRun, "template")
}

func TestFleetSaysWhyANodeDidNotAnswer(t *testing.T) {
	b, s := newScans(t)
	c := newFakeCluster(b)
	c.add("well", s.cured)
	fails := func(event api.TaskEvent, stderr string) func(*fakeClient) {
		return func(n *fakeClient) { n.status, n.event, n.stdout, n.stderr = "failed", &event, []string{""}, stderr }
	}
	cases := map[string]func(*fakeClient){
		"went down before it answered":       func(n *fakeClient) { n.status = "lost" },
		"the node has not started the scan":  func(n *fakeClient) { n.status = "pending" },
		"the scan is still running":          func(n *fakeClient) { n.stdout = []string{""} },
		"its output is not the output of":    func(n *fakeClient) { n.stdout = []string{"hello"} },
		"the data directory of node":         func(n *fakeClient) { n.stdout = []string{s.cured} },
		"absent":                             func(n *fakeClient) { n.stdout = []string{s.failed} },
		"statedoctor is not installed":       fails(api.TaskEvent{Type: api.TaskTerminated, ExitCode: 127}, ""),
		"failed (Exit Code: 2): panic: oops": fails(api.TaskEvent{Type: api.TaskTerminated, ExitCode: 2, DisplayMessage: "Exit Code: 2"}, "panic: oops\n\ngoroutine 1"),
		"could not start: no /bin/sh":        fails(api.TaskEvent{Type: api.TaskDriverFailure, DisplayMessage: "no /bin/sh"}, ""),
	}
	for why, spoil := range cases {
		spoil(c.add(why, s.cured))
	}
	merged := decoded[report.Fleet](b.fleet("--timeout=3s", "--format=json").exits(report.ExitIncomplete))
	c.wantJobRemoved()
	if len(merged.Nodes) != len(cases)+1 {
		t.Fatalf("%d nodes are listed, want %d", len(merged.Nodes), len(cases)+1)
	}
	for _, n := range merged.Nodes {
		if n.Name == "well" && n.Verdict != report.VerdictClean || n.Name != "well" && (n.Verdict != report.VerdictNotChecked || !strings.Contains(n.Problem, n.Name)) {
			t.Errorf("the node %q is %s: %s", n.Name, n.Verdict, n.Problem)
		}
	}
}

func TestFleetAsksOnlyTheNamedNodes(t *testing.T) {
	b, s := newScans(t)
	c := newFakeCluster(b)
	c.add("web", s.cured)
	c.add(`${meta.x}|.*,"`, s.sick)
	c.add("twin", s.cured)
	c.add("twin", s.cured)
	c.add("reimaged", s.cured).Status = api.NodeStatusDown
	c.add("reimaged", s.cured)
	c.add("0000000", s.cured).Datacenter = "dc2"
	for _, row := range []struct {
		args []string
		want []int
	}{
		{[]string{"--node=web"}, []int{0}},
		{[]string{"--node", c.clients[2].ID}, []int{2}},
		{[]string{"--node= web, 00000004,", "--node=00000001", "--node=reimaged"}, []int{0, 3, 5}},
		{[]string{`--node=${meta.x}|.*,"`}, []int{1}},
		{[]string{"--node=0000000"}, []int{6}},
		{[]string{"--node=web", "--forecast", "--reboot"}, []int{0}},
	} {
		var want, listed []string
		for _, i := range row.want {
			want = append(want, c.clients[i].ID)
		}
		for _, n := range decoded[report.Fleet](b.fleet(append(row.args, "--format=json")...)).Nodes {
			listed = append(listed, n.ID)
		}
		constraint := api.Constraint{LTarget: "${node.unique.id}", Operand: "regexp", RTarget: "^(" + strings.Join(want, "|") + ")$"}
		if slices.Sort(listed); !slices.Equal(listed, want) || len(c.job.Constraints) != 1 || *c.job.Constraints[0] != constraint {
			t.Errorf("%q lists %v, with the constraints %v", row.args, listed, c.job.Constraints)
		}
	}
	b.fleet("--node=00000002").exits(report.ExitFindings, "1 node:", "ERROR service.zombie:")

	c.job = nil
	for value, says := range map[string]string{
		"twin": "could be any of " + c.clients[2].ID + " (twin), " + c.clients[3].ID, "000": "and 2 more; give more of the ID",
		"web,nope": `"nope" is not the name or the ID`, "": "is empty", " , ": "is empty",
	} {
		b.fleet("--node", value).exits(report.ExitCannotRun, says)
	}
	if b.fleet("--node=web", "--datacenters=dc2").exits(report.ExitCannotRun, "--datacenters leave"); c.job != nil {
		t.Error("a job was submitted")
	}
}

func TestFleetListsTheNodesThatItCannotAsk(t *testing.T) {
	b, s := newScans(t)
	c := newFakeCluster(b)
	obstacles := map[string]func(*fakeClient){
		"down":         func(n *fakeClient) { n.Status = api.NodeStatusDown },
		"disconnected": func(n *fakeClient) { n.Status = api.NodeStatusDisconnected },
		"initializing": func(n *fakeClient) { n.Status = api.NodeStatusInit },
		"draining":     func(n *fakeClient) { n.Drain, n.SchedulingEligibility = true, api.NodeSchedulingIneligible },
		"ineligible":   func(n *fakeClient) { n.SchedulingEligibility = api.NodeSchedulingIneligible },
		"no-raw-exec":  func(n *fakeClient) { n.Drivers = nil },
	}
	add := func(name string) *fakeClient {
		n := c.add(name, s.cured)
		n.status = ""
		return n
	}
	wantReasons := func() {
		t.Helper()
		nodes := decoded[report.Fleet](b.fleet("--timeout=1h", "--format=json").exits(report.ExitIncomplete)).Nodes
		for _, n := range nodes {
			if n.NotAsked == nil || n.NotAsked.Reason != n.Name || !strings.HasSuffix(n.NotAsked.Command, " "+n.ID) || n.Hooks.Mode != node.HooksUnknown {
				t.Errorf("the node %s has %+v: %s", n.Name, n.NotAsked, n.Problem)
			}
		}
		if len(nodes) != len(c.clients) {
			t.Errorf("%d of %d nodes are listed", len(nodes), len(c.clients))
		}
	}
	for reason, spoil := range obstacles {
		spoil(add(reason))
	}
	wantReasons()
	got := b.fleet("--output", b.path("reports")).fitsTerminal().exits(report.ExitIncomplete,
		"NOT ASKED 1 node: the node is ineligible, so it takes no jobs ineligible 0000000", "nomad node eligibility -enable 0000000", "sudo statedoctor scan --live")
	saved, _ := filepath.Glob(b.path("reports", "*.json"))
	if again := b.run(append([]string{"report"}, saved...)...); again.stdout != got.stdout {
		t.Errorf("the saved reports give\n%s", again.stdout)
	}
	b.fleet("--forecast", "--reboot", "--node=draining").exits(report.ExitIncomplete, "nomad node drain -monitor", "sudo statedoctor forecast --reboot=true")
	if c.job != nil {
		t.Fatal("a job was submitted, though no node could run it")
	}

	add("no-room")
	late := add("draining")
	c.before = func(_ http.ResponseWriter, r *http.Request) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		late.Drain = late.Drain || r.URL.Path == "/v1/jobs"
		return false
	}
	wantReasons()
	c.wantJobRemoved()
}

func TestFleetRemovesItsJobWhenInterrupted(t *testing.T) {
	for _, during := range []string{"PUT /v1/jobs", "GET /v1/evaluation/eval", "GET /v1/client/fs/logs/00000001-0000-4000-8000-000000000000"} {
		b := newBench(t, "demo")
		c := newFakeCluster(b)
		c.add("slow", "")
		ctx, interrupt := context.WithCancel(t.Context())
		c.before = func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method+" "+r.URL.Path == during {
				interrupt()
			}
			return false
		}
		b.runContext(ctx, "fleet", "--address", serverHTTP).exits(report.ExitCannotRun, "NOT CHECKED slow 00000001: fleet was interrupted")
		c.wantJobRemoved()
	}
}

func TestFleetWithTroubledServers(t *testing.T) {
	b, s := newScans(t)
	c := newFakeCluster(b)
	b.fleet().exits(report.ExitCannotRun, "has no clients")
	c.add("well", s.cured)

	for _, request := range []string{"GET /v1/nodes", "PUT /v1/jobs"} {
		c.refuse(request, http.StatusForbidden, -1)
		if b.fleet().exits(report.ExitCannotRun, "policy-fleet.hcl"); c.job != nil {
			t.Fatal("a job was submitted")
		}
	}
	for _, request := range []string{"GET /v1/job/", "GET /v1/client/fs/logs/"} {
		c.refuse(request, http.StatusForbidden, -1)
		b.fleet().exits(report.ExitCannotRun, "policy-fleet.hcl")
		c.wantJobRemoved()
	}
	// A follower learns of a new token a moment after the leader.
	c.refuse("PUT /v1/jobs/parse", http.StatusForbidden, 1)
	b.fleet().exits(report.ExitClean, "1 clean")
	// A change of leader fails a few requests.
	for _, request := range []string{"GET /v1/job/", "GET /v1/client/fs/logs/", "DELETE"} {
		c.refuse(request, http.StatusInternalServerError, 2)
		b.fleet().exits(report.ExitClean, "1 clean")
		c.wantJobRemoved()
	}
	c.refuse("DELETE", http.StatusForbidden, -1)
	got := b.fleet()
	got.exits(report.ExitCannotRun, "1 clean", "remove it with: nomad job stop -purge -namespace=default "+*c.job.ID)
}

func TestFleetForecastSaysWhichNodesNeedADrain(t *testing.T) {
	b, s := newScans(t)
	captured := b.run("forecast", "--reboot", "--downtime=5m", "--format=json")
	with := func(hooksOn bool, fate, withoutHooks forecast.Fate) string {
		d := decoded[report.NodeReport](captured)
		d.Plan = &forecast.Plan{Warnings: []forecast.Warning{}}
		d.Basis.HooksOn, d.Forecast = hooksOn, []forecast.Alloc{{Job: "web\x1b[2J", Fate: fate, FateWithoutHooks: withoutHooks}}
		var out strings.Builder
		must(t, report.JSON(&out, d))
		return out.String()
	}
	c := newFakeCluster(b)
	c.add("no-drain", with(true, forecast.Restarts, forecast.Fails))
	c.add("no-drain", with(false, forecast.Restarts, forecast.Restarts))
	flags := []string{"--forecast", "--reboot", "--downtime=5m", "--to=1.11.3"}
	b.fleet(flags...).exits(report.ExitClean, "2 nodes, before a reboot", "NO DRAIN", "Assumed:")
	if args := fmt.Sprint(c.job.TaskGroups[0].Tasks[0].Config["args"]); args != "[-c script sh forecast --reboot=true --downtime=5m0s --to=1.11.3]" {
		t.Errorf("the job runs %s", args)
	}

	c.add("needs-hooks", with(false, forecast.Restarts, forecast.Fails))
	c.add("drain-first", with(true, forecast.Lost, forecast.Lost))
	c.add("drain-first", with(true, forecast.Unknown, forecast.Unknown))
	c.add("not-checked", s.failed)
	c.add("not-checked", s.cured)
	got := b.fleet(append(flags, "--output", b.path("reports"))...).isPlain().fitsTerminal().exits(report.ExitFindings,
		"2 to drain first, 1 to turn the hooks on for, 2 with no need of a drain, 2 not fully checked",
		`needs-hooks 00000003: 1 fails (web\x1b[2J)`, `drain-first 00000004: 1 lost (web\x1b[2J)`)
	saved, _ := filepath.Glob(b.path("reports", "*.json"))
	if again := b.run(append([]string{"report", "--forecast"}, saved...)...); again.stdout != got.stdout {
		t.Errorf("the saved reports give\n%s", again.stdout)
	}
	for _, n := range decoded[report.Fleet](b.fleet(append(flags, "--format=json")...)).Nodes {
		if string(n.Verdict) != n.Name {
			t.Errorf("the node %s is %s", n.Name, n.Verdict)
		}
	}

	b.write(b.path("older.json"), strings.Replace(with(true, forecast.Restarts, forecast.Restarts), `"downtime_seconds": 300`, `"downtime_seconds": 0`, 1))
	b.run("report", "--forecast", b.path("older.json")).exits(report.ExitIncomplete, "0 with no need of a drain", "a reboot takes no time")

	b.fleet("--reboot").exits(report.ExitCannotRun, "--reboot needs --forecast")
	b.fleet("--forecast", "--to=1.9").exits(report.ExitCannotRun, "whole release")
}
