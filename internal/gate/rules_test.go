package gate

import (
	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// The acts are spelled out here, so that a change to a set in rules.go shows.
const (
	recordActs  = step.DropsRecords | step.MarksStopped
	catalogActs = step.Deregisters | step.DeregistersFromConsul
	idleActs    = recordActs | catalogActs | step.LeavesOut | step.MovesDir | step.RemovesNetwork | step.RemovesContainer |
		step.RemovesCgroup | step.DropsServices | step.Remounts | step.LogsOut
)

func mayBeClone(s scene) { s.Cluster.OtherAgent = node.OtherAgentUnknown }

// dockerSilent is a Docker that is still starting, and runs no container.
func dockerSilent(s scene) {
	driver("docker")(s)
	s.Host.Sources.Docker, s.Host.ShimsKnown = unreadable, true
}

func unsentResult(s scene) {
	dead(s)
	batch(s)
	s.server.ClientStatus = node.Lost
}

func uncollectedResult(s scene) {
	batch(s)
	s.Host.Processes, s.server.DesiredStatus, s.server.ClientStatus = s.Host.Processes[:1], "stop", node.Lost
}

func csiMounted(s scene) {
	s.Host.Directories = append(s.Host.Directories, node.Directory{Kind: node.DirCSI, AllocID: web, Mounts: []node.Mount{{Path: "/v"}}})
}

func poststopOwed(s scene) {
	s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "last", Driver: "raw_exec", Hook: "poststop", State: boltstate.TaskPending})
}

func stickyDisk(s scene) { s.server.StickyDisk = true }

func skipped(s scene) {
	s.State.BadRecords = []boltstate.BadRecord{{Path: record("deploy_status"), Problem: boltstate.ProblemUndecodable, Effect: boltstate.EffectSkip}}
}

// ruleRows have each protection, with every act that it holds back.
var ruleRows = []row{
	{name: "a clone", node: on(dead, mayBeClone), acts: catalogActs | step.Restores | step.OffersVolume | step.Evaluates | step.Retires, want: never, says: "another machine"},
	{name: "alive", acts: idleActs, want: never, says: "is alive"},
	{name: "may be alive", node: on(dead, driver("virt")), acts: idleActs, want: never, says: "may be alive"},
	{name: "mounting while Docker is silent", node: on(rebooted, dockerSilent), acts: step.Remounts},
	{name: "clearing while Docker is silent", node: on(dead, dockerSilent), acts: idleActs &^ step.Remounts, want: never, says: "may be alive"},
	{name: "a symlink", node: on(rebooted, unrecorded, taskDir(node.TaskDir{Symlink: "secrets"})), acts: step.Restores, want: never, says: "symlink"},
	{name: "no alloc_dir", node: on(rebooted, unrecorded, dirMissing, func(s scene) { s.Host.AllocDir = node.AllocDirState{} }), acts: step.Restores, want: never, says: "may be elsewhere"},
	{name: "directories unread", node: on(rebooted, unrecorded, func(s scene) { s.Host.TaskDirsUnread = true }), acts: step.Restores, want: never, says: "could not be read"},
	{name: "a directory that was not found", node: on(rebooted, unrecorded, dirMissing), acts: step.Restores, want: confirmed, says: "-alloc-dir"},
	{name: "processes unread", node: on(procHidden), acts: step.EndsHelper | step.StopsTask, want: never, says: "process table"},
	{name: "disconnected", node: on(rebooted, serverHas(node.StatusUnknown)), want: never, says: "reconnect",
		acts: recordActs | catalogActs | step.EndsHelper | step.StopsTask | step.StopsStrayTask | step.EndsStrayHelper | step.LeavesOut | step.MovesDir},
	{name: "unfinished", node: on(rebooted), acts: step.DropsRecords | step.LeavesOut | step.MovesDir | catalogActs, want: never, says: "that it is over"},
	{name: "wanted", node: on(rebooted), acts: step.MarksStopped | step.RemovesStray, want: never, says: "may want it"},

	{name: "an unsent result", node: on(unsentResult), acts: recordActs | step.DropsReceipt | step.LeavesOut, want: never, says: "no server has received"},
	{name: "an unsent result that the agent cannot send", node: on(unsentResult, skipped), acts: recordActs, want: confirmed, says: "cannot restore it"},
	{name: "an uncollected result", node: on(uncollectedResult), acts: recordActs, want: never, says: "yet to collect"},
	{name: "batch work that was cut short", node: on(rebooted, batch, serverHas(node.Lost)), acts: step.MarksStopped, want: never, says: "cut short"},
	{name: "a CSI volume", node: on(dead, csiMounted), acts: recordActs | step.LeavesOut, want: never, says: "CSI volume"},
	{name: "a poststop task", node: on(dead, poststopOwed), acts: recordActs, want: never, says: "poststop"},
	{name: "an awaited disk", node: on(dead, stickyDisk), acts: step.DropsRecords | step.MovesDir | step.LeavesOut, want: never, says: "ephemeral disk"},
	{name: "a network in use", node: on(dead, heldBy("")), acts: step.RemovesNetwork, want: never, says: "172.26.64.2 is in use"},
	{name: "a network that may be in use", node: on(dead, namespaceUnread), acts: step.RemovesNetwork, want: never, says: "could be read"},
	{name: "a poststop task's network", node: on(dead, keepsNamespace, poststopOwed), acts: step.RemovesNetwork, want: never, says: "needs its network"},
	{name: "a poststop task whose network is gone", node: on(dead, poststopOwed), acts: step.RemovesNetwork},
	{name: "a task in another namespace", node: on(func(s scene) { s.Host.Processes[1].NetNS = "net:[2]" }), acts: step.Reconnects | step.WritesResult, want: never, says: "runs outside"},
	{name: "a task that may be in another", node: on(procHidden), acts: step.Reconnects | step.WritesResult, want: never, says: "could not all be read"},
	{name: "a Consul token", node: on(rebooted, serverHas(node.Lost), func(s scene) { s.local.ConsulTokens = make([]boltstate.ConsulToken, 1) }),
		acts: recordActs | step.LeavesOut, want: never, says: "Consul token"},
	{name: "an update", node: on(func(s scene) { s.server.JobType = node.SystemJob }), acts: step.Evaluates, want: never, says: "update"},
	{name: "another cluster", node: on(func(s scene) { s.Cluster.Node = nil }), acts: step.NamesServers, want: never, says: "does not know this node"},

	{name: "the helper of an unseen task", node: on(dead, driver("virt")), acts: step.EndsHelper, want: named, says: "may be alive"},
	{name: "the helper of a live task", acts: step.EndsHelper, want: confirmed, says: "is alive"},
	{name: "a volume in the directory", node: on(dead, func(s scene) { s.Host.Directories[0].Mounts = []node.Mount{{Path: "/v", Foreign: true}} }),
		acts: step.MovesDir, want: confirmed, says: "to be unmounted"},
	{name: "an unrecorded directory", node: on(dead, unrecorded), acts: step.MovesDir, want: confirmed, says: "no record"},
	{name: "another runtime's address", node: on(untied, func(s scene) { s.Host.Reservations[0].Network = "custom" }),
		acts: step.RemovesNetwork, want: confirmed, says: "another runtime"},
	{name: "another cluster's service", node: on(untied), acts: step.DeregistersFromConsul, want: confirmed, says: "another cluster's"},
	{name: "a second client's network", node: on(untied, keepsNamespace), acts: step.RemovesNetwork, want: confirmed, says: "second client"},
	{name: "data that may return", node: on(rebooted), acts: step.EmptiesDir, want: confirmed, says: "without what they wrote"},
	{name: "a live task's directory", node: on(diskWiped), acts: step.EmptiesDir, want: confirmed, says: "is alive"},
	{name: "an unseen task's directory", node: on(diskWiped, procHidden), acts: step.EmptiesDir, want: confirmed, says: "may be alive"},
	{name: "a finished task's files", node: on(diskWiped, rebooted, taskEnded), acts: step.EmptiesDir, want: confirmed, says: "has finished"},
}
