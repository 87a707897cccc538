package gate

import (
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/node/nodetest"
	"github.com/statedoctor/statedoctor/internal/step"
)

func onStranger(act step.Act) step.List {
	return step.List{does{effect: step.Effect{Act: act, AllocID: stranger}}}
}

func setState(id, state string) step.List { return step.Edits(boltstate.SetTaskState(id, "t", state)) }

func storedPID(state node.PIDState) change {
	return func(s scene) {
		s.Host.StoredPIDs = []node.StoredPID{{AllocID: web, Task: "t", Role: node.RoleExecutor, PID: 100, State: state}}
	}
}

func anothersAlloc(s scene) { s.server.NodeID = stranger }
func dirMissing(s scene)    { s.Host.Directories = nil }
func diskWiped(s scene)     { s.Host.AllocDir.Disk = node.DiskMounted }
func freelistBad(s scene)   { s.State.Damage = []boltstate.Damage{{Kind: boltstate.DamageFreelist}} }
func pageLost(s scene) {
	s.State.Damage = []boltstate.Damage{{Kind: boltstate.DamagePage, Lossy: true}}
}

var (
	forgetExecutor = step.Edits(boltstate.NeutralizePID(web, "t", boltstate.PIDExecutor))
	checkResult    = boltstate.CheckResult{AllocID: stranger}
)

func executorSuspended(s scene) { s.Host.Processes[0].Suspended = true }

func resumeExecutor() step.List {
	executor := nodetest.Healthy().Host.Processes[0]
	executor.Suspended = true
	return step.List{step.ResumeProcess{Process: executor}}
}

func executorAlone(s scene) { s.Host.Processes = s.Host.Processes[:1] }

func endedEverywhere(s scene) {
	taskEnded(s)
	s.server.Tasks[0].State = boltstate.TaskDead
}

// endStrays ends the executor, or that and the task.
func endStrays(count int) step.List {
	return step.End(web, "t", node.Strays{Processes: nodetest.Healthy().Host.Processes[:count]})
}

func attachTo(executor int) step.List {
	return step.Edits(boltstate.WriteHandle(web, "t", boltstate.LiveTask{Executor: boltstate.Plugin{PID: executor}}))
}

func recordAddress(ip string) step.List {
	return step.Edits(boltstate.WriteNetworkStatus(web, boltstate.NetworkStatus{Address: ip}))
}

func release(owner, network string) step.List {
	return step.List{step.Release{Reservation: node.Reservation{Network: network, IP: nodetest.WebIP, Owner: owner}}}
}

var dropToken = step.Edits(boltstate.Delete(boltstate.IdentityPath()))

func tokenExpired(s scene) {
	s.State.Identity = &boltstate.NodeIdentity{Expires: s.Now.Add(-time.Hour)}
}
func secretAccepted(s scene) { s.Cluster.Credentials.SecretAccepted = true }

// permitRows have each permit where it holds, and where it does not.
var permitRows = []row{
	{name: "no steps", want: never, says: "no steps"},
	{name: "an unknown edit", steps: step.Edits(boltstate.Edit{Op: "new", AllocID: web}), want: never, says: "no rule allows"},
	{name: "an unknown edit with a risk", steps: step.RiskyEdits(step.Reruns, boltstate.Edit{Op: "new", AllocID: web}), want: never, says: "no rule allows"},
	{name: "a step with an empty effect", steps: step.List{does{}}, want: never, says: "no rule allows"},
	{name: "an unknown act", steps: onStranger(step.AllActs + 1), want: never, says: "no rule allows"},

	{name: "clearing a dead allocation", node: on(dead), acts: step.DropsRecords | step.LeavesOut | step.MarksStopped | step.DropsReceipt | step.DropsServices |
		step.MovesDir | step.RemovesNetwork | step.RemovesContainer | step.RemovesCgroup | step.EndsHelper | step.Deregisters | step.DeregistersFromConsul},
	{name: "pruning an unknown ID", node: on(offline, procHidden), steps: step.Edits(boltstate.Prune(stranger)), want: never, says: "state.db has the allocation"},
	{name: "ending an unknown ID's helper", node: on(offline, procHidden), steps: onStranger(step.EndsHelper), want: never, says: "this client's"},
	{name: "rules that name no owner", steps: step.List{step.RemoveRules{}}, want: never, says: "this client's"},
	{name: "another node's directory", node: on(dead, anothersAlloc), acts: step.MovesDir, want: never, says: "this client's"},
	{name: "emptying a wiped directory", node: on(rebooted, diskWiped), acts: step.EmptiesDir},

	{name: "a live allocation's upkeep", acts: step.Restores | step.Evaluates | step.Reserves | step.Reconnects | step.DefersServices |
		step.OffersVolume | step.StoresMeta | step.StoresToken | step.NamesServers},
	{name: "with no server", node: on(offline), acts: step.Restores | step.Evaluates | step.OffersVolume | step.StoresMeta, want: never, says: "nothing shows"},
	{name: "mounting after a reboot", node: on(rebooted), acts: step.Remounts},
	{name: "setting a dead allocation up", node: on(dead), acts: step.Reserves | step.Reconnects | step.Remounts | step.DefersServices, want: never, says: "nothing shows"},
	{name: "writing a cached result", acts: step.WritesResult, want: confirmed, says: "put together"},
	{name: "writing a dead allocation's", node: on(dead), acts: step.WritesResult, want: never, says: "nothing shows"},
	{name: "resuming a suspended executor", node: on(executorSuspended), steps: resumeExecutor(), want: confirmed, says: "on purpose"},
	{name: "resuming an executor that runs", steps: resumeExecutor(), want: never, says: "suspended executor"},
	{name: "making a missing directory", node: on(dirMissing), acts: step.MakesDir},
	{name: "making a directory that is there", acts: step.MakesDir, want: never, says: "directory is gone"},

	{name: "a dead allocation's address", node: on(dead), steps: release(web, node.BridgeNetwork)},
	{name: "the address of its own namespace", node: on(dead, keepsNamespace), steps: release(web, node.BridgeNetwork)},
	{name: "an address that another allocation has", node: on(dead, heldBy(stranger)), steps: release(web, node.BridgeNetwork), want: never, says: "no other namespace"},
	{name: "an unowned address", node: on(dead), steps: release("", node.BridgeNetwork)},
	{name: "an unowned address in use", node: on(dead, heldBy("")), steps: release("", node.BridgeNetwork), want: never, says: "no other namespace"},
	{name: "an unowned address, unread", node: on(dead, procHidden), steps: release("", node.BridgeNetwork), want: never, says: "no other namespace"},
	{name: "a shared address", node: on(dead), steps: release("", "custom"), want: confirmed, says: "another runtime"},
	{name: "a shared address in use", node: on(dead, heldBy("")), steps: release("", "custom"), want: never, says: "no other namespace"},
	{name: "a shared address, with a namespace unread", node: on(dead, namespaceUnread), steps: release("", "custom"), want: never, says: "no other namespace"},

	{name: "an idle task as dead", node: on(rebooted), steps: setState(web, boltstate.TaskDead)},
	{name: "a live task as dead", steps: setState(web, boltstate.TaskDead), want: confirmed, says: "stored as dead"},
	{name: "a hidden task as dead", node: on(procHidden), steps: setState(web, boltstate.TaskDead), want: confirmed, says: "stored as dead"},
	{name: "a stranger's task as dead", steps: onStranger(step.StoresDead), want: never},
	{name: "an idle task as pending", node: on(rebooted), steps: setState(web, boltstate.TaskPending)},
	{name: "a live task as pending", steps: setState(web, boltstate.TaskPending), want: confirmed, says: "copy of itself"},
	{name: "a stranger's task as pending", steps: onStranger(step.StoresPending), want: never},
	{name: "having a directory built again", node: on(rebooted, unrecorded, taskDir(node.TaskDir{})), steps: setState(web, boltstate.TaskPending), want: never, says: "as it is"},
	{name: "keeping files that are there", node: on(taskDir(node.TaskDir{})), steps: step.Edits(boltstate.KeepTaskFiles(web, "t", false))},
	{name: "keeping files that were not seen", steps: step.Edits(boltstate.KeepTaskFiles(web, "t", false)), want: never, says: "directory is there"},
	{name: "attaching to its executor", steps: attachTo(100)},
	{name: "attaching to another process", steps: attachTo(101), want: never, says: "is the task's"},
	{name: "forgetting a reused PID", node: on(storedPID(node.PIDOther)), steps: forgetExecutor},
	{name: "forgetting a live executor", node: on(storedPID(node.PIDExpected)), steps: forgetExecutor, want: never, says: "out of date"},
	{name: "forgetting an unread PID", node: on(storedPID(node.PIDUnknown)), steps: forgetExecutor, want: never, says: "out of date"},
	{name: "recording its address", steps: recordAddress(nodetest.WebIP.String())},
	{name: "recording another address", steps: recordAddress("172.26.64.9"), want: never, says: "has that address"},
	{name: "dropping services that are registered", node: on(dead, func(s scene) { s.Cluster.Services = nodetest.Healthy().Cluster.Services }),
		acts: step.DropsServices, want: never, says: "services are gone"},

	{name: "a bad side record", node: on(bad(boltstate.ProblemUndecodable, record("deploy_status"))), steps: step.Edits(boltstate.Delete(record("deploy_status")))},
	{name: "a sound side record", steps: step.Edits(boltstate.Delete(record("deploy_status"))), want: never, says: "do without"},
	{name: "a whole bucket, as a key", node: on(bad(boltstate.ProblemNoTaskState, record())), steps: step.Edits(boltstate.Delete(record())), want: never, says: "do without"},
	{name: "a check result", node: on(func(s scene) { s.State.CheckResults = append(s.State.CheckResults, checkResult) }), steps: step.Edits(boltstate.Delete(checkResult.Path()))},
	{name: "a bad alloc record", node: on(bad(boltstate.ProblemNilAlloc, record("alloc"))), steps: step.Edits(boltstate.Delete(record("alloc"))), want: confirmed, says: "does not manage"},
	{name: "a sound alloc record", steps: step.Edits(boltstate.Delete(record("alloc"))), want: never, says: "is bad"},

	{name: "a rebuild that loses nothing", node: on(freelistBad), steps: step.List{step.Rebuild{Damaged: true}}},
	{name: "a rebuild that only says so", node: on(pageLost), steps: step.List{step.Rebuild{Damaged: true}}, want: never, says: "has all its records"},
	{name: "a version over a sound one", steps: step.Edits(boltstate.PutVersion(2)), want: never, says: "is faulty"},
	{name: "metadata over the stored", node: on(func(s scene) { s.State.NodeMetaKeys = []string{"rack"} }),
		steps: step.Edits(boltstate.WriteNodeMeta(map[string]string{"rack": "r1"})), want: never, says: "has lost"},
	{name: "an expired token", node: on(tokenExpired, secretAccepted), steps: dropToken},
	{name: "an expired token, with the secret untried", node: on(tokenExpired), steps: dropToken, want: confirmed, says: "as it was"},
	{name: "a valid token", node: on(tokenExpired, secretAccepted, func(s scene) { s.State.Identity.Expires = s.Now.Add(time.Hour) }), steps: dropToken, want: confirmed},
	{name: "another record beside an expired token", node: on(tokenExpired, secretAccepted),
		steps: step.Edits(boltstate.Delete(boltstate.Path{"node", "node_registration"})), want: confirmed},
	{name: "a servers file beside discovery", node: on(func(s scene) { s.Settings.Discovery = "Consul" }), acts: step.RemovesServersFile},
	{name: "the only list of servers", acts: step.RemovesServersFile, want: never, says: "without the file"},

	{name: "a node that drained itself", steps: step.List{step.MakeEligible{}}, want: confirmed, says: "stay ineligible",
		node: on(func(s scene) { s.Cluster.Node.Eligible, s.Cluster.Node.Drain = false, &node.Drain{ByShutdown: true} })},
	{name: "a node that a person drained", steps: step.List{step.MakeEligible{}}, want: never, says: "its own shutdown",
		node: on(func(s scene) { s.Cluster.Node.Eligible, s.Cluster.Node.Drain = false, &node.Drain{} })},
	{name: "stopping a task", acts: step.StopsTask, want: named, says: "stops a running task"},
	{name: "stopping a stranger", steps: onStranger(step.StopsTask), want: never},
	{name: "an ended task's run", node: on(endedEverywhere), steps: endStrays(2), want: named, says: "does not manage"},
	{name: "an ended task's executor", node: on(endedEverywhere, executorAlone), steps: endStrays(1), want: confirmed, says: "cannot be put back"},
	{name: "a running task's run", steps: endStrays(2), want: never, says: "no use for them"},
	{name: "an executor that has a result", node: on(batch, executorAlone), steps: endStrays(1), want: never, says: "no use for them"},
	{name: "a task that only state.db has as ended", node: on(taskEnded), steps: endStrays(2), want: never, says: "no use for them"},
	{name: "an ended task, with no server", node: on(taskEnded, offline), steps: endStrays(2), want: never, says: "no use for them"},
	{name: "a stray", node: on(dead), acts: step.RemovesStray, want: confirmed, says: "cannot be put back"},
	{name: "a stranger's stray", steps: onStranger(step.RemovesStray), want: never},
	{name: "a logout", node: on(dead), acts: step.LogsOut, want: confirmed, says: "revoked"},
	{name: "a stranger's logout", steps: onStranger(step.LogsOut), want: never},
	{name: "risks", want: confirmed, acts: step.InterruptsNetwork | step.FailsLogin | step.Reruns | step.Duplicates | step.Endangers | step.AdoptsUntested |
		step.GuessesVolume | step.Refetches | step.DeletesOwnSecrets | step.DropsNodeRecord | step.GuessesValue | step.Salvages | step.Compacts | step.AddsConfig | step.Retires},
}
