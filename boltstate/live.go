package boltstate

import (
	"errors"
	"slices"
	"time"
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
	last, err := f.scan(position{}, t.add)
	if err != nil {
		return nil, err
	}
	t.state.Piecewise = true
	t.state.TxID, t.state.FileBytes = last.snapshot.txID(), last.snapshot.size
	t.state.UsedBytes = last.snapshot.size
	t.state.Damage, t.state.Lost = last.report()
	return t.finish()
}

// readWhole reads one transaction, or returns errOvertaken.
func (f *File) readWhole(opts ReadOptions) (*State, error) {
	s, err := f.settledSnapshot()
	if err != nil {
		return nil, err
	}
	first := newTree(s)
	first.abandon = func() bool { return !s.current() }
	t, err := first.tally(opts)
	var r *reading
	if err == nil && s.current() {
		r, err = finishReading(first, t, opts)
	}
	switch {
	case !s.current(), r == nil && err == nil:
		return nil, errOvertaken
	case err != nil:
		return nil, err
	}
	return r.state, nil
}

// settledSnapshot is takeSnapshot, except that without a lock it does not
// take a commit in progress, or a file that was just replaced, for damage.
func (f *File) settledSnapshot() (*snapshot, error) {
	for deadline := time.Now().Add(stallLimit); time.Now().Before(deadline); {
		s, err := takeSnapshot(f.file)
		if err != nil || f.mode != Live || len(s.headDamage()) == 0 {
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
		} else if s.current() {
			return s, nil
		}
	}
	return nil, ErrBusy
}

// scan visits the file from a position on, and returns a tree that has the
// damage met on the way. In Live mode an entry is visited only once it is
// known to be whole; when a commit intervenes, the scan resumes at that entry
// in the new transaction.
func (f *File) scan(from position, visit visitor) (*tree, error) {
	var damage []Damage
	var lost []Loss
	for progressed := time.Now(); time.Since(progressed) < stallLimit; {
		s, err := f.settledSnapshot()
		if err != nil {
			return nil, err
		}
		t := newTree(s)
		// confirm accepts what has been read so far, damage included.
		confirm := func() error {
			if f.mode == Live && !s.current() {
				return errOvertaken
			}
			damage, lost = append(damage, t.damage...), append(lost, t.lost...)
			t.damage, t.lost = nil, nil
			return nil
		}
		var visitErr error
		err = t.scan(from, func(top, entry *item) error {
			if err := confirm(); err != nil {
				return err
			}
			from = position{slices.Clone(top.key), []byte{}}
			if entry != nil {
				from.entry = after(entry.key)
			}
			visitErr = visit(top, entry)
			progressed = time.Now()
			return visitErr
		})
		if visitErr != nil {
			return nil, visitErr
		}
		if !errors.Is(err, errOvertaken) && confirm() == nil {
			t.damage, t.lost = damage, lost
			return t, err
		}
	}
	return nil, ErrBusy
}
