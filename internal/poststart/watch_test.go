package poststart

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

const (
	allWell    = "1 allocation running; 0 did not survive"
	noWarnings = "!<4>"
	noErrors   = "!<3>"
)

// unheard is a node that is still ready from before the restart.
func unheard(v *view) { v.Cluster.Node.StatusUpdatedAt = agentStarted.Add(-time.Hour) }

func TestWatchWaitsOnlyWhereThatCanHelp(t *testing.T) {
	noAgent := func(v *view) { v.agent, v.agentStart, v.agentListens = node.No, time.Time{}, false }
	nodeUnread := func(v *view) { v.Cluster, v.ClusterProblem = nil, "the server answered 500" }
	refused := func(v *view) { v.Cluster, v.ClusterProblem, v.Reach.Refused = nil, "the server answered 403", true }
	secretRefused := twists(refused, func(v *view) { v.Reach.SecretRefused = true })
	unreachable := func(v *view) { v.Cluster, v.Reach, v.agentListens = nil, node.Reach{Problem: "no route"}, false }
	listFails := func(v *view) { v.Cluster.Allocs, v.Cluster.AllocProblem = nil, "the server answered 500" }
	listIsSlow := twists(listFails, func(v *view) { v.timedOut, v.local.CreateIndex = true, 9 })
	unreadable := func(v *view) { v.Node, v.unreadable = nil, errors.New("state.db: input/output error") }
	notReady := func(v *view) { v.Cluster.Node.Status = "initializing" }
	playAll(t, twists(),
		plot{name: "healthy", says: []string{allWell, noWarnings}, from: 1, to: 1},
		plot{name: "the agent appears late", change: between(0, 3, noAgent), says: []string{allWell}, from: 4, to: 6},
		plot{name: "no agent", change: noAgent, says: []string{"error: the agent is not running"}, from: 4, to: 6},
		plot{name: "the agent dies in an outage", change: twists(leaderless, between(9, 99, noAgent)), says: []string{"is not running"}, from: 9, to: 9},
		plot{name: "a leader comes", change: between(0, 30, leaderless), says: []string{allWell, noWarnings}, from: 31, to: 31},
		plot{name: "no leader comes", change: leaderless, says: []string{"gave up waiting for a leader (the server reports no leader)"}, from: 45, to: 45},
		plot{name: "the leader goes", change: between(1, 99, leaderless), says: []string{"ended while waiting for a leader", allWell}, from: 45, to: 45},
		plot{name: "the node's record fails for long", change: between(0, 30, nodeUnread), says: []string{allWell, noWarnings}, from: 31, to: 31},
		plot{name: "one refusal", change: between(0, 1, refused), says: []string{allWell, noWarnings}, from: 2, to: 2},
		plot{name: "refused for good", change: refused, says: []string{"cannot watch the node", "403"}, from: 2, to: 2},
		plot{name: "one refusal after other failures", change: twists(between(0, 8, unreachable), between(8, 9, refused)), says: []string{allWell}, to: 10},
		plot{name: "a new node's secret", change: between(0, 8, secretRefused), says: []string{allWell, noWarnings}, from: 9, to: 9},
		plot{name: "a wrong secret", change: secretRefused, says: []string{"cannot watch the node"}, from: 20, to: 20},
		plot{name: "unreachable for good", change: unreachable, says: []string{"cannot watch the node", "no route"}, from: 10, to: 14},
		plot{name: "the list fails for a while", change: between(0, 5, listFails), says: []string{allWell, noWarnings}, from: 6, to: 9},
		plot{name: "the list fails for good", change: listFails, says: []string{"not everything could be checked", "500"}, from: 10, to: 15},
		plot{name: "the list is slow for long", change: between(0, 30, listIsSlow), says: []string{allWell, noWarnings}, from: 31, to: 35},
		plot{name: "a restored cluster", change: func(v *view) { v.local.CreateIndex = 9 }, says: []string{"cannot watch", "behind this node"}, to: 2},
		plot{name: "one bad read", change: between(0, 1, unreadable), says: []string{allWell}, from: 2, to: 2},
		plot{name: "unreadable for good", change: unreadable, says: []string{"error: state.db: input/output"}, from: 2, to: 2},
		plot{name: "never ready", change: notReady, says: []string{"gave up waiting for the node to be ready"}, from: 45, to: 45},
		plot{name: "registers late", change: between(0, 6, unheard), says: []string{allWell, noWarnings}, from: 7, to: 10},
		plot{name: "never registers", change: unheard, says: []string{"do not seem to have heard from the agent"}, from: 20, to: 25},
	)
}

func TestWatchAsksLessWhileNothingChanges(t *testing.T) {
	if s := play(func(v *view) { v.Cluster.Node.Status = "down" }); s.looks > 15 {
		t.Errorf("%d looks in %s", s.looks, s.took)
	}
	// The picture changes at every look here, and each takes a second.
	busy := play(func(v *view) {
		v.took, v.Cluster.Node.Status = time.Second, "down"
		v.successor(v.story.looks%2, node.Pending)
	})
	if busy.looks > 12 {
		t.Errorf("%d costly looks in %s", busy.looks, busy.took)
	}
	if s := play(twists(hasServices, registeredAs("web", "admin"))); s.looks != 2 || s.serviceLooks != 1 {
		t.Errorf("a healthy node took %d looks, %d of them with services", s.looks, s.serviceLooks)
	}
}

func usesVault(v *view) { v.local.Tasks[0].VaultCluster = "secrets" }

func vaultIs(state node.HealthState) twist {
	return func(v *view) {
		v.Vault = []node.Health{{Cluster: "secrets", State: state, Problem: "Vault at vault:8200 is " + string(state)}}
	}
}

func dockerDown(v *view) {
	v.server.Tasks[0].Driver, v.Host.Sources.Docker = "docker", node.Reading{Status: node.ReadFailed}
}

func disconnectedBefore(v *view) { v.server.DisconnectedAt = agentStarted.Add(-time.Minute) }

func TestFates(t *testing.T) {
	pending := func(event string) twist {
		return twists(tasksGone, func(v *view) {
			v.local.Tasks[0].State, v.local.Tasks[0].Events = boltstate.TaskPending, []boltstate.Event{{Type: event}}
		})
	}
	stopped, reconnected := endsAs("stop", node.Complete), twists(jobOfType(node.ServiceJob), disconnectedBefore)
	draining := func(v *view) { v.Cluster.Node.Draining = true }
	for name, want := range map[string]struct {
		change twist
		fate   fate
		why    string
	}{
		"running":              {twists(), stillRunning, ""},
		"Docker cannot say":    {twists(tasksGone, dockerDown), stillRunning, ""},
		"nothing alive":        {tasksGone, notSurvived, "nothing of it is alive"},
		"pulling an image":     {pending("Driver"), stillStarting, "pulling an image"},
		"a template":           {pending("Template"), stillStarting, "its template"},
		"a restart delay":      {pending("Restarting"), stillStarting, "restart delay"},
		"waiting for Vault":    {twists(pending("Template"), usesVault, vaultIs(node.HealthSealed)), stillStarting, "Vault at vault:8200 is sealed"},
		"Vault is not to know": {twists(pending("Received"), usesVault, vaultIs(node.HealthUnknown)), stillStarting, "task t has yet to start"},
		"waiting for Docker":   {twists(pending("Received"), dockerDown), stillStarting, "Docker does not answer"},
		"not reported yet":     {func(v *view) { v.server.ClientStatus = node.Pending }, stillStarting, "yet to report"},
		"still disconnected":   {func(v *view) { v.server.ClientStatus = node.StatusUnknown }, stillStarting, "not yet reconnected"},
		"job stopped":          {stopped, stoppedOnPurpose, "the servers stopped it"},
		"being stopped":        {func(v *view) { v.server.DesiredStatus = "stop" }, stoppedOnPurpose, "the servers stopped it"},
		"drained":              {twists(stopped, draining), stoppedOnPurpose, "drained"},
		"replaced":             {twists(stopped, func(v *view) { v.successor(1, node.Running).JobVersion++ }), stoppedOnPurpose, "updated"},
		"batch work done":      {twists(jobOfType("batch"), endsAs("run", node.Complete)), stoppedOnPurpose, "finished its work"},
		"failed":               {endsAs("run", node.Failed), notSurvived, "it failed; see nomad alloc status"},
		"failed in a drain":    {twists(endsAs("stop", node.Failed), draining), notSurvived, "it failed"},
		"failed for Vault":     {failsWith(node.EndingVault, "Vault was sealed"), notSurvived, "task t: Vault was sealed (start.vault)"},
		"lost":                 {twists(stopped, func(v *view) { v.server.WasLost = true }), notSurvived, "marked it lost"},
		"stopped at reconnect": {twists(stopped, reconnected), notSurvived, "as the node reconnected"},
		"stopped while away":   {twists(stopped, reconnected, func(v *view) { v.Cluster.Jobs[0].Stopped = true }), stoppedOnPurpose, "job was stopped"},
		"updated while away":   {twists(stopped, reconnected, func(v *view) { v.Cluster.Jobs[0].Version++ }), stoppedOnPurpose, "updated"},
		"failed long before": {
			twists(endsAs("run", node.Failed), func(v *view) { v.server.Tasks[0].FinishedAt = agentStarted.Add(-time.Minute) }), unaffected, "",
		},
		"placed since": {twists(endsAs("run", node.Failed), func(v *view) { v.server.Created = agentStarted.Add(time.Minute) }), unaffected, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := play(want.change)
			for fate, list := range map[fate][]result.AllocFate{notSurvived: s.fates.NotSurvived, stillStarting: s.fates.Starting, stoppedOnPurpose: s.fates.Stopped} {
				if listed := len(list) > 0; listed != (fate == want.fate) || listed && !strings.Contains(list[0].Reason, want.why) {
					t.Errorf("list %d is %v, want fate %d for %q", fate, list, want.fate, want.why)
				}
			}
			if want.why == "" && strings.Contains(s.String(), "1 allocation running") != (want.fate == stillRunning) {
				t.Errorf("wrong count:\n%s", s)
			}
		})
	}
}

// placesAs has the scheduler answer each evaluation with an allocation of the next status.
func placesAs(statuses ...node.ClientStatus) twist {
	return func(v *view) {
		for i := range min(len(v.story.evaluations), len(statuses)) {
			if v.Cluster != nil {
				v.successor(i+1, statuses[i])
			}
		}
	}
}

func writesFail(err error) twist { return func(v *view) { v.story.writeErr = err } }

func TestRevivalOfASystemJob(t *testing.T) {
	const again = "job web is running again"
	runs := placesAs(node.Running)
	sealed := twists(usesVault, vaultIs(node.HealthSealed))
	noToken := func(v *view) { v.hasToken, v.Cluster.WantsToken.List = false, true }
	denied := writesFail(errors.New("answered 403"))
	endedLongAgo := func(v *view) { v.server.Tasks[0].FinishedAt = agentStarted.Add(-time.Minute) }
	playAll(t, twists(jobOfType(node.SystemJob), failsWith(node.EndingSetup, "setup failure")),
		plot{name: "at the first try", change: runs, says: []string{"(try 1 of 4)", again, "1 did not survive"}, to: 2, evaluations: 1},
		plot{name: "at the third", change: placesAs(node.Failed, node.Failed, node.Running), says: []string{again}, to: 4, evaluations: 3},
		plot{name: "nothing is placed", says: []string{"still not running after 4 evaluations: task t: setup failure"}, from: 20, to: 30, evaluations: 4},
		plot{name: "slow to start", change: placesAs(node.Pending), says: []string{"new allocation is still starting", noErrors}, from: 45, to: 45, evaluations: 1},
		plot{name: "purged meanwhile", change: between(1, 99, func(v *view) { v.Cluster.Jobs = nil }), says: []string{noErrors}, to: 2, evaluations: 1},
		plot{name: "draining", change: func(v *view) { v.Cluster.Node.Draining = true }, to: 1},
		plot{name: "it ends by itself", change: twists(failsWith(node.EndingExit, "exit code 0"), endedLongAgo), says: []string{"ends by itself"}, to: 1},
		plot{name: "the gate refuses", change: writesFail(doctor.Refusal("it is mid-update")), says: []string{"is not evaluated: it is mid-update"}, to: 2},

		plot{
			name: "Vault is unsealed in time", change: twists(between(0, 30, sealed), runs), from: 30, to: 38, evaluations: 1,
			says: []string{"once it can start: Vault at vault:8200 is sealed", again, noErrors},
		},
		plot{
			name: "Vault stays sealed", change: sealed, from: 45, to: 45,
			says: []string{"when the time ran out: Vault at vault:8200 is sealed", "`nomad job eval -namespace=default -- web`"},
		},
		plot{name: "Vault is down", change: twists(usesVault, vaultIs(node.HealthDown)), says: []string{"is down"}, from: 45, to: 45},
		plot{name: "Vault cannot be asked", change: twists(usesVault, vaultIs(node.HealthUnknown), runs), says: []string{again}, to: 2, evaluations: 1},
		plot{name: "it does not use Vault", change: twists(vaultIs(node.HealthSealed), runs), says: []string{again}, to: 2, evaluations: 1},
		plot{name: "Docker comes late", change: twists(between(0, 30, dockerDown), runs), says: []string{"Docker does not", again}, from: 30, to: 38, evaluations: 1},
		plot{name: "no leader between tries", change: twists(between(1, 35, leaderless), placesAs(node.Failed, node.Running)), says: []string{again}, to: 38, evaluations: 2},

		plot{name: "the servers fail for long", change: twists(between(0, 25, writesFail(errPassing(t))), runs), says: []string{"(try 1 of", again}, to: 32, evaluations: 1},
		plot{name: "one is cut off", change: twists(between(0, 1, denied), runs), says: []string{again, noErrors}, to: 3, evaluations: 1},
		plot{name: "the token may not", change: denied, says: []string{"<3>job.system-missing: job web could not be evaluated: answered 403"}, to: 3},
		plot{name: "no token to evaluate", change: twists(noToken, denied), says: []string{"needs an ACL token", "job eval", noErrors, "!403"}, to: 2},
		plot{
			name: "no token to read the job", change: twists(noToken, func(v *view) { v.Cluster.Jobs, v.Cluster.WantsToken.Jobs = nil, true }),
			says: []string{"job web is not evaluated: that needs an ACL token", noErrors, "1 did not survive"}, to: 1,
		},
	)
}

func TestWatchSeesASystemJobFailLate(t *testing.T) {
	starting := twists(tasksGone, func(v *view) { v.server.ClientStatus, v.local.Tasks[0].State = node.Pending, boltstate.TaskPending })
	failsLate := twists(between(0, 6, starting), between(6, 99, failsWith(node.EndingSetup, "setup failure")), placesAs(node.Running))
	playAll(t, twists(),
		plot{name: "system", change: twists(jobOfType(node.SystemJob), failsLate), says: []string{"running again"}, to: 12, evaluations: 1},
		plot{name: "a service job has its reschedule policy", change: failsLate, says: []string{"1 still starting"}, to: 1},
	)
}

func TestRevivalOfAStrandedGroup(t *testing.T) {
	playAll(t, twists(jobOfType(node.ServiceJob), endsAs("stop", node.Complete), disconnectedBefore),
		plot{name: "at this reconnect", change: placesAs(node.Running), says: []string{"forced the reschedule of job web", "running again"}, to: 9, evaluations: 1},
		plot{name: "at an earlier one", change: func(v *view) { v.server.Tasks[0].FinishedAt = agentStarted.Add(-time.Hour) }, to: 1},
		plot{
			name: "no token", change: func(v *view) { v.Cluster.Jobs, v.Cluster.WantsToken.Jobs = nil, true },
			says: []string{"needs an ACL token", "-force-reschedule"}, to: 1,
		},
	)
}

func hasServices(v *view) {
	v.Host.Agents = []node.Agent{{PID: 9, Started: agentStarted, StateDB: v.Layout.StateDB}}
	v.server.Services = []string{"web", "admin"}
	v.local.Services = []boltstate.Service{{Name: "web", Provider: "nomad"}, {Name: "admin", Provider: "nomad", Task: "t"}}
	// Consul hides this one from the agent's token, so it does not count as missing.
	v.local.Services, v.Consul.MayHide = append(v.local.Services, boltstate.Service{Name: "other", Provider: "consul"}), true
}

func registeredAs(names ...string) twist {
	return func(v *view) {
		for i, name := range names {
			id := "_nomad-task-" + name + strings.Repeat("x", i)
			v.Cluster.Services = append(v.Cluster.Services, node.Registration{ID: id, Name: name, Namespace: "default", AllocID: watchedID, JobID: "web"})
		}
	}
}

func TestWatchChecksServices(t *testing.T) {
	both := registeredAs("web", "admin")
	deferred := func(v *view) { v.local.Services, v.local.DeferredServices = nil, []string{"admin", "web"} }
	named := func(name string) twist { return func(v *view) { v.local.Services[1].Name = name } }
	noToken := func(v *view) { v.Cluster.WantsToken.Services = true }
	const mend = "`systemctl restart nomad`"
	playAll(t, hasServices,
		plot{name: "registered", change: both, says: []string{allWell, noWarnings}, to: 1},
		plot{name: "registered soon", change: twists(between(0, 4, deferred), between(4, 99, both)), says: []string{noWarnings}, from: 4, to: 7},
		plot{name: "the group's is missing", change: registeredAs("admin"), says: []string{"not registered: web.", mend}, from: 8, to: 13},
		plot{name: "the task's is missing", change: registeredAs("web"), says: []string{"not registered: admin.", mend}, from: 8, to: 13},
		plot{name: "one of two alike", change: twists(named("web"), registeredAs("web")), says: []string{"not registered: web."}, to: 13},
		plot{name: "a variable", change: twists(named("a-${node.class}-z"), registeredAs("web", "a-big-z")), says: []string{noWarnings}, to: 1},
		plot{name: "a variable, missing", change: twists(named("a-${node.class}-z"), registeredAs("web")), says: []string{"not registered: a-$"}, to: 13},
		plot{name: "its task has ended", says: []string{noWarnings}, to: 1, change: twists(registeredAs("web"), func(v *view) {
			v.local.Tasks, v.local.Services[1].Task = append(v.local.Tasks, boltstate.Task{Name: "init", Hook: "prestart", State: boltstate.TaskDead}), "init"
		})},
		plot{name: "still deferred", change: twists(deferred, both), says: []string{"neither registers nor checks them: admin", mend}, to: 13},
		plot{name: "the agent tries again late", change: twists(between(0, 30, deferred, unheard), between(30, 99, both)), says: []string{noWarnings}, from: 30, to: 36},
		plot{name: "the agent never gets through", change: twists(deferred, unheard), says: []string{"could not be checked", "!" + mend}, from: 35, to: 41},
		plot{name: "no leader comes", change: twists(deferred, leaderless), says: []string{"of 1 allocation were deferred, and could not be checked"}, to: 45},
		plot{name: "the leader goes again", change: twists(between(0, 1, deferred), between(2, 99, leaderless)), says: []string{"could not be checked"}, to: 45},
		plot{name: "no token", change: noToken, says: []string{noWarnings, "!token"}, to: 1},
		plot{name: "no token, deferred", change: twists(noToken, between(0, 1, deferred)), says: []string{noWarnings, "needs an ACL token"}, to: 1},
	)
	if lacking := play(hasServices).fates.Unregistered; !slices.ContainsFunc(lacking, func(f result.AllocFate) bool { return f.AllocID == watchedID }) {
		t.Errorf("services_missing is %v", lacking)
	}
}

func TestWatchRemovesWhatAStoppedJobLeftRegistered(t *testing.T) {
	left := registeredAs("web", "admin")
	playAll(t, twists(hasServices, endsAs("stop", node.Complete)),
		plot{name: "once the agent has had its time", change: left, says: []string{noWarnings, noErrors}, from: 11, to: 12, deleted: 2},
		plot{name: "after a late registration", change: twists(left, between(0, 15, unheard)), from: 15, to: 24, deleted: 2},
		plot{name: "the agent removes them", change: between(0, 3, left), says: []string{noWarnings}, to: 5},
		plot{name: "a task is alive", change: twists(left, func(v *view) { v.Host.Processes = newView(0).Host.Processes }), to: 14},
		plot{name: "a deletion fails once", change: twists(left, between(0, 12, writesFail(errors.New("EOF")))), says: []string{noErrors}, from: 13, to: 14, deleted: 2},
		plot{name: "deletions fail", change: twists(left, writesFail(errors.New("403"))), says: []string{"could not be deleted: 403"}, to: 30},
		plot{name: "the API cannot name it", change: registeredAs("a/b"), says: []string{"<4>service.zombie", "contains a slash"}, to: 14},
	)
}

func TestWatchRemembersWhatIsRegistered(t *testing.T) {
	both := registeredAs("web", "admin")
	for name, c := range map[string]struct {
		change twist
		want   bool
	}{
		"all of its services":  {both, true},
		"one is missing":       {registeredAs("web"), false},
		"its task has stopped": {twists(both, func(v *view) { v.local.Tasks[0].State = boltstate.TaskPending }), false},
		"a forgotten one has the name too": {twists(both, func(v *view) {
			const id = "cccccccc-0000-4000-8000-000000000000"
			v.Cluster.Gone = map[string]bool{id: true}
			v.Cluster.Services = append(v.Cluster.Services, node.Registration{ID: "left", Name: "web", Namespace: "default", AllocID: id})
		}), false},
	} {
		v, w := newView(time.Minute), newWatch(agentStarted, nil)
		twists(hasServices, c.change)(v)
		new(story).show(v, true)
		if w.checkServices(v.snapshot, nil); w.services.registered[watchedID] != c.want {
			t.Errorf("%s: got %v", name, w.services.registered)
		}
	}
}
