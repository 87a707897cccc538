package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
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
	Fixes: "You get advice, with the largest thing to free first: finished allocations, forgotten directories, statedoctor's own " +
		"backups, or what fills a running allocation. Each comes with the command that frees it, and what that costs. Measuring " +
		"stops after 3 s, and is skipped whenever it would delay the agent's start.",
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
	m := measure{margin: disk.Margin()}
	if disk.Spare() >= 0 || disk.ShortOfInodes() && disk.FreeInodes < lastInodes && disk.Free >= lastBytes {
		left = fmt.Sprintf("%d of %d inodes are free", disk.FreeInodes, disk.Inodes)
		m = measure{inodes: true, margin: disk.InodeMargin()}
	}
	f.Message = "The disk of " + dir + " is nearly full: " + left + "."
	if disk.Spare() < 0 && disk.Free < lastBytes || disk.ShortOfInodes() && disk.FreeInodes < lastInodes {
		f.Severity, f.Message = Error, "The disk of "+dir+" is full, so nothing can be written to it: "+left+"."
	}

	usage := slices.DeleteFunc(m.largest(n.Usage), func(u node.DirUsage) bool { return !onDisk(u) })
	freeable, inUse := diskUsers(n, m, usage)
	if len(freeable) > 0 {
		f.Message += " The largest thing to free is " + freeable[0].what + "."
	}
	var advice []string
	for _, thing := range freeable {
		f.Evidence = append(f.Evidence, thing.state+": "+thing.what)
		if thing.command == "" {
			advice = append(advice, thing.advice)
			continue
		}
		advice = append(advice, "The "+ordinals[len(f.Commands)]+" command "+thing.advice)
		f.Commands = append(f.Commands, thing.command)
	}
	for _, u := range inUse[:min(len(inUse), 3)] {
		f.Evidence = append(f.Evidence, "in use: "+m.sum(u)+" of allocation "+allocOf(n, u))
	}
	if len(advice) == 0 && len(usage) > 0 {
		advice = append(advice, "statedoctor found no files of Nomad's that are safe to delete.")
	}
	f.Advice = strings.Join(append(advice, "The last command shows what else takes up the disk:"), " ")
	f.Commands = append(f.Commands, m.du(dir))
	return f
}

// With less than either of these free, a disk counts as full.
const (
	lastBytes  = 1 << 20
	lastInodes = 100
)

// ordinals has a word for each thing that diskUsers can give.
var ordinals = []string{"first", "second", "third", "fourth"}

// diskUser is something that takes up a disk, and the way to free it.
type diskUser struct {
	size        int64
	state, what string
	// advice goes on from "The first command", or is a sentence of its own if there is no command.
	advice, command string
}

// diskUsers gives what could be freed, and the other allocations, each with the largest first.
func diskUsers(n *node.Node, m measure, usage []node.DirUsage) (freeable []diskUser, inUse []node.DirUsage) {
	var finished, forgotten, runs []node.DirUsage
	for _, u := range usage {
		switch a := n.Alloc(u.AllocID); {
		case u.AllocID == "":
			runs = append(runs, u)
		case a == nil || !a.Dead() || a.DiskAwaited():
			inUse = append(inUse, u)
		case a.Local == nil && a.Gone:
			forgotten = append(forgotten, u)
		default:
			finished = append(finished, u)
		}
	}
	add := func(usage []node.DirUsage, what, advice, command string) {
		if len(usage) > 0 {
			freeable = append(freeable, diskUser{m.total(usage), "can be freed", m.sum(usage...) + " of " + what, advice, command})
		}
	}
	if what := text.Count(len(finished), "finished allocation"); n.AgentRuns() {
		add(finished, what, "has the agent delete finished allocations, with their logs.",
			text.Command("nomad", "operator", "api", "/v1/client/gc?node_id="+n.Identity.ID))
	} else {
		add(finished, what, "Only a running agent deletes finished allocations, when it collects garbage.", "")
	}
	// rm would follow a bind mount of the same filesystem into a volume's data.
	plain := slices.DeleteFunc(slices.Clone(forgotten), func(u node.DirUsage) bool {
		return slices.ContainsFunc(n.Alloc(u.AllocID).Dirs, func(d node.Directory) bool { return d.Unfamiliar || len(d.Mounts) > 0 })
	})
	if what := text.Count(len(forgotten), "forgotten allocation"); len(plain) == len(forgotten) {
		add(forgotten, what, "deletes the forgotten allocations' directories for good.", removing(forgotten))
	} else {
		add(forgotten, what, "A repair of host.leaked-dir sets the forgotten directories aside in its run, which can then be deleted.", "")
	}
	add(runs, "statedoctor's backups and the directories that it set aside", "deletes statedoctor's runs, which then cannot be undone.", removing(runs))
	slices.SortStableFunc(freeable, func(a, b diskUser) int { return cmp.Compare(b.size, a.size) })

	// A task's data is offered only if it is the largest thing, and large enough to end the shortage by itself.
	if len(inUse) > 0 {
		if live := liveData(n, m, inUse[0]); live.size >= max(m.margin, 1) && (len(freeable) == 0 || live.size > freeable[0].size) {
			return slices.Insert(freeable, 0, live), inUse[1:]
		}
	}
	return freeable, inUse
}

// liveData is what fills an allocation that may be running: one file, or else its whole directory.
func liveData(n *node.Node, m measure, u node.DirUsage) diskUser {
	const unsafe = " That is not safe: a task may need the data, and no copy is kept. Ask the job's owner, or make the disk larger instead."
	if file := u.Largest; !m.inodes && file.Bytes*2 >= u.Bytes && strings.HasPrefix(file.Path, u.Path+"/") {
		name := strconv.Quote(strings.TrimPrefix(file.Path, u.Path+"/"))
		return diskUser{
			file.Bytes, "in use", "the file " + name + " (" + text.Bytes(file.Bytes) + ") of allocation " + allocOf(n, u),
			"empties that file." + unsafe, emptying(u.Path, file),
		}
	}
	live := diskUser{m.of(u), "in use", m.sum(u) + " of allocation " + allocOf(n, u), "shows what takes up that allocation.", m.du(u.Path)}
	if a := n.Alloc(u.AllocID); a != nil && a.Server != nil && a.Server.Wanted() && n.AgentRuns() {
		live.advice = "stops that allocation and has it replaced. The agent then deletes its directory, unless its disk is sticky." + unsafe
		live.command = stopCommand(a)
	}
	return live
}

// emptying is a command that truncates the file, since deleting one that is open frees nothing. The task could put a
// symlink in its path at any time, so the command uses find, which follows none, and matches the inode as well as the name.
func emptying(dir string, file node.FileUsage) string {
	// Each character that a terminal or find's patterns would act on becomes a wildcard.
	pattern := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`\[]?`, r) {
			return '*'
		}
		return r
	}, file.Path)
	return text.Command("find", dir, "-xdev", "-type", "f", "-inum", strconv.FormatUint(file.Inode, 10), "-path", pattern,
		"-exec", "truncate", "-c", "-s", "0", "{}", "+")
}

func removing(usage []node.DirUsage) string {
	words := []string{"rm", "-r", "--one-file-system", "--"}
	for _, u := range usage {
		words = append(words, u.Path)
	}
	return text.Command(words...)
}

func allocOf(n *node.Node, u node.DirUsage) string {
	if a := n.Alloc(u.AllocID); a != nil {
		return text.Alloc(a.ID, a.Spec().Job)
	}
	return text.ShortID(u.AllocID)
}

// measure is what a disk is short of: bytes or inodes.
type measure struct {
	inodes bool
	// margin is how much of it should stay free.
	margin int64
}

func (m measure) of(u node.DirUsage) int64 {
	if m.inodes {
		return u.Inodes
	}
	return u.Bytes
}

func (m measure) total(usage []node.DirUsage) (total int64) {
	for _, u := range usage {
		total += m.of(u)
	}
	return total
}

func (m measure) sum(usage ...node.DirUsage) string {
	words := text.Bytes(m.total(usage))
	if m.inodes {
		words = text.Count(int(m.total(usage)), "inode")
	}
	if slices.ContainsFunc(usage, func(u node.DirUsage) bool { return u.Partial }) {
		return "at least " + words
	}
	return words
}

func (m measure) du(dir string) string {
	unit := "-h"
	if m.inodes {
		unit = "--inodes"
	}
	return text.Command("du", "-x", unit, "-d", "2", "--", dir)
}

func (m measure) largest(usage []node.DirUsage) []node.DirUsage {
	return slices.SortedFunc(slices.Values(usage), func(a, b node.DirUsage) int {
		return cmp.Or(cmp.Compare(m.of(b), m.of(a)), cmp.Compare(a.Path, b.Path))
	})
}
