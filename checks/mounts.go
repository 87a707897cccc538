package checks

import (
	"path"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

const remountLimits = "You only get advice if a task of the allocation may be running, if a symlink or a file is in place of a mount " +
	"point, or if statedoctor has a mount namespace of its own, as in a unit with PrivateMounts, PrivateTmp or ProtectSystem."

var allocLostMounts = Check{
	ID:    "alloc.lost-mounts",
	Title: "a task has lost its /alloc, its tmpfs or another of its own mounts",
	Finds: "A task's mounts are gone, as after a reboot. Nomad does not make them a second time, so an exec or java task runs " +
		"with an empty /alloc, and an artifact that was fetched into the secrets folder is missing. It also finds a running " +
		"task of any driver that lacks its tmpfs, /proc or /dev, or whose /alloc, /local or /secrets is not the folder that the " +
		"agent writes to. An artifact counts as being in the secrets folder only if its destination says so. The mounts inside " +
		"a gVisor or Kata container, or of a task that changes its own root, are not seen.",
	Fixes: "The shared folder is mounted on /alloc again, which is safe, unless the mount would hide files that the task has " +
		"written there. Having the agent fetch the artifact again needs confirming, since the task fails if its source is gone. " +
		"If your tasks need theirs at every start, put allow = [\"alloc.lost-mounts\"] in the settings file. " + remountLimits,
	Symptom: "after a reboot, a task finds /alloc empty",
	needs:   node.State | node.Processes | node.Mounts | node.Directories,
	start:   atStart{from: Notice, harm: mountsHarm},
	breaks:  Error,
	run: func(n *node.Node, found func(Finding)) {
		eachUnmounted(lostShared)(n, found)
		eachUnmounted(lostArtifact)(n, found)
		eachLoss(lostMount)(n, found)
	},
}

func lostShared(u unmountedTask, found func(Finding)) {
	point := path.Join(u.Path, "alloc")
	f := Finding{Severity: Error, Subject: u.Task, Evidence: []string{"nothing is mounted at " + point}}
	switch {
	case u.RunsWithoutShared:
		f.Message = "Task " + u.Task + " runs without the allocation's shared /alloc."
		u.adviseReplacing(&f, "What it has written to /alloc is in "+point+", where no other task sees it.")
	case !u.stopped():
		return
	case u.SharedCovered:
		f.Message = "Task " + u.Task + " will run without the allocation's shared /alloc."
		u.adviseReplacing(&f, "A mount would hide what it wrote to "+point+
			". Move those files to "+path.Join(path.Dir(u.Path), "alloc")+" before the agent starts, and scan again.")
	case u.SharedUnmounted && u.task.DirBuilt:
		f.Message = "Task " + u.Task + " will run with an empty /alloc."
		u.offer(&f, u.WhyNotMount(), "mount the shared folder on its /alloc", step.List{step.MountShared{Dir: u.TaskDir}})
	default:
		return
	}
	found(f)
}

func lostArtifact(u unmountedTask, found func(Finding)) {
	// A file of the task's own on the disk may be the artifact.
	gone := u.ArtifactGone || u.SecretsUnmounted && u.Secrets.Own == 0
	if t := u.task; !gone || !t.FetchesSecrets || t.WillFetch || !t.DirBuilt || t.State == boltstate.TaskDead || !u.stopped() {
		return
	}
	secrets := path.Join(u.Path, "secrets")
	f := Finding{
		Severity: Error, Subject: u.Task + "/secrets", Evidence: []string{secrets + " has none but Nomad's own files"},
		Message: "Task " + u.Task + " will run without the artifact that was in its secrets folder.",
	}
	var mount step.List
	if u.SecretsUnmounted {
		mount = u.remountSecrets()
	}
	u.offer(&f, u.whyNotMountSecrets(), "have the agent fetch the artifact again", mount, step.Edits(boltstate.RefetchSecrets(u.AllocID, u.Task)))
	found(f)
}

var allocSecretsOnDisk = Check{
	ID:    "alloc.secrets-on-disk",
	Title: "a task's secrets will be, or have been, written to the disk",
	Finds: "A task's secrets folder is no longer a tmpfs, as after a reboot. Before Nomad " + node.RemountsSecrets.Since() + " its " +
		"tokens and rendered templates are then written to the disk, and a task that is not root cannot write to the folder. " +
		"Secrets that a finished allocation left on the disk are not reported.",
	Fixes: "The secrets on the disk are deleted, the tmpfs is mounted again, and the agent is told to write its own files " +
		"there again. A Vault token is moved into the tmpfs. This is safe, but needs confirming if Nomad would not write one of " +
		"those files again. The files are unlinked, not overwritten, and undo cannot bring them back: change any secret that " +
		"must never have been on a disk. " + remountLimits + " The same goes for a Podman task with recover_stopped = true and no " +
		"bridge or CNI network. Drivers before 0.5.0 have that on by default, which statedoctor cannot see, so set it in the " +
		"config either way.",
	Symptom: "after a reboot, a task's secrets folder is not a tmpfs",
	needs:   node.State | node.Processes | node.Mounts | node.Directories,
	start:   atStart{from: Notice, harm: secretsHarm},
	run: eachUnmounted(func(u unmountedTask, found func(Finding)) {
		f := Finding{Severity: Warning, Subject: u.Task, Evidence: []string{"no tmpfs is mounted at " + path.Join(u.Path, "secrets")}}
		switch {
		case u.Secrets.Files > 0:
			f.Message = "Task " + u.Task + " has " + text.Count(u.Secrets.Files, "secret file") + " on the disk."
		case u.SecretsUnmounted && u.stopped() && u.task.DirBuilt:
			f.Message = "The secrets of task " + u.Task + " will be written to the disk."
			if node.RemountsSecrets.In(u.node.ClientVersion()) == node.Yes {
				f.Severity, f.Message = Notice, "Nomad before "+node.RemountsSecrets.String()+" would write the secrets of task "+u.Task+" to the disk."
			}
		default:
			return
		}
		if u.stopped() {
			u.offer(&f, u.whyNotMountSecrets(), "mount the tmpfs on its secrets folder", u.remountSecrets())
		} else {
			u.adviseReplacing(&f, "Nothing is changed under a task that may be running. Change any secret that must never have been on a disk.")
		}
		found(f)
	}),
}

// unmountedTask is a task that the agent may run, and whose directory lacks a mount.
type unmountedTask struct {
	node.TaskDir
	node  *node.Node
	alloc *node.Alloc
	task  *boltstate.Task
}

func eachUnmounted(rule func(unmountedTask, func(Finding))) func(*node.Node, func(Finding)) {
	return eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		unwanted := a.Finished() || a.Server != nil && !a.Server.Wanted() && !a.Disconnected()
		if !a.WillRestore() || a.Corrupt() || unwanted {
			return
		}
		for _, d := range a.TaskDirs() {
			// A finished lifecycle task runs again if all tasks are restarted.
			if t := a.Local.Task(d.Task); t != nil && (t.State != boltstate.TaskDead || !t.RunComplete || d.Secrets.Files > 0) {
				rule(unmountedTask{d, n, a, t}, func(f Finding) {
					f.Task = t.Name
					found(f)
				})
			}
		}
	})
}

// stopped reports whether neither the agent nor the allocation is seen to run. One that
// runs may have mounts that cannot be seen from here, in a mount namespace of its own.
func (u unmountedTask) stopped() bool {
	return u.node.Lacks(node.Stopped) == "" && u.alloc.Alive() != node.Yes
}

func (u unmountedTask) adviseReplacing(f *Finding, first string) {
	f.Advice = first + " A new allocation would have all its mounts."
	f.Commands = []string{stopCommand(u.alloc)}
}

func (u unmountedTask) remountSecrets() step.List {
	return step.RemountSecrets(u.alloc, u.node.SecretsMount(u.TaskDir, u.task.SecretsMB))
}

func (u unmountedTask) whyNotMountSecrets() string {
	if u.Secrets.Files > 0 && u.alloc.RevivesContainer(u.Task) {
		return "with recover_stopped, the Podman driver starts the old container before the agent has written its secrets again"
	}
	return u.WhyNotMount()
}

// offer gives a finding its fix, unless there is an obstacle.
func (u unmountedTask) offer(f *Finding, obstacle, summary string, parts ...step.List) {
	if obstacle != "" {
		u.adviseReplacing(f, "Nothing is mounted for it: "+obstacle+".")
		return
	}
	f.Fix = gate.Propose(summary, parts...)
}

func mountsHarm(_ Start, f Finding, a *node.Alloc) Effect {
	v := Effect{Harm: Fails, Why: clause(f.Message)}
	task, _, _ := strings.Cut(f.Subject, "/")
	switch {
	case a.Local.Task(task).State == boltstate.TaskDead:
		return Effect{}
	case a.SeenRunning(task):
		// It has done without them so far.
		v.Harm = NoHarm
	case f.Fix == nil:
		v.Why += ", which the hooks cannot mend"
	}
	return v
}

func secretsHarm(_ Start, f Finding, a *node.Alloc) Effect {
	if f.Severity == Notice || a.Local.Task(f.Subject).State == boltstate.TaskDead {
		return Effect{}
	}
	return Effect{Why: "its secrets are on the disk and not in memory"}
}
