//go:build e2e

package repair

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// shortages are the ways in which the disk at $1 can have no room, and the way back from each.
var shortages = map[string][2]string{
	"no bytes":  {"cat /dev/zero >$1/filler || true", "rm $1/filler"},
	"no inodes": {"mkdir $1/filler; i=0; while touch $1/filler/$i; do i=$((i+1)); done", "rm -r $1/filler"},
	"read-only": {"mount -o remount,ro $1", "mount -o remount,rw $1"},
}

// smallDisk is a client whose data directory is a filesystem of its own. Its config is elsewhere.
type smallDisk struct {
	*Target
	t        *testing.T
	shortage [2]string
}

func newSmallDisk(t *testing.T, root, name, shortage string) *smallDisk {
	dir := filepath.Join(root, name)
	hosttest.Sh(t, "mkdir "+dir+"; mount -t tmpfs -o size=1m,nr_inodes=40 data "+dir)
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	d := &smallDisk{&Target{Layout: node.Layout{DataDir: dir, StateDB: dir + "/state.db"}, Host: &host.Host{Host: machine.Host{Root: root}}}, t, shortages[shortage]}
	db, err := boltstate.Create(d.Layout.StateDB)
	must(t, err, db.Close())
	return d
}

func (d *smallDisk) fill() { hosttest.Sh(d.t, "set -- "+d.Layout.DataDir+"; "+d.shortage[0]) }
func (d *smallDisk) free() { hosttest.Sh(d.t, "set -- "+d.Layout.DataDir+"; "+d.shortage[1]) }

func (d *smallDisk) config(name string) string { return filepath.Join(d.Host.Root, name+".hcl") }

func (d *smallDisk) finish(run *Run, untilReboot bool) string {
	d.t.Helper()
	id, err := run.Finish()
	if must(d.t, err); id == "" || run.UntilReboot() != untilReboot {
		d.t.Fatalf("run %q is kept until the reboot: %t", id, run.UntilReboot())
	}
	return id
}

func (d *smallDisk) write(name string, untilReboot bool) string {
	d.t.Helper()
	run := d.Begin("repair")
	applyAll(d.t, run, writing(d.config(name)))
	return d.finish(run, untilReboot)
}

func (d *smallDisk) wantRuns(want ...string) {
	d.t.Helper()
	runs, err := d.Runs()
	var got []string
	for _, run := range runs {
		got = append(got, run.ID[:4]+" "+run.Status)
	}
	if must(d.t, err); !slices.Equal(got, want) {
		d.t.Fatalf("the runs are %q, want %q", got, want)
	}
}

func TestRunsOnAFullDisk(t *testing.T) {
	if hosttest.Sealed(t) == nil {
		return
	}
	for shortage := range shortages {
		t.Log(shortage)
		root := t.TempDir()
		d, neighbour := newSmallDisk(t, root, "one", shortage), newSmallDisk(t, root, "two", shortage)
		first := d.write("first", false)
		straddling := d.Begin("repair")
		applyAll(t, straddling, writing(d.config("before")))
		d.fill()
		applyAll(t, straddling, writing(d.config("after")))
		d.finish(straddling, true)
		d.write("third", true)
		d.wantRuns("0001 applied", "0002 applied", "0003 applied")
		neighbour.wantRuns()
		if info, err := os.Stat(d.spareRunsDir()); err != nil || info.Mode().Perm() != 0o700 || !strings.HasPrefix(d.spareRunsDir(), root+"/run/statedoctor/") {
			t.Errorf("%s is %v (%v)", d.spareRunsDir(), info, err)
		}

		for _, id := range []string{first, "", ""} {
			_, err := d.Undo(t.Context(), id, false)
			must(t, err)
		}
		if left, _ := filepath.Glob(d.config("*")); len(left) > 0 {
			t.Errorf("the undos left %q", left)
		}
		d.free()
		d.write("fourth", false)
		d.wantRuns("0001 undone", "0002 undone", "0003 undone", "0004 applied")

		must(t, d.Expire(time.Now(), never))
		d.wantRuns("0001 undone", "0002 undone", "0003 undone", "0004 applied")
		if must(t, d.Expire(time.Now().Add(2*keepAge), never)); !isAbsent(d.spareRunsDir()) || !isAbsent(d.runsDir()) {
			t.Errorf("expiry left %q", hosttest.ListTree(t, root))
		}
	}
}

func TestAFixThatNeedsTheDiskFailsAlone(t *testing.T) {
	if hosttest.Sealed(t) == nil {
		return
	}
	for _, shortage := range []string{"no bytes", "no inodes"} {
		for _, backedUpEarlier := range []bool{false, true} {
			t.Log(shortage, backedUpEarlier)
			d := newSmallDisk(t, t.TempDir(), "data", shortage)
			original, _ := os.ReadFile(d.Layout.StateDB)
			unlock := lock(t, d.Target)
			run := d.Begin("repair")
			if backedUpEarlier {
				applyAll(t, run, upgrading())
			}
			before, _ := os.ReadFile(d.Layout.StateDB)
			d.fill()
			failures, err := run.Apply(t.Context(), []*Fix{upgrading(), writing(d.config("extra"))})
			if must(t, err, failures[1]); !errors.Is(failures[0], ErrNoBackup) || !strings.Contains(failures[0].Error(), "no space left") {
				t.Errorf("the edit gave %v", failures[0])
			}
			if _, err := d.Undo(t.Context(), "", false); err == nil || !strings.Contains(err.Error(), "another statedoctor") {
				t.Errorf("an undo of the unfinished run: %v", err)
			}
			id := d.finish(run, true)
			if now, _ := os.ReadFile(d.Layout.StateDB); !slices.Equal(now, before) {
				t.Error("state.db was changed")
			}
			if kept, _ := filepath.Glob(d.placeOf(id).spare + "/*"); len(kept) != 1 || filepath.Base(kept[0]) != journalName {
				t.Errorf("under /run: %q", kept)
			}

			d.free()
			_, err = d.Undo(t.Context(), "", false)
			must(t, err)
			if now, _ := os.ReadFile(d.Layout.StateDB); !slices.Equal(now, original) || !isAbsent(d.config("extra")) || !isAbsent(d.spareRunsDir()) {
				t.Errorf("the undo left %q", hosttest.ListTree(t, d.Host.Root))
			}
			unlock()
		}
	}
}
