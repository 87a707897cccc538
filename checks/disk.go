package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var diskFull = Check{
	ID:    "host.disk-full",
	Title: "the disk of the data directory or of the allocations is nearly full",
	Finds: "The disk has less than a tenth and less than 1 GiB free; or it has less than a twentieth of its inodes and fewer than " +
		"10,000 free. This becomes an error below 1 MiB or 100 inodes, when tasks cannot write and the agent cannot store their " +
		"state.",
	Fixes: "You get advice. It says how much space finished allocations, forgotten directories and statedoctor's own backups take, " +
		"gives the commands that free it, and lists the largest running allocations. Measuring stops after 3 s, and is skipped " +
		"whenever it would delay the agent's start.",
	Symptom: "no space left on device",
	needs:   node.Directories,
	run: func(n *node.Node, found func(Finding)) {
		data, allocs := n.Host.DataDisk, n.Host.AllocDisk
		shared := data.Device == allocs.Device
		if data.NearlyFull() {
			found(fullDisk(n, n.Layout.DataDir, data, func(u node.DirUsage) bool { return shared || u.OnDataDisk }))
		}
		if allocs.NearlyFull() && !shared {
			found(fullDisk(n, n.Layout.AllocDir, allocs, func(u node.DirUsage) bool { return !u.OnDataDisk }))
		}
	},
}

func fullDisk(n *node.Node, dir string, disk node.Disk, onDisk func(node.DirUsage) bool) Finding {
	f := Finding{Severity: Warning, Subject: dir}
	left := fmt.Sprintf("%s of %s is free", text.Bytes(disk.Free), text.Bytes(disk.Total))
	m := measure{func(u node.DirUsage) int64 { return u.Bytes }, text.Bytes}
	if disk.Spare() >= 0 {
		left = fmt.Sprintf("%d of %d inodes are free", disk.FreeInodes, disk.Inodes)
		m = measure{func(u node.DirUsage) int64 { return u.Inodes }, func(count int64) string { return text.Count(int(count), "inode") }}
	}
	f.Message = "The disk of " + dir + " is nearly full: " + left + "."
	if disk.Spare() < 0 && disk.Free < 1<<20 || disk.ShortOfInodes() && disk.FreeInodes < 100 {
		f.Severity, f.Message = Error, "The disk of "+dir+" is full, so nothing can be written to it: "+left+"."
	}

	var finished, forgotten, runs, others []node.DirUsage
	for _, u := range n.Usage {
		switch a := n.Alloc(u.AllocID); {
		case !onDisk(u):
		case u.AllocID == "":
			runs = append(runs, u)
		case a == nil || !a.Dead() || a.DiskAwaited():
			others = append(others, u)
		case a.Local == nil && a.Gone:
			forgotten = append(forgotten, u)
		default:
			finished = append(finished, u)
		}
	}
	var advice []string
	_, agentRuns := n.Agent()
	if len(finished) > 0 {
		f.Evidence = append(f.Evidence, "can be freed: "+m.sum(finished)+" of "+text.Count(len(finished), "finished allocation"))
		if advice = append(advice, "The running agent deletes finished allocations, with their logs, when it is asked to collect garbage."); agentRuns {
			f.Commands = append(f.Commands, text.Command("nomad", "operator", "api", "/v1/client/gc?node_id="+n.Identity.ID))
		}
	}
	if len(forgotten) > 0 {
		f.Evidence = append(f.Evidence, "can be freed: "+m.sum(forgotten)+" of "+text.Count(len(forgotten), "forgotten allocation")+": see host.leaked-dir")
		advice = append(advice, "A repair sets forgotten directories aside in its run, and they take up space until that is deleted.")
	}
	if len(runs) > 0 {
		f.Evidence = append(f.Evidence, "can be freed: "+m.sum(runs)+" of statedoctor's backups and the directories that it set aside")
		advice = append(advice, "Once statedoctor's runs are deleted, they cannot be undone.")
		words := []string{"rm", "-r", "--one-file-system", "--"}
		for _, u := range m.largest(runs) {
			words = append(words, u.Path)
		}
		f.Commands = append(f.Commands, text.Command(words...))
	}
	for _, u := range m.largest(others)[:min(len(others), 3)] {
		f.Evidence = append(f.Evidence, "in use: "+m.sum([]node.DirUsage{u})+" of allocation "+text.ShortID(u.AllocID)+jobOf(n.Alloc(u.AllocID)))
	}
	if len(advice) == 0 && len(n.Usage) > 0 {
		advice = append(advice, "statedoctor found no files of Nomad's that are safe to delete.")
	}
	f.Advice = strings.Join(append(advice, "The last command shows what else takes up the disk:"), " ")
	unit := "-h"
	if disk.Spare() >= 0 {
		unit = "--inodes"
	}
	f.Commands = append(f.Commands, text.Command("du", "-x", unit, "-d", "2", "--", dir))
	return f
}

func jobOf(a *node.Alloc) string {
	if a == nil || a.Spec().Job == "" {
		return ""
	}
	return " (" + a.Spec().Job + ")"
}

// measure is what a disk is short of: bytes or inodes.
type measure struct {
	of    func(node.DirUsage) int64
	words func(int64) string
}

func (m measure) sum(usage []node.DirUsage) string {
	total, bound := int64(0), ""
	for _, u := range usage {
		if total += m.of(u); u.Partial {
			bound = "at least "
		}
	}
	return bound + m.words(total)
}

func (m measure) largest(usage []node.DirUsage) []node.DirUsage {
	return slices.SortedFunc(slices.Values(usage), func(a, b node.DirUsage) int {
		return cmp.Or(cmp.Compare(m.of(b), m.of(a)), cmp.Compare(a.Path, b.Path))
	})
}
