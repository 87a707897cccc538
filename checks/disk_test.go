package checks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

const gib = 1 << 30

func oneDisk(disk node.Disk) bend {
	return func(s *scene) { s.Host.DataDisk, s.Host.AllocDisk = disk, disk }
}

func measured(s *scene) {
	s.Usage = []node.DirUsage{
		{Path: allocDir + "/" + webID, AllocID: webID, Bytes: 300 << 20, Inodes: 70},
		{Path: "/data/statedoctor", OnDataDisk: true, Bytes: 5 << 20, Partial: true},
	}
}

func TestDiskFull(t *testing.T) {
	roomyAllocDisk := func(s *scene) { s.Host.AllocDisk = node.Disk{Device: 2, Free: 50 * gib, Total: 100 * gib} }
	expect(t, diskFull, both(oneDisk(node.Disk{Free: gib / 2, Total: 100 * gib}), measured),
		verdict{name: "nearly full", want: "warning advice", says: "in use: 300 MiB of allocation aaaaaaaa (web)"},
		verdict{name: "old runs", want: "warning advice", says: "can be freed: at least 5 MiB of statedoctor's"},
		verdict{name: "a finished allocation", bend: finished, want: "warning advice", says: "can be freed: 300 MiB of 1 finished allocation"},
		verdict{name: "a forgotten one", bend: both(finished, forgotten, unrecorded), want: "warning advice", says: "300 MiB of 1 forgotten allocation"},
		verdict{name: "finished, for all that is known", bend: both(finished, procHidden), want: "warning advice", says: "in use: 300 MiB"},
		verdict{name: "full", bend: oneDisk(node.Disk{Total: gib}), want: "error advice", says: "is full"},
		verdict{name: "out of inodes", bend: oneDisk(node.Disk{Free: gib, Total: gib, Inodes: 5000}), want: "error advice", says: "in use: 70 inodes"},
		verdict{name: "only the data disk", bend: roomyAllocDisk, want: "warning advice"},
		verdict{name: "two disks", bend: func(s *scene) { s.Host.AllocDisk.Device = 2 }, want: "warning advice, warning advice"},
		verdict{name: "a large disk that is 95% used", bend: oneDisk(node.Disk{Free: 50 * gib, Total: 1000 * gib, FreeInodes: 20_000, Inodes: 1e6})},
		verdict{name: "a small disk that is half used", bend: oneDisk(node.Disk{Free: gib / 4, Total: gib / 2})},
		verdict{name: "its size is unknown", bend: oneDisk(node.Disk{})},
	)
}

func TestDiskFullLeadsWithTheLargestThing(t *testing.T) {
	const dir = allocDir + "/" + webID
	file := func(name string, mib int64) bend {
		return func(s *scene) {
			s.Usage[0].Largest = node.FileUsage{Path: dir + "/" + name, Bytes: mib << 20, Inode: 42}
		}
	}
	mounted := func(s *scene) { s.Host.Directories[0].Mounts = []node.Mount{{Path: dir + "/t/volume", Foreign: true}} }
	const find = "find " + dir + " -xdev -type f -inum 42 -path %s -exec truncate -c -s 0 '{}' +"
	const rmRuns = "rm -r --one-file-system -- /data/statedoctor"
	for name, c := range map[string]struct {
		bend                   bend
		thing, advice, command string
	}{
		"a running task's file": {file("alloc/data/export", 290), `the file "alloc/data/export" (290 MiB) of allocation aaaaaaaa (web)`,
			"not safe", fmt.Sprintf(find, dir+"/alloc/data/export")},
		"one with an odd name":         {file("t/$(x)'\n\x1b[2J\xff", 290), `"t/$(x)'\n\x1b[2J\xff"`, "not safe", fmt.Sprintf(find, `'`+dir+`/t/$(x)'\''***2J*'`)},
		"many small files":             {both(file("a", 1), besideAgent), "300 MiB of allocation aaaaaaaa", "not safe", "nomad alloc stop -namespace=default " + webID},
		"with no agent":                {file("a", 1), "300 MiB of allocation aaaaaaaa", "shows what", "du -x -h -d 2 -- " + dir},
		"larger backups":               {both(file("a", 290), func(s *scene) { s.Usage[1].Bytes = 400 << 20 }), "400 MiB of statedoctor's", "cannot be undone", rmRuns},
		"a file that is not the cause": {both(file("a", 290), oneDisk(node.Disk{Total: 100 * gib})), "5 MiB of statedoctor's", "cannot be undone", rmRuns},
		"a forgotten directory":        {both(finished, forgotten, unrecorded), "1 forgotten allocation", "for good", "rm -r --one-file-system -- " + dir},
		"one with a volume in it":      {both(finished, forgotten, unrecorded, mounted), "1 forgotten allocation", "host.leaked-dir", rmRuns},
	} {
		s := newScene()
		both(oneDisk(node.Disk{Total: gib}), measured, c.bend)(s)
		f := s.findings(diskFull)[0]
		if !strings.Contains(f.Message, c.thing) || !strings.Contains(f.Evidence[0], c.thing) || !strings.Contains(f.Advice, c.advice) || f.Commands[0] != c.command {
			t.Errorf("%s: %+v", name, f)
		}
		if strings.Contains(f.Advice, "not safe") != (c.advice == "not safe") {
			t.Errorf("%s: a task's data is offered: %s", name, f.Advice)
		}
	}
}

func TestDiskFullNamesTheCommands(t *testing.T) {
	s := newScene()
	both(oneDisk(node.Disk{Total: gib}), measured, finished, besideAgent)(s)
	want := []string{"nomad operator api '/v1/client/gc?node_id=" + nodeID + "'", "rm -r --one-file-system -- /data/statedoctor", "du -x -h -d 2 -- /data"}
	if got := s.findings(diskFull)[0].Commands; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFindingAboutTheNodeMustBeSeenTwice(t *testing.T) {
	s := newScene()
	readLive(s)
	s.Host.DataDisk = node.Disk{Free: 1 << 21, Total: 1 << 30}
	found := s.findings(diskFull)
	if len(found) != 1 || found[0].InQuestion() != s.Layout.DataDir {
		t.Fatalf("the first look gives %+v", found)
	}
	s.Changing = []string{found[0].InQuestion()}
	if found := s.findings(diskFull); len(found) > 0 {
		t.Errorf("only the second look showed %+v", found)
	}
}
