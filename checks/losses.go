package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file has what the checks of a running task's mounts, volumes and files share.

// damagedTask is a running task that has lost a mount, a volume or a file.
type damagedTask struct {
	node.TaskLosses
	node  *node.Node
	alloc *node.Alloc
	task  *boltstate.Task
}

// eachLoss makes a check's function from a rule about one loss. The rule returns a zero Finding for one that is not its own.
func eachLoss(rule func(damagedTask, node.Loss) Finding) func(*node.Node, func(Finding)) {
	return func(n *node.Node, found func(Finding)) {
		for _, losses := range n.Host.Losses {
			a := n.Alloc(losses.AllocID)
			if a == nil || !a.Ours() || !a.MeantToRun() || a.Corrupt() || a.Local.Task(losses.Task) == nil || !a.SeenRunning(losses.Task) {
				continue
			}
			t := damagedTask{losses, n, a, a.Local.Task(losses.Task)}
			t.Lost = slices.DeleteFunc(slices.Clone(t.Lost), t.mayYetCome)
			for _, loss := range t.Lost {
				if f := rule(t, loss); f.Severity != "" {
					f.AllocID, f.Task = a.ID, t.Task
					found(f)
				}
			}
		}
	}
}

// mayYetCome reports whether a missing thing is no loss: the agent or the task has not had time to make it, or this release makes none.
func (t damagedTask) mayYetCome(loss node.Loss) bool {
	n := t.node
	agent, runs := n.Agent()
	settled := runs && n.Live && !agent.Started.IsZero() && n.Now.Sub(agent.Started) >= node.SettleTime
	switch {
	case loss.Of == node.AssetAPISocket:
		return !settled || node.HasTaskAPI.In(n.ClientVersion()) != node.Yes
	case loss.Of == node.AssetMeshSocket:
		return !settled
	case loss.How == node.Expired:
		return !settled || n.Now.Sub(loss.Since) < node.SettleTime
	case loss.Of == node.AssetPluginSocket:
		return n.Now.Sub(t.task.StartedAt) < pluginStart && !slices.ContainsFunc(t.task.Events, func(e boltstate.Event) bool {
			return e.Type == pluginHealthy && e.Time.After(t.task.StartedAt)
		})
	case loss.Of == node.AssetFolder && loss.Name == node.FolderPrivate:
		return node.HasPrivateDir.In(n.ClientVersion()) != node.Yes
	}
	return false
}

// finding makes a finding about the task. Its message is the task's name, and then says.
func (t damagedTask) finding(severity Severity, subject, says string, evidence ...string) Finding {
	return Finding{Severity: severity, Subject: t.Task + "/" + subject, Message: "Task " + t.Task + " " + says + ".", Evidence: evidence}
}

// replace advises a new allocation, for what the agent sets up only once.
func (t damagedTask) replace(f Finding, first string) Finding {
	f.Advice, f.Commands = first+"A restart of the task would not mend it, and a new allocation does.", []string{stopCommand(t.alloc)}
	return f
}

// restart advises a restart of the task, for what its driver sets up at each start.
func (t damagedTask) restart(f Finding, advice string) Finding {
	f.Advice, f.Commands = advice, []string{restartTaskCommand(t.alloc, t.Task)}
	return f
}
