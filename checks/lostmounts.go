package checks

import (
	"path"
	"strconv"

	"github.com/statedoctor/statedoctor/internal/node"
)

// This file has the part of alloc.lost-mounts that is about running tasks, and volume.detached.

// isMountLoss tells the losses of alloc.lost-mounts from those of task.lost-files.
func isMountLoss(loss node.Loss) bool {
	inMemory := loss.Name == node.FolderSecrets || loss.Name == node.FolderPrivate
	return loss.Of == node.AssetSystemMount || loss.Of == node.AssetFolder && (inMemory || loss.How != node.Missing && loss.How != node.Replaced)
}

// folderPath is where one of the task's folders is on the host.
func (t lacking) folderPath(folder string) string {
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

func (t lacking) mountTable() string { return "/proc/" + strconv.Itoa(t.PID) + "/mountinfo" }

func lostMount(t lacking, loss node.Loss) Finding {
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

var volumeDetached = Check{
	ID:    "volume.detached",
	Title: "a running task's volume is not mounted, or no longer works",
	Finds: "A running task's host volume, CSI volume, device or bind mount was deleted, unmounted or replaced on the host, is " +
		"not mounted in the task, has turned read-only, or has lost its server or FUSE daemon, as when a CSI plugin restarts. " +
		"It is an error if the task cannot use its data now, and a warning if it still has what the host has lost, until it " +
		"restarts. A FUSE daemon that hangs can be missed.",
	Fixes:   "You get advice: put the path right on the host and restart the task, or for a CSI volume replace the allocation.",
	Symptom: "transport endpoint is not connected, or stale file handle",
	needs:   node.State | node.Processes,
	start:   atStart{harm: remains},
	breaks:  Error,
	run:     eachLoss(lostVolume),
}

func lostVolume(t lacking, loss node.Loss) Finding {
	what, known := map[node.Asset]string{
		node.AssetVolume: "volume", node.AssetCSIVolume: "CSI volume", node.AssetDevice: "device", node.AssetOtherMount: "bind mount",
	}[loss.Of]
	if !known {
		return Finding{}
	}
	var says string
	severity := Error
	switch loss.How {
	case node.Missing:
		says = "has a " + what + " that is gone from the host"
	case node.Deleted:
		says = "has a " + what + " that was deleted on the host, so it can neither read nor write there"
	case node.NotInTask:
		says = "runs without its " + what
	case node.Unmounted:
		says = "has an empty mount point in place of its " + what + ", so it writes to the host's own disk"
	case node.Stale:
		says = "has a " + what + " whose filesystem has lost its server or daemon, so every access fails"
	case node.ReadOnly:
		says = "has a " + what + " whose filesystem has turned read-only"
	case node.Hung:
		severity, says = Warning, "has a "+what+" whose filesystem does not answer"
	case node.NotOnHost:
		severity, says = Warning, "has a "+what+" that the host no longer has, and will lose it when it next restarts"
	default:
		severity, says = Warning, "has an earlier "+what+" than the one that is on the host now, and will change over when it next restarts"
	}
	f := t.finding(severity, what, says, t.mountTable()+" has the task's mounts")
	if loss.Name != "" {
		f.Subject, f.Evidence = t.Task+":"+loss.Name, append([]string{"on the host it is " + loss.Name}, f.Evidence...)
	}
	const save = "Copy out first anything that only the task still sees, through its root in /proc. "
	if loss.Of == node.AssetCSIVolume {
		return t.replace(f, save)
	}
	return t.restart(f, save+"Then make sure that the host has the right data at that path, mounted and writable. The task mounts it again when it restarts.")
}
