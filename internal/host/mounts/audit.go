package mounts

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// RunningTask is a task that was seen to run, with its records.
type RunningTask struct {
	Alloc *boltstate.Alloc
	*boltstate.Task
	// PID is its own process, and Executor its executor's, or 0.
	PID, Executor int
}

// Audit sets what each task sees against what the agent sees, and both against what the agent set up.
// It returns the tasks that lack something. agentPID is 0 if no agent runs. What cannot be read is left out.
func Audit(ctx context.Context, h *machine.Host, agentPID int, tasks []RunningTask) []node.TaskLosses {
	if !h.Live() {
		return nil
	}
	a := &auditor{host: h, hasAgent: agentPID != 0, now: time.Now(), views: map[string]*view{}, fstab: sync.OnceValue(func() []fstabLine { return readFstab(h) })}
	// It goes first so that it stands for its namespace, since any other process may end meanwhile.
	if own := a.viewOf(os.Getpid()); own != nil {
		own.root = ""
	}
	var audits []*taskAudit
	for _, task := range tasks {
		// With no agent, an executor still has the mounts of the one that started it.
		if agent := a.viewOf(cmp.Or(agentPID, task.Executor, os.Getpid())); agent != nil && ctx.Err() == nil {
			t := &taskAudit{auditor: a, RunningTask: task, agent: agent, judged: map[*Entry]bool{}}
			t.run()
			// The next task needs the room.
			t.own, t.judged, audits = nil, nil, append(audits, t)
		}
	}
	var found []node.TaskLosses
	for _, t := range audits {
		for _, asked := range t.asked {
			t.lose(asked.of, asked.name, cmp.Or(asked.verdict(ctx), asked.otherwise))
		}
		// Through a process that has ended, everything looks missing.
		if len(t.lost) > 0 && isLink(procPath(t.PID, "root")) && (t.agent.root == "" || isLink(t.agent.root)) {
			found = append(found, node.TaskLosses{AllocID: t.Alloc.ID, Task: t.Name, PID: t.PID, Lost: t.lost})
		}
	}
	return found
}

func isLink(name string) bool {
	_, err := os.Readlink(name)
	return err == nil
}

// auditor is one call of Audit.
type auditor struct {
	host *machine.Host
	// hasAgent says that an agent runs. One that stops takes its sockets with it.
	hasAgent bool
	now      time.Time
	views    map[string]*view
	fstab    func() []fstabLine
}

// viewOf is for a process of Nomad's own. Those share a few mount namespaces, and each is read once.
func (a *auditor) viewOf(pid int) *view {
	namespace, err := os.Readlink(procPath(pid, "ns/mnt"))
	if err != nil {
		return nil
	}
	v, known := a.views[namespace]
	if !known {
		if v = readView(pid); v != nil {
			v.home = v.mountOf(a.host.AllocDir)
		}
		a.views[namespace] = v
	}
	return v
}

// taskAudit is the look at one task.
type taskAudit struct {
	*auditor
	RunningTask
	agent *view
	// own is nil unless the task has a root of its own, as its driver laid it out.
	own *view
	// allocDir and dir are the allocation's directory and the task's, with no symlink.
	allocDir, dir string
	// judged has those of own's mounts that are known for what they are.
	judged map[*Entry]bool
	asked  []question
	lost   []node.Loss
}

// question is a probe of one of a task's assets.
type question struct {
	*probe
	of   node.Asset
	name string
	// otherwise is how it is lost, if at all, should its filesystem work.
	otherwise node.Lapse
}

func (t *taskAudit) run() {
	top, _, err := t.agent.resolve(t.host.AllocDir)
	if err != nil && !isMissing(err) || path.Base(t.Name) != t.Name {
		return
	}
	t.allocDir = path.Join(top, t.Alloc.ID)
	t.dir = path.Join(t.allocDir, t.Name)
	if _, err := t.agent.below(top, t.Alloc.ID+"/"+t.Name); err != nil {
		if isMissing(err) {
			t.lose(node.AssetFolder, node.FolderTask, node.Missing)
		}
		return
	}
	t.own = t.ownView()
	t.ownMounts()
	t.folders()
	t.volumes()
	t.files()
	t.program()
	t.otherMounts()
}

// lose notes a loss, unless how is empty or the thing has one already.
func (t *taskAudit) lose(of node.Asset, name string, how node.Lapse) {
	t.note(node.Loss{Of: of, Name: name, How: how, Renewed: how != "" && of == node.AssetFolder && name == node.FolderSecrets && t.renewsSecrets()})
}

func (t *taskAudit) note(loss node.Loss) {
	if loss.How != "" && !t.hasLost(loss.Of, loss.Name) {
		t.lost = append(t.lost, loss)
	}
}

func (t *taskAudit) hasLost(of node.Asset, name string) bool {
	return slices.ContainsFunc(t.lost, func(l node.Loss) bool { return l.Of == of && l.Name == name })
}

// bornSinceStart reports whether a folder on the host was made after the task started.
func (t *taskAudit) bornSinceStart(name string) bool {
	started := t.lastStart()
	return !started.IsZero() && bornAt(t.agent.root+name).After(started)
}

func (t *taskAudit) lastStart() time.Time {
	// A system job's task keeps its first StartedAt through a reboot.
	started := t.StartedAt
	for _, e := range t.Events {
		if e.Type == "Started" && e.Time.After(started) {
			started = e.Time
		}
	}
	return started
}
