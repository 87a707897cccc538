package checks

import (
	"path"
	"strconv"

	"github.com/statedoctor/statedoctor/internal/node"
)

// This file has the part of alloc.lost-mounts that is about running tasks.

// isMountLoss tells the losses of alloc.lost-mounts from those of task.lost-files.
func isMountLoss(loss node.Loss) bool {
	inMemory := loss.Name == node.FolderSecrets || loss.Name == node.FolderPrivate
	return loss.Of == node.AssetSystemMount || loss.Of == node.AssetFolder && (inMemory || loss.How != node.Missing && loss.How != node.Replaced)
}

// folderPath is where one of the task's folders is on the host.
func (t damagedTask) folderPath(folder string) string {
	if folder == node.FolderShared || path.Dir(folder) == node.FolderShared {
		return path.Join(t.node.AllocPath(t.AllocID), folder)
	}
	return path.Join(t.node.AllocPath(t.AllocID), t.Task, folder)
}

func folderName(folder string) string {
	switch folder {
	case node.FolderTask:
		return "directory"
	case node.FolderShared:
		return "shared /alloc"
	}
	return folder + " folder"
}

func (t damagedTask) mountTable() string { return "/proc/" + strconv.Itoa(t.PID) + "/mountinfo" }

func lostMount(t damagedTask, loss node.Loss) Finding {
	if !isMountLoss(loss) {
		return Finding{}
	}
	if loss.Of == node.AssetSystemMount {
		f := t.finding(Error, loss.Name[1:], "runs without its "+loss.Name, t.mountTable()+" has no mount there")
		// A privileged container may unmount these to write its own, as a VPN client does.
		if path.Dir(loss.Name) == "/etc" && !node.DriverNamed(t.task.Driver).Chroot {
			f.Severity = Notice
		}
		return t.restart(f, "The driver mounts it at each start of the task.")
	}
	// What the host alone shows has a finding already.
	dir, _ := t.alloc.TaskDir(t.Task)
	if loss.Name == node.FolderShared && dir.RunsWithoutShared {
		return Finding{}
	}
	what, onHost, gone := folderName(loss.Name), t.folderPath(loss.Name), t.goneWith(loss.Name)
	f := t.finding(Error, loss.Name, "does not see the "+what+" that the agent writes to", t.mountTable()+" has another one than "+onHost)
	switch loss.How {
	case node.NotInTask:
		f = t.finding(Error, loss.Name, "runs without its "+what, t.mountTable()+" has no mount of "+onHost)
	case node.Deleted:
		f = t.finding(Error, loss.Name, "has a "+what+" that was deleted on the host, so it is empty and takes no files", t.mountTable()+" has it as deleted")
	case node.Unmounted:
		f = t.finding(Warning, loss.Name, "has no tmpfs on its "+what+", so what is written there goes to the disk", "nothing is mounted at "+onHost)
		if len(gone) == 0 && dir.Secrets.Files > 0 {
			return Finding{}
		}
	case node.Replaced:
		f = t.finding(Error, loss.Name, "has lost what was in its "+what, "what is mounted at "+onHost+" is not the tmpfs that Nomad made")
	case node.NotOnHost:
		if f.Evidence = []string{"the task has the mount, and the agent has nothing mounted for it"}; loss.Name == node.FolderShared {
			f = t.finding(Warning, loss.Name, "will have an empty /alloc when it next restarts", f.Evidence...)
		}
	}
	switch {
	case loss.Name == node.FolderPrivate:
		// Only the agent reads it.
		f.Severity = Warning
	case loss.Name != node.FolderSecrets:
	case loss.How == node.Unmounted && len(gone) > 0:
		f.Severity, f.Message = Error, "Task "+t.Task+" has lost the tmpfs of its secrets folder, and what was in it."
	case (loss.How == node.NotOnHost || loss.How == node.Detached) && !loss.Renewed:
		// It still has its files, and the agent has none to change.
		f.Severity = Warning
	}
	f.Evidence = append(f.Evidence, describeGone(gone)...)
	return t.replace(f, "")
}
