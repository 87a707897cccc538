package checks

import (
	"cmp"
	"path"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

const remountLimits = "As it does so, the agent runs chmod and chown as root. So if there is a symlink in a path that the agent would touch, " +
	"you only get advice, and if the agent would reset an owner or a mode, the fix needs confirming. A task that is still " +
	"running is reported and left alone."

var allocLostMounts = Check{
	ID:    "alloc.lost-mounts",
	Title: "a task has lost its /alloc, or an artifact in its secrets folder",
	Finds: "A task's mounts are gone, as after a reboot. Nomad does not make them a second time, so an exec or java task runs with " +
		"an empty /alloc, and an artifact that was fetched into the secrets folder is missing.",
	Fixes: "The agent is told to make the mounts again, and to fetch only the artifacts that are gone. This is safe. " +
		remountLimits,
	Symptom: "after a reboot, a task finds /alloc empty",
	needs:   node.State | node.Processes | node.Mounts | node.Directories,
	urgent:  always,
	run: eachUnmounted(func(u unmounted, found func(Finding)) {
		f := Finding{Severity: Error, Subject: u.Task}
		if u.SharedUnmounted {
			f.Evidence = []string{"nothing is mounted at " + path.Join(u.Path, "alloc")}
		}
		switch {
		case u.RunsWithoutShared:
			f.Message = "Task " + u.Task + " runs without the allocation's shared /alloc."
			u.adviseReplacing(&f, "What it has written to /alloc is in "+path.Join(u.Path, "alloc")+", where no other task sees it.")
		case !u.stopped():
			return
		case u.SharedCovered:
			f.Message = "Task " + u.Task + " will run without the allocation's shared /alloc."
			u.adviseReplacing(&f, "A mount would hide what it wrote to "+path.Join(u.Path, "alloc")+
				". Move those files to "+path.Join(path.Dir(u.Path), "alloc")+" before the agent starts, and scan again.")
		case !u.task.DirBuilt:
			return
		case u.SharedUnmounted:
			f.Message = "Task " + u.Task + " will run with an empty /alloc."
			u.remedy(&f)
		case u.task.FetchesSecrets && u.SecretsUnmounted:
			f.Message = "Task " + u.Task + " will run without the artifact that was in its secrets folder."
			f.Evidence = []string{u.noTmpfs()}
			u.remedy(&f)
		default:
			return
		}
		found(f)
	}),
}

var allocSecretsOnDisk = Check{
	ID:    "alloc.secrets-on-disk",
	Title: "a task's secrets will be, or have been, written to the disk",
	Finds: "A task's secrets folder is no longer a tmpfs, as after a reboot. Its tokens and rendered templates are then written to " +
		"the disk, and a task that is not root cannot write to the folder.",
	Fixes: "The secrets on the disk are deleted, and the agent is told to mount the tmpfs again. This is safe, but needs " +
		"confirming if Nomad would not write one of those files again. " + remountLimits,
	Symptom: "after a reboot, a task's secrets folder is not a tmpfs",
	needs:   node.State | node.Processes | node.Mounts | node.Directories,
	urgent:  always,
	run: eachUnmounted(func(u unmounted, found func(Finding)) {
		f := Finding{Severity: Warning, Subject: u.Task, Evidence: []string{u.noTmpfs()}}
		switch {
		case u.Secrets.Files > 0:
			f.Message = "Task " + u.Task + " has " + text.Count(u.Secrets.Files, "secret file") + " on the disk."
		case u.SecretsUnmounted && u.stopped() && u.task.DirBuilt:
			f.Message = "The secrets of task " + u.Task + " will be written to the disk."
			if node.RemountsSecrets.In(u.node.ClientVersion()) == node.Yes {
				f.Severity, f.Message = Notice, "Nomad before "+node.RemountsSecrets.Since()+" would write the secrets of task "+u.Task+" to the disk."
			}
		default:
			return
		}
		if u.stopped() {
			u.remedy(&f)
		} else {
			u.adviseReplacing(&f, "Nothing is changed under a task that may be running. Change any secret that must never have been on a disk.")
		}
		found(f)
	}),
}

// unmounted is a task that the agent may run, and whose directory lacks a mount.
type unmounted struct {
	node.TaskDir
	node  *node.Node
	alloc *node.Alloc
	task  *boltstate.Task
}

func eachUnmounted(rule func(unmounted, func(Finding))) func(*node.Node, func(Finding)) {
	return eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		unwanted := a.Finished() || a.Server != nil && !a.Server.Wanted() && !a.Disconnected()
		if !a.WillRestore() || a.Corrupt() || unwanted {
			return
		}
		for _, d := range a.TaskDirs() {
			// A finished lifecycle task runs again if all tasks are restarted.
			if t := a.Local.Task(d.Task); t != nil && (t.State != boltstate.TaskDead || !t.RunComplete || d.Secrets.Files > 0) {
				rule(unmounted{d, n, a, t}, found)
			}
		}
	})
}

// stopped reports whether neither the agent nor the allocation is seen to run. One that
// runs may have mounts that cannot be seen from here, in a mount namespace of its own.
func (u unmounted) stopped() bool {
	return u.node.Lacks(node.Stopped) == "" && u.alloc.Alive() != node.Yes
}

func (u unmounted) noTmpfs() string { return "no tmpfs is mounted at " + path.Join(u.Path, "secrets") }

func (u unmounted) adviseReplacing(f *Finding, first string) {
	f.Advice = first + " A new allocation would have all its mounts."
	f.Commands = []string{stopCommand(u.alloc)}
}

func (u unmounted) remedy(f *Finding) {
	obstacle := u.Obstacle
	if u.Symlink != "" {
		obstacle = u.SymlinkWarning()
	} else if u.alloc.RevivesContainer(u.Task) {
		obstacle = "with recover_stopped, the Podman driver starts the old container first, which would not see the new mounts"
	}
	if obstacle != "" {
		u.adviseReplacing(f, "The agent must not build the directory again: "+obstacle+".")
		return
	}
	if len(u.Changed) > 0 {
		folders := make([]string, len(u.Changed))
		for i, folder := range u.Changed {
			folders[i] = cmp.Or(folder, "the task's directory")
		}
		f.Evidence = append(f.Evidence, "the owner or mode is not the one that Nomad gives: "+text.Some(folders, 5))
	}
	f.Fix = gate.Propose("have the agent make the task's mounts again", step.Remount(u.TaskDir))
}
