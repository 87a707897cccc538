package checks

import "github.com/statedoctor/statedoctor/internal/node"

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
	start:   atStart{harm: unchangedByStart},
	breaks:  Error,
	run:     eachLoss(lostVolume),
}

func lostVolume(t damagedTask, loss node.Loss) Finding {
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
