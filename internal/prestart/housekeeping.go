package prestart

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
)

// errLeftForLater is why housekeeping was not done, or not finished.
const errLeftForLater = doctor.Refusal("there was no time before the start")

// slowDiskRate is a write speed, in bytes a second, that a backup is expected to reach.
const slowDiskRate = 50 << 20

// runInodes is more than a run takes for its folders, its backup and its journal.
const runInodes = 8

// backupState says whether the run has a copy of state.db from before its first edit.
type backupState int

const (
	noBackupYet backupState = iota
	backedUp
	// Once the backup is forgone it is never made, since a later copy would not show the file as it was before the
	// run.
	forgone
)

func changesStateDB(f *gate.Fix) bool { return slices.ContainsFunc(f.Steps(), step.ChangesStateDB) }

// roomForBackup reports whether a copy of state.db leaves running tasks enough of the disk.
func (p *hook) roomForBackup() bool {
	n, disk := p.Node(), p.Node().Host.DataDisk
	fits := n.State.FileBytes <= disk.Spare() && (disk.Inodes == 0 || disk.FreeInodes >= runInodes)
	return p.backup == backedUp || p.backup == noBackupYet && (n.NoStateDB || fits)
}

// fitBackup drops the backup from a fix that the start needs, if the disk has no room for one. An edit is one
// transaction, so only its undo is lost. A damaged file is always kept.
func (p *hook) fitBackup(f *gate.Fix) *gate.Fix {
	switch {
	case !changesStateDB(f):
		return f
	case p.roomForBackup() || len(p.Node().State.Damage) > 0:
		p.backup = backedUp
		return f
	case p.backup != forgone:
		p.backup = forgone
		p.Log.Printf(logs.Warning, "the disk is nearly full, so state.db is edited without a backup, and undo cannot revert that")
	}
	return f.WithoutBackup()
}

// fitUrgent fits a plan to the disk and the time. The agent itself reverts a deferral,
// which some nodes need at every start, so its backup is not worth a late start.
func (p *hook) fitUrgent(plan []result.Repair) []result.Repair {
	fit := p.fitBackup
	if p.backup == noBackupYet && p.backupTime() > max(p.Deadline.Left(), p.Deadline.ExitTime()) && !slices.ContainsFunc(plan, editsPermanently) {
		fit = (*gate.Fix).WithoutBackup
	}
	for i := range plan {
		plan[i].Fix = fit(plan[i].Fix)
	}
	return plan
}

// editsPermanently reports whether a fix changes state.db by more than a deferral.
func editsPermanently(r result.Repair) bool {
	return slices.ContainsFunc(r.Fix.Steps(), func(s step.Step) bool {
		edit, _ := s.(step.Edit)
		return step.ChangesStateDB(s) && edit.Edit.Op != boltstate.OpDeferServices
	})
}

func (p *hook) backupTime() time.Duration {
	return time.Duration(float64(p.Node().State.FileBytes) / slowDiskRate * float64(time.Second))
}

// housekeep applies the other safe fixes while the budget lasts.
func (p *hook) housekeep(ctx context.Context) error {
	if left := p.Deadline.Left(); left > 0 {
		p.Deadline.Limit(left + p.Deadline.ExitTime())
	}
	_, err := p.Run(ctx, doctor.Stage{
		Choose: p.fitHousekeeping,
		Limit: func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeoutCause(ctx, p.Deadline.Left(), errLeftForLater)
		},
		Look: func(ctx context.Context, _ []result.Repair) error {
			if p.Deadline.Left() <= 2*p.lookTook {
				return nil
			}
			return p.look(ctx, p.Deadline.Left())
		},
	})
	return err
}

// fitHousekeeping returns the fixes for which there is time and disk, and holds back the others.
func (p *hook) fitHousekeeping(allowed []result.Repair) (plan []result.Repair) {
	var aside setAsideSpace
	n, stale, measureUntil := p.Node(), p.Stale(), time.Now().Add(p.Deadline.Left()/3)
	for _, r := range allowed {
		var why string
		switch edits := changesStateDB(r.Fix); {
		case stale || p.Deadline.Left() <= 0 || edits && p.backup != backedUp && p.backupTime() > p.Deadline.Left():
			why = errLeftForLater.Error()
		case edits && !p.roomForBackup():
			why = "a backup of state.db would leave running tasks short of disk space"
		default:
			why = aside.take(n, r.Fix, measureUntil)
		}
		if why != "" {
			p.SetOutcome(r, result.Held, why)
		} else {
			plan = append(plan, r)
		}
	}
	return p.fitUrgent(plan)
}

// setAsideSpace counts the bytes that are set aside in place of being deleted. Without the fix, Nomad
// deletes a forgotten allocation's directory at the start, so keeping it must cost nothing.
type setAsideSpace struct{ taken int64 }

// take reserves room for those of a fix's directories that Nomad would delete, or says why there is none.
func (room *setAsideSpace) take(n *node.Node, f *gate.Fix, until time.Time) (why string) {
	size := room.taken
	for _, s := range f.Steps() {
		moved, _ := s.(step.SetAside)
		if !moved.UntilStart {
			continue
		}
		if time.Now().After(until) {
			return errLeftForLater.Error()
		}
		if size += sizeOf(moved.Dir.Path); size > min(step.KeepBytes, n.Host.AllocDisk.Spare()) {
			return "there is no room to keep its directory, which Nomad deletes at the start"
		}
	}
	room.taken = size
	return ""
}

// sizeOf treats a directory that cannot be measured quickly as too large to keep.
func sizeOf(dir string) int64 {
	size, complete, err := fsutil.TreeSize(dir, step.SizeEntries)
	if !complete && !errors.Is(err, fs.ErrNotExist) {
		return step.KeepBytes + 1
	}
	return size
}
