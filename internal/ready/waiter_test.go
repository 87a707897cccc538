package ready

import (
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

func nothing(*view) {}

func agentIs(state node.AgentState, unitState string, restarts int) twist {
	return func(v *view) {
		v.agent.State, v.agent.Restarts = state, restarts
		if unitState != "" {
			v.agent.Unit = &systemd.Unit{Name: "nomad.service", ActiveState: unitState}
		}
		if state != node.StateRunning {
			v.agent.Process = node.Agent{}
		}
	}
}

func TestTheAgent(t *testing.T) {
	playAll(t, nothing,
		plot{name: "up for long", change: upForLong, outcome: passes},
		plot{name: "just restarted", change: nothing, outcome: passes, at: 25},
		plot{
			name: "before the unit, and through prestart", outcome: passes, at: 65, says: "has yet to start",
			change: twists(startedAt(40), between(0, 10, agentIs(node.StateStopped, "inactive", 0)), between(10, 40, agentIs(node.StateStarting, "activating", 0))),
		},
		plot{
			name: "the old one is still stopping", outcome: passes, at: 35, says: "being stopped",
			change: twists(startedAt(10), between(0, 10, upForLong, agentIs(node.StateRunning, "deactivating", 0))),
		},
		plot{name: "its stop is queued", change: twists(upForLong, agentIs(node.StateRunning, "active", 0), func(v *view) { v.agent.Unit.HasJob = true }), outcome: timesOut},
		plot{name: "it exits during the look", change: twists(upForLong, func(v *view) { v.Host.Agents = nil }), outcome: timesOut},
		plot{name: "stopped", change: agentIs(node.StateStopped, "inactive", 0), outcome: timesOut, says: "sudo systemctl start nomad.service"},
		plot{name: "stopped, with no systemd", change: agentIs(node.StateStopped, "", 0), outcome: timesOut, says: "not running"},
		plot{name: "failed", change: agentIs(node.StateStopped, "failed", 0), outcome: fails, at: 5, says: "journalctl -u nomad.service"},
		plot{name: "a crash loop", change: agentIs(node.StateCrashLoop, "activating", 3), outcome: fails, says: "keeps crashing"},
		plot{name: "a crash loop with no systemd", change: func(v *view) { startedAt(v.now / 20 * 20)(v) }, outcome: fails, at: 60, says: "keeps crashing"},
		plot{
			name: "one crash", outcome: passes, at: 63,
			change: twists(startedAt(3), agentIs(node.StateRunning, "active", 1), between(0, 3, agentIs(node.StateCrashLoop, "activating", 0))),
		},
	)
}

func statusAt(at int) twist { return func(v *view) { v.record.StatusUpdatedAt = second(at) } }

func nodeIs(status node.NodeStatus) twist { return func(v *view) { v.record.Status = status } }

func ineligible(v *view) { v.record.Eligible = false }

// eligibleAt is an operator's `nomad node eligibility -enable`.
func eligibleAt(at int) twist {
	return twists(between(0, at, ineligible), between(at, forever, statusAt(at), func(v *view) {
		v.record.Events = []node.NodeEvent{{Kind: node.MarkedEligible, Time: second(at)}}
	}))
}

func TestTheNode(t *testing.T) {
	draining := twists(ineligible, func(v *view) { v.record.Draining = true })
	unreachable := func(reach node.Reach) twist { return func(v *view) { v.Cluster, v.Reach = nil, reach } }
	leaderless := unreachable(node.Reach{Outage: "no leader"})
	goesDown := between(30, forever, nodeIs(node.NodeDown))
	playAll(t, nothing,
		plot{name: "ready only from before the restart", change: twists(statusAt(-day), goesDown), outcome: timesOut, says: "have not heard"},
		plot{name: "a new leader has yet to miss it", change: statusAt(-day), outcome: timesOut},
		plot{name: "being made eligible is no registration", change: twists(eligibleAt(0), goesDown), outcome: timesOut},
		plot{name: "the servers' clock is behind", change: statusAt(-20), outcome: passes, at: 35},
		plot{name: "the servers' clock is ahead", change: statusAt(600), outcome: passes, at: 25},
		plot{
			name: "down, disconnected and initializing", outcome: passes, at: 55, says: "as initializing",
			change: twists(between(0, 10, nodeIs(node.NodeDown)), between(10, 20, nodeIs("disconnected")), between(20, 40, nodeIs("initializing"))),
		},
		plot{name: "no leader for a while", change: twists(upForLong, between(0, 40, leaderless)), outcome: passes, at: 40},
		plot{name: "no leader", change: leaderless, outcome: isUnknown, at: limit, says: "no leader"},
		plot{name: "refused", change: unreachable(node.Reach{Problem: "bad certificate", Refused: true}), outcome: isUnknown, at: 30},
		plot{name: "no answer about an allocation", change: func(v *view) { v.Cluster.Allocs, v.Cluster.AllocProblem = nil, "timeout" }, outcome: isUnknown, at: limit},
		plot{name: "only a token is refused", change: twists(upForLong, func(v *view) { v.Cluster.AllocProblem = "denied" }), outcome: passes},
	)
	playAll(t, upForLong,
		plot{name: "ineligible", change: ineligible, outcome: timesOut, says: "nomad node eligibility -enable " + thisNode},
		plot{name: "allowed to be", change: ineligible, allowIneligible: true, outcome: passes},
		plot{name: "draining", change: draining, allowIneligible: true, outcome: timesOut, says: "nomad node drain -disable"},
		plot{name: "just made eligible", change: eligibleAt(0), outcome: passes, at: 15},
		plot{name: "made eligible during the wait", change: eligibleAt(60), outcome: passes, at: 75},
		plot{name: "a lost driver", change: func(v *view) { v.record.Fingerprint.Drivers = nil }, outcome: timesOut, says: "raw_exec driver is unhealthy"},
		plot{name: "a lost network", change: func(v *view) { v.server.NetworkMode, v.local.NetworkMode = "bridge", "bridge" }, outcome: timesOut, says: "network mode bridge"},
		plot{name: "unreadable processes", change: func(v *view) { v.Host.Sources.Processes.Status = node.ReadFailed }, outcome: isUnknown, at: limit},
		plot{name: "a Docker that nothing uses", change: func(v *view) { v.Host.Sources.Docker.Status = node.ReadFailed }, outcome: passes},
	)
}

func pendingFor(event string) twist {
	return func(v *view) {
		v.Host.Processes, v.server.ClientStatus = nil, node.Pending
		v.task.State, v.task.Events = boltstate.TaskPending, []boltstate.Event{{Type: event, Time: second(0)}}
	}
}

func taskStartedAt(at int) twist { return func(v *view) { v.task.StartedAt = second(at) } }

// runs gives the task runs of this length, from the second first until the second last, which end with these events.
func runs(length, first, last int, ending ...string) twist {
	return func(v *view) {
		for at := first; at <= min(v.now, last); at += length {
			if at > first {
				for _, event := range ending {
					v.task.Events = append(v.task.Events, boltstate.Event{Type: event, Time: second(at)})
				}
			}
			v.task.Events, v.task.StartedAt = append(v.task.Events, boltstate.Event{Type: "Started", Time: second(at)}), second(at)
		}
	}
}

func suspended(v *view) { v.Host.Processes[1].Suspended = true }

func TestAnAllocationThatShouldRun(t *testing.T) {
	crash := []string{"Terminated", "Restarting"}
	restoring := func(v *view) { v.record.Version, v.taskAPIs = "1.9.7", map[string]bool{} }
	watching := func(v *view) {
		v.LastStart = &node.LastStart{Time: second(0), Poststart: &node.HookRun{Time: second(0), Outcome: node.HookUnfinished}}
	}
	playAll(t, nothing,
		plot{name: "a slow image", change: twists(taskStartedAt(100), between(0, 100, pendingFor("Driver"))), outcome: passes, at: 125, says: "pulling an image"},
		plot{name: "a template", change: pendingFor("Template"), outcome: timesOut, says: "a template reads"},
		plot{name: "it has never run, for days", change: twists(pendingFor("Template"), func(v *view) { v.task.StartedAt = time.Time{} }), outcome: passes, at: 25},
		plot{name: "disconnected", change: between(0, 40, func(v *view) { v.server.ClientStatus = node.StatusUnknown }), outcome: passes, at: 40},
		plot{name: "a hook of the restore hangs", change: between(0, 60, restoring), outcome: passes, at: 60, says: "being restored"},
		plot{name: "nothing is alive", change: func(v *view) { v.Host.Processes = nil }, outcome: timesOut, says: "nothing of it is alive"},
		plot{name: "the servers have yet to hear of its end", change: func(v *view) { v.task.State, v.task.Failed = boltstate.TaskDead, true }, outcome: timesOut},
		plot{
			name: "it is being killed", outcome: timesOut, says: "dying",
			change: func(v *view) { v.task.Events = []boltstate.Event{{Type: "Killing", Time: second(0), FailsTask: true}} },
		},
		plot{name: "a fast restart loop", change: runs(8, 0, forever, crash...), outcome: timesOut, says: "nomad alloc logs"},
		plot{name: "a slow loop that is running", change: twists(upForLong, runs(60, -110, forever, crash...)), outcome: timesOut, says: "has crashed"},
		plot{name: "a loop that ends", change: runs(10, 0, 30, crash...), outcome: passes, at: 65},
		plot{name: "restarts that were asked for", change: twists(upForLong, runs(40, -150, -30, "Restart Signaled", "Terminated", "Restarting")), outcome: passes},
		plot{name: "the reboot ended its run", change: runs(100, -99, 1, crash...), outcome: passes, at: 26},
		plot{name: "a fault", change: suspended, outcome: fails, at: 10, says: "kill -CONT 101"},
		plot{name: "a fault that goes", change: between(0, 6, suspended), outcome: passes, at: 25},
		plot{name: "a fault that poststart mends", change: between(0, 40, suspended, watching), outcome: passes, at: 40},
		plot{name: "a sidecar is dead", outcome: fails, at: 20, says: "will not be started again", change: func(v *view) {
			v.local.Tasks = append(v.local.Tasks, boltstate.Task{Name: "proxy", Hook: "prestart", Sidecar: true, State: boltstate.TaskDead})
		}},
	)
	playAll(t, twists(upForLong, ofType("batch")),
		plot{name: "batch work that is pending", change: pendingFor("Driver"), outcome: passes},
		plot{name: "runs that come and go", change: func(v *view) { v.task.StartedAt = v.at }, outcome: passes},
		plot{name: "batch work that failed", change: failsAt(-5), outcome: passes},
		plot{name: "batch work with a fault", change: suspended, outcome: fails, at: 10},
	)
}

func TestNewWorkDoesNotHoldABusyNodeForEver(t *testing.T) {
	alwaysNew := func(v *view) { v.server.Created, v.task.StartedAt = v.at, v.at }
	playAll(t, twists(upForLong, alwaysNew),
		plot{name: "service", change: nothing, outcome: passes, at: 61},
		plot{name: "system", change: ofType(node.SystemJob), outcome: timesOut},
	)
}

func hasService(v *view) {
	v.local.Services = []boltstate.Service{{Name: "web", Provider: "nomad", Checks: 1}}
	v.Cluster.Services = []node.Registration{{ID: "r", Name: "web", AllocID: webID}}
}

func TestServices(t *testing.T) {
	missing := func(v *view) { v.Cluster.Services = nil }
	checkIs := func(status, mode string, since int) twist {
		return func(v *view) {
			v.State.CheckResults = []boltstate.CheckResult{{AllocID: webID, Mode: mode, Status: status, Service: "web", Check: "alive", Timestamp: second(since)}}
		}
	}
	inConsul := func(status node.CheckStatus) twist {
		return twists(missing, func(v *view) {
			v.local.Services[0].Provider = "consul"
			v.Consul.Services = []node.ConsulService{{
				ID: "_nomad-task-" + webID + "-group-g-web-", Name: "web", AllocID: webID, Checks: []node.ConsulCheck{{Name: "alive", Status: status}},
			}}
		})
	}
	playAll(t, hasService,
		plot{name: "healthy", change: checkIs("success", "healthiness", 0), outcome: passes, at: 25},
		plot{name: "not registered", change: twists(upForLong, missing), outcome: fails, at: 40, says: "not registered: web"},
		plot{name: "nor with a shutdown_delay", change: twists(missing, func(v *view) { v.local.ShutdownDelay = stableTime }), outcome: timesOut, says: "not registered"},
		plot{name: "registered late", change: between(0, 40, missing), outcome: passes, at: 40},
		plot{
			name: "deferred, and the servers' clock is behind", outcome: timesOut, says: "deferred",
			change: twists(statusAt(-20), func(v *view) { v.local.Services, v.local.DeferredServices = nil, []string{"web"} }),
		},
		plot{name: "they need a token", change: twists(missing, func(v *view) { v.Cluster.WantsToken.Services = true }), outcome: passes, at: 25, says: "notice: The registrations"},
		plot{name: "they cannot be read", change: twists(missing, func(v *view) { v.Cluster.ServiceProblem = "timeout" }), outcome: isUnknown, at: limit},
		plot{name: "a Nomad check fails", change: checkIs("failure", "healthiness", -60), outcome: timesOut, says: "nomad alloc checks"},
		plot{name: "it has yet to run", change: between(0, 50, checkIs("pending", "healthiness", 0)), outcome: passes, at: 50},
		plot{name: "the job ignores it", change: checkIs("failure", "readiness", 0), outcome: passes, at: 25},
		plot{name: "it has failed for days", change: checkIs("failure", "healthiness", -day), outcome: passes, at: 25, says: "notice: These Nomad checks"},
		plot{name: "a Consul check passes", change: inConsul("passing"), outcome: passes, at: 25},
		plot{name: "a Consul check fails", change: inConsul(node.Critical), outcome: timesOut, says: "are critical: alive"},
		plot{name: "Consul is down", change: twists(inConsul("passing"), func(v *view) { v.Consul, v.ConsulProblem = nil, "refused" }), outcome: isUnknown, at: limit},
	)
}

func jobIs(job *node.Job) twist {
	return func(v *view) {
		if v.Cluster.WantsToken.Jobs = false; job != nil {
			job.ID, job.Namespace, job.Counts = "web", "default", map[string]int{"g": 1}
			v.Cluster.Jobs = []*node.Job{job}
		}
	}
}

func TestAnAllocationThatFailed(t *testing.T) {
	delayed := func(v *view) { v.server.AwaitsReschedule = v.server.ClientStatus == node.Failed }
	collected := func(v *view) { v.State.Allocs = nil }
	recorded := func(v *view) {
		v.LastStart = &node.LastStart{Time: second(-60), NotSurvived: []node.LostAlloc{{AllocID: webID}}}
	}
	bySignal := func(signal int) twist {
		return func(v *view) {
			v.task.Events = []boltstate.Event{{Type: "Terminated", Time: second(-30), Signal: signal}}
		}
	}
	elsewhere := func(at int) twist { return replacedOn(otherNode, node.Running, at) }
	system := ofType(node.SystemJob)
	playAll(t, nothing,
		plot{name: "a slow death", change: failsAt(17), outcome: fails, at: 28, says: "-force-reschedule"},
		plot{name: "rescheduled elsewhere", change: twists(failsAt(3), delayed, elsewhere(33)), outcome: fails, at: 33, says: "rescheduled on node 1e1e1e1e"},
		plot{name: "and collected meanwhile", change: twists(failsAt(3), delayed, elsewhere(33), between(20, forever, collected)), outcome: fails, at: 33},
		plot{name: "or before the wait", change: twists(startedAt(-60), failsAt(-50), elsewhere(-20), collected, recorded), outcome: fails},
		plot{name: "rescheduled here", change: twists(failsAt(3), delayed, replacedOn(thisNode, node.Running, 33)), outcome: passes, at: 58},
		plot{name: "mended", change: twists(startedAt(-600), failsAt(-590), replacedOn(thisNode, node.Running, -60)), outcome: passes},
		plot{name: "a system job", change: twists(system, failsAt(0)), outcome: fails, at: 10, says: "nomad job eval -namespace=default -- web"},
		plot{name: "a system job, a day ago", change: twists(upForLong, system, failsAt(-day)), outcome: fails, at: 10},
		plot{name: "before the start", change: twists(failsAt(-30), bySignal(9)), outcome: passes, at: 25},
		plot{name: "a system job before the start", change: twists(system, failsAt(-30)), outcome: passes, at: 25, says: "notice: This system job"},
		plot{name: "a system job in the shutdown", change: twists(system, failsAt(-30), bySignal(15)), outcome: timesOut, says: "has not come back"},
		plot{name: "hours ago", change: twists(upForLong, failsAt(-day)), outcome: passes},
		plot{name: "on a node that had worked for days", change: twists(upForLong, failsAt(-600), elsewhere(-570)), outcome: passes, says: "notice: It has failed"},
		plot{name: "its job was stopped", change: twists(failsAt(1), func(v *view) { v.server.NotNeeded = true }), outcome: passes, at: 25},
		plot{name: "a token shows that", change: twists(failsAt(1), jobIs(&node.Job{Stopped: true})), outcome: passes, at: 25},
		plot{name: "or that it was purged", change: twists(failsAt(1), jobIs(nil)), outcome: passes, at: 25},
		plot{name: "or that it was not", change: twists(failsAt(0), jobIs(&node.Job{})), outcome: fails, at: 10},
	)
}

func TestAnAllocationThatLeft(t *testing.T) {
	lostAt := func(at int) twist {
		return twists(endsAs("stop", node.Complete, at), func(v *view) { v.server.WasLost = true })
	}
	drained := twists(endsAs("stop", node.Complete, -200), func(v *view) {
		v.server.WasMoved, v.record.Drain = true, &node.Drain{Started: second(-210), Updated: second(-190)}
	})
	unlinked := &node.Job{Allocs: []*node.ServerAlloc{{ID: nextID, NodeID: otherNode, Name: "web.g[0]", DesiredStatus: node.DesiredRun, ClientStatus: node.Running}}}
	elsewhere, system := replacedOn(otherNode, node.Running, -100), ofType(node.SystemJob)
	withConsulFrom := func(from time.Time) twist {
		return func(v *view) {
			v.local.Services, v.record.Fingerprint.Consul = []boltstate.Service{{Name: "web", Provider: "consul"}}, !v.at.Before(from)
		}
	}
	playAll(t, nothing,
		plot{name: "lost, and runs elsewhere", change: twists(lostAt(1), elsewhere), outcome: passes, at: 25, says: "notice: The servers gave it up"},
		plot{name: "lost, and runs nowhere", change: lostAt(1), outcome: timesOut, says: "no replacement"},
		plot{name: "its replacement is pending", change: twists(lostAt(1), replacedOn(otherNode, node.Pending, -100)), outcome: timesOut, says: "is pending"},
		plot{name: "its replacement has failed", change: twists(lostAt(1), replacedOn(otherNode, node.Failed, -100)), outcome: timesOut, says: "is failed"},
		plot{name: "its replacement had to wait for room", change: twists(lostAt(1), jobIs(unlinked)), outcome: passes, at: 25, says: "runs on node 1e1e1e1e"},
		plot{name: "lost at an earlier start", change: lostAt(-day), outcome: passes, at: 25},
		plot{name: "a system job comes late", change: twists(system, drained, replacedOn(thisNode, node.Running, 50)), outcome: passes, at: 75},
		plot{name: "a system job never comes", change: twists(system, drained), outcome: timesOut, says: "has not come back"},
		plot{name: "it cannot come yet", change: twists(system, drained, ineligible), allowIneligible: true, outcome: passes, at: 25},
		plot{name: "drained, and runs elsewhere", change: twists(drained, elsewhere), outcome: passes, at: 25, says: "It was drained"},
		plot{name: "and its driver is gone", change: twists(drained, elsewhere, func(v *view) { v.record.Fingerprint.Drivers = nil }), outcome: timesOut, says: "driver"},
		plot{name: "and its Consul is gone", change: twists(drained, elsewhere, withConsulFrom(second(day))), outcome: timesOut, says: "has not found Consul"},
		plot{name: "and its Consul comes late", change: twists(drained, elsewhere, withConsulFrom(second(50))), outcome: passes, at: 50},
		plot{name: "and its Consul may be a job", change: twists(drained, elsewhere, ineligible, withConsulFrom(second(day))), allowIneligible: true, outcome: passes, at: 25},
		plot{name: "stopped on purpose", change: twists(system, endsAs("stop", node.Complete, 1)), outcome: passes, at: 25},
	)
}

func TestLoadOnTheServers(t *testing.T) {
	for name, c := range map[string]struct {
		change              twist
		looks, serviceLooks int
	}{
		"up for long":    {upForLong, 1, 1},
		"just restarted": {nothing, 10, 2},
		"no agent":       {agentIs(node.StateStopped, "", 0), 0, 0},
		"ineligible":     {ineligible, 65, 1},
	} {
		if s := play(twists(hasService, c.change), false); s.looks > c.looks || s.serviceLooks > c.serviceLooks {
			t.Errorf("%s: %d looks, %d of them with services", name, s.looks, s.serviceLooks)
		}
	}
}

func TestProgressIsSaidOnce(t *testing.T) {
	if said := play(ineligible, false).said.String(); strings.Count(said, "progress:") != 1 {
		t.Error(said)
	}
}

func TestAWaitWithNoLookDoesNotPass(t *testing.T) {
	for interrupted, want := range map[bool]result.WaitOutcome{false: isUnknown, true: result.WaitInterrupted} {
		if got := newWaiter(second(0), false).conclude(second(1), interrupted); got.Outcome != want {
			t.Errorf("%s, want %s", got.Outcome, want)
		}
	}
}
