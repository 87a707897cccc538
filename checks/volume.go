package checks

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var volumeMissingRecord = Check{
	ID:    "volume.missing-record",
	Title: "state.db lacks a dynamic host volume that the servers say is here",
	Finds: "The record of a dynamic host volume is lost, as after state.db was deleted. The agent no longer offers the volume " +
		"and kills any live task that uses it, and nothing that needs it can be placed. Its data is still on the disk. With " +
		"ACLs on and no token that has host-volume-read, the volume is seen only until the agent next starts.",
	Fixes: "The record is written from the servers' copy, if the volume's path exists. The data is never touched. This is safe, " +
		"but needs confirming if the node has a volume plugin other than mkdir and there is no token with which to ask which " +
		"plugin made the volume.",
	Symptom: "host volume validation error: missing NAME",
	needs:   node.State | node.Server,
	start:   atStart{from: Notice, harm: volumeHarm},
	run: func(n *node.Node, found func(Finding)) {
		for _, v := range n.Cluster.Volumes {
			if v.ID == "" || n.StoresVolume(v.ID) || slices.Contains(n.Cluster.GoneVolumes, v.ID) || n.Copied != "" {
				continue
			}
			f := Finding{
				Severity: Error, Subject: v.Name,
				Message:  "The agent has lost its record of this host volume, and will not offer it to any task.",
				Evidence: []string{"the server has volume " + v.ID + " at " + v.Path, "state.db has no record of it"},
			}
			// In a file that has the agent's other records, this one may have been deleted as a ghost.
			if !v.Read && n.State.HasNodeMeta && mayUseVolume(n, v.Name) == nil {
				f.Severity, f.Advice = Notice, "Nothing here uses it. If it was not deleted on purpose, scan again with a token that has host-volume-read."
			} else if f.Advice = whyNotRecord(n, v); f.Advice == "" {
				f.Fix = gate.Propose("record the host volume in state.db", recordVolume(n, v))
			}
			found(f)
		}
	},
}

// whyNotRecord is the advice for a dynamic volume whose record must not be written, and else empty.
func whyNotRecord(n *node.Node, v node.HostVolume) string {
	switch {
	case n.StoresVolume(v.ID):
		return "Its record cannot be used. See db.bad-record."
	case n.StoresVolumeNamed(v.Name):
		return "Another volume in state.db has its name. See volume.ghost."
	case v.Absent:
		// Given the record, a plugin would make an empty volume, and tasks would start on that.
		return "Its path is not there. Mount or restore it and scan again, or delete the volume and create it afresh."
	case v.Plugin != "" && !slices.Contains(n.Cluster.Node.VolumePlugins, v.Plugin):
		// One record with a missing plugin keeps the agent from offering any dynamic volume.
		return "The node lacks its plugin, " + v.Plugin + ". Install that, start the agent once, and scan again."
	}
	return ""
}

// recordVolume stores a volume whose plugin is unknown as a registered one. That loses
// nothing with mkdir, which has no work to do for a directory that exists.
func recordVolume(n *node.Node, v node.HostVolume) step.List {
	var risks step.Act
	if !v.Read && slices.ContainsFunc(n.Cluster.Node.VolumePlugins, func(name string) bool { return name != node.MkdirPlugin }) {
		risks = step.GuessesVolume
	}
	return step.RiskyEdits(risks, boltstate.WriteHostVolume(v.ID, v.Record))
}

var volumeGhost = Check{
	ID:    "volume.ghost",
	Title: "state.db has a dynamic host volume that the servers do not know",
	Finds: "Only state.db remembers a dynamic host volume, as after the servers were rebuilt. It cannot be used or deleted, " +
		"and no other volume on this node can take its name. With ACLs on, this check needs a token with host-volume-read. If " +
		"that token's policy has a narrower rule for the volume's namespace, a sound volume can be reported: check with `nomad " +
		"volume status` before you confirm.",
	Fixes: "The record is deleted, and the data stays where it is. This needs confirming. While an unfinished allocation asks for " +
		"the volume, you only get advice.",
	Symptom: "volume name already exists on this node",
	needs:   node.State | node.Server,
	run: func(n *node.Node, found func(Finding)) {
		for _, v := range n.State.HostVolumes {
			i := slices.IndexFunc(n.State.VolumeNames, func(name boltstate.VolumeName) bool { return name.ID == v.ID })
			if i < 0 || !slices.Contains(n.Cluster.GoneVolumes, v.ID) {
				continue
			}
			name := n.State.VolumeNames[i].Name
			f := Finding{
				Severity: Warning, Subject: name,
				Message:  "The servers do not know this host volume, and its record keeps any other from taking the name.",
				Evidence: []string{"the servers have no volume with the ID " + v.ID, "its data is at " + v.Path},
			}
			if user := mayUseVolume(n, name); user != nil {
				f.Advice = "Allocation " + text.ShortID(user.ID) + " may use it, and would be killed without it. Scan again once that has ended."
			} else {
				f.Fix = gate.Propose("delete the volume's record, and leave its data", step.Edits(boltstate.Delete(v.Record())))
			}
			found(f)
		}
	},
}

// mayUseVolume returns an allocation that may need the host volume of this name.
func mayUseVolume(n *node.Node, name string) *node.Alloc {
	for _, a := range n.Allocs() {
		if a.Server == nil && a.WillRestore() && !a.Dead() || a.Server != nil && !a.Dead() && slices.Contains(a.Server.HostVolumes, name) {
			return a
		}
	}
	return nil
}

var volumeStaleClaim = Check{
	ID:    "volume.stale-claim",
	Title: "a finished allocation still has a CSI volume mounted",
	Finds: "A CSI volume is still mounted for an allocation that has ended and that the agent will not restore, as when " +
		"state.db was lost and the node was marked down. The servers keep the allocation's claim, so a replacement that needs " +
		"the volume cannot be placed. The check goes by the mount, so it does not see a claim after a reboot.",
	Fixes: "You get advice, since only the volume's plugin may unmount it, through a running agent. Once none of the allocation's " +
		"tasks is alive, the servers' garbage collector frees both the mount and the claim.",
	Symptom: "CSI volume ID has exhausted its available writer claims",
	needs:   provesDeath | node.Mounts | node.Directories,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if !a.Finished() || a.WillRestore() {
			return
		}
		for _, volume := range mountedCSIVolumes(a) {
			f := Finding{
				Severity: Warning, Subject: volume,
				Message:  "Its CSI volume is still mounted here, and its claim may keep a replacement from being placed.",
				Evidence: []string{serverSays(a), "the volume is mounted for it, and the agent will not restore it"},
				Advice:   "A task of it may still be using the volume, and must end first. See host.orphan-process.",
			}
			if a.Dead() {
				f.Evidence = append(f.Evidence, nothingAlive)
				// `nomad volume detach` would be narrower, but Nomad 1.11.3 refuses it with "Unknown allocation".
				f.Advice = "With the agent and the volume's plugin running, the servers' periodic garbage collection frees it, and the data stays. " +
					"This runs that now, and also has the servers forget every job and allocation that has ended:"
				f.Commands = []string{text.Command("nomad", "system", "gc")}
			}
			found(f)
		}
	}),
}

// mountedCSIVolumes returns the IDs of the volumes that are mounted for it, each at ID/USAGE in its folder.
func mountedCSIVolumes(a *node.Alloc) (ids []string) {
	for _, d := range a.Dirs {
		for _, m := range d.Mounts {
			below, inside := strings.CutPrefix(m.Path, d.Path+"/")
			if id, _, _ := strings.Cut(below, "/"); d.Kind == node.DirCSI && inside && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func volumeHarm(_ Start, f Finding, a *node.Alloc) Effect {
	if a.Server == nil || !slices.Contains(a.Server.HostVolumes, f.Subject) {
		return Effect{}
	}
	return Effect{Harm: Fails, Why: "the agent has lost its record of host volume " + f.Subject}
}
