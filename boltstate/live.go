package boltstate

import (
	"errors"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

const (
	// wholeAttempts is how often a Live read tries for a single transaction.
	wholeAttempts = 3
	// stallLimit is how long a scan may go without finishing any entry.
	stallLimit = 10 * time.Second
	// settleTime lets a meta page that is half written be finished.
	settleTime = 20 * time.Millisecond
)

var errOvertaken = errors.New("overtaken by a commit")

// readLive reads a file that an agent may be committing to.
func (f *File) readLive(opts ReadOptions) (*State, error) {
	for range wholeAttempts {
		state, err := f.readWhole(opts)
		if !errors.Is(err, errOvertaken) {
			return state, err
		}
	}
	// A large, busy file has no gap between commits that is long enough.
	var t tally
	last, err := f.scan(pages.Position{}, t.add)
	if err != nil {
		return nil, err
	}
	t.state.Piecewise = true
	t.state.TxID, t.state.FileBytes = last.Snapshot.TxID(), last.Snapshot.Size
	t.state.UsedBytes = last.Snapshot.Size
	t.state.noteDamage(last)
	return t.finish()
}

// readWhole reads one transaction, or returns errOvertaken.
func (f *File) readWhole(opts ReadOptions) (*State, error) {
	s, err := f.settledSnapshot()
	if err != nil {
		return nil, err
	}
	first := pages.NewTree(s)
	t, err := tallyTree(first, opts, func() bool { return !s.Current() })
	var r *reading
	if err == nil && s.Current() {
		r, err = finishReading(first, t, opts)
	}
	switch {
	case !s.Current(), r == nil && err == nil:
		return nil, errOvertaken
	case err != nil:
		return nil, err
	}
	return r.state, nil
}

// settledSnapshot is takeSnapshot, except that without a lock it does not
// take a commit in progress, or a file that was just replaced, for damage.
func (f *File) settledSnapshot() (*pages.Snapshot, error) {
	for deadline := time.Now().Add(stallLimit); time.Now().Before(deadline); {
		s, err := pages.TakeSnapshot(f.file)
		if err != nil || f.mode != Live || len(s.HeadDamage()) == 0 {
			return s, err
		}
		time.Sleep(settleTime)
		if !f.stillNamed() {
			fresh, err := Open(f.name, Live)
			if err != nil {
				return nil, err
			}
			f.file.Close()
			*f = *fresh
		} else if s.Current() {
			return s, nil
		}
	}
	return nil, ErrBusy
}

// scan visits the file from a position on, and returns a tree that has the
// damage met on the way. In Live mode an entry is visited only once it is
// known to be whole; when a commit intervenes, the scan resumes at that entry
// in the new transaction.
func (f *File) scan(from pages.Position, visit pages.Visitor) (*pages.Tree, error) {
	var damage []pages.Damage
	var lost []pages.Loss
	for progressed := time.Now(); time.Since(progressed) < stallLimit; {
		s, err := f.settledSnapshot()
		if err != nil {
			return nil, err
		}
		t := pages.NewTree(s)
		// confirm accepts what has been read so far, damage included.
		confirm := func() error {
			if f.mode == Live && !s.Current() {
				return errOvertaken
			}
			damage, lost = append(damage, t.Damage...), append(lost, t.Lost...)
			t.Damage, t.Lost = nil, nil
			return nil
		}
		var visitErr error
		err = t.Scan(from, func(top, entry *pages.Item) error {
			if err := confirm(); err != nil {
				return err
			}
			from = pages.Position{Top: slices.Clone(top.Key), Entry: []byte{}}
			if entry != nil {
				from.Entry = pages.After(entry.Key)
			}
			visitErr = visit(top, entry)
			progressed = time.Now()
			return visitErr
		})
		if visitErr != nil {
			return nil, visitErr
		}
		if !errors.Is(err, errOvertaken) && confirm() == nil {
			t.Damage, t.Lost = damage, lost
			return t, err
		}
	}
	return nil, ErrBusy
}
