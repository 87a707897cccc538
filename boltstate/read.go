package boltstate

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sourcegraph/conc/panics"
	"github.com/sourcegraph/conc/pool"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// ReadOptions adjusts Read.
type ReadOptions struct {
	// Progress, if set, is called now and then, never concurrently, with the
	// allocations read so far and their total. It starts over if the file
	// must be read again, and ends at the total even after an error.
	Progress func(done, total int)
}

// Read verifies every page and record, and decodes what State holds. Damage
// and bad records are not errors: Read returns all that it can reach or
// salvage, and the State says what is wrong. A panic in any of its goroutines
// is returned as an error.
func (f *File) Read(opts ReadOptions) (state *State, err error) {
	read := f.readLocked
	if f.mode == Live {
		read = f.readLive
	}
	err = catchPanic(func() (err error) {
		state, err = read(opts)
		return err
	})
	return state, f.wrap(err)
}

func catchPanic(fn func() error) (err error) {
	if caught := panics.Try(func() { err = fn() }); caught != nil {
		return fmt.Errorf("internal error: %w", caught.AsError())
	}
	return err
}

func (f *File) readLocked(opts ReadOptions) (*State, error) {
	s, err := pages.TakeSnapshot(f.file)
	if err != nil {
		return nil, err
	}
	r, err := readSnapshot(s, opts)
	if err != nil {
		return nil, err
	}
	if len(r.state.Damage) == 0 {
		f.verified = &s.Metas
	}
	return r.state, nil
}

// A reading is the outcome of reading one snapshot.
type reading struct {
	state *State
	// tree.again() goes over the same pages as the State was read from.
	tree    *pages.Tree
	salvage pages.Salvage
}

func readSnapshot(s *pages.Snapshot, opts ReadOptions) (*reading, error) {
	first := pages.NewTree(s)
	tally, err := tallyTree(first, opts, nil)
	if err != nil {
		return nil, err
	}
	return finishReading(first, tally, opts)
}

// finishReading follows the first pass with those that damage calls for.
func finishReading(first *pages.Tree, tally *tally, opts ReadOptions) (r *reading, err error) {
	r = &reading{tree: first}
	t, s := first, first.Snapshot
	if first.HasShared() {
		t = first.Again()
		if tally, err = tallyTree(t, opts, nil); err != nil {
			return nil, err
		}
	}
	if err := t.CheckFreelist(); err != nil {
		return nil, err
	}
	if len(t.Damage) > 0 && !tally.hasNomadBucket() && !wholeTreeLost(t) {
		if stale, err := readWithStaleRoot(s); stale != nil || err != nil {
			return stale, err
		}
	}
	if len(t.Lost) > 0 {
		if r.salvage, err = findSalvage(t); err != nil {
			return nil, err
		}
	}
	if len(r.salvage) > 0 {
		if tally, err = tallySalvaged(first.Again(), r.salvage); err != nil {
			return nil, err
		}
	}

	state := &tally.state
	state.TxID, state.FileBytes = s.TxID(), s.Size
	state.UsedBytes = t.UsedBytes()
	state.FreeBytes = s.Size - state.UsedBytes
	state.noteDamage(t)
	r.state, err = tally.finish()
	return r, err
}

func wholeTreeLost(t *pages.Tree) bool {
	return slices.ContainsFunc(t.Lost, func(l pages.Loss) bool { return len(l.Bucket) == 0 && l.From == "" && l.To == "" })
}

// readWithStaleRoot is for a damaged file whose top level is not Nomad's. It gives nil
// unless Nomad's records lie in the rest of the file, which is otherwise another program's.
func readWithStaleRoot(s *pages.Snapshot) (*reading, error) {
	r, err := readSnapshot(s.WithStaleRoot(), ReadOptions{})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(r.salvage.Names(), func(name pages.EntryName) bool { return isNomadBucket(name[0]) }) {
		return nil, nil
	}
	return r, nil
}

// tallyTree reads every record. Allocations are nearly all of a large file, so they are
// listed first and then read on several cores. It gives up if overtaken, which may be nil, says so.
func tallyTree(t *pages.Tree, opts ReadOptions, overtaken func() bool) (*tally, error) {
	total := &tally{}
	jobs, err := t.ScanAround(bucketAllocs, total.add)
	if err != nil {
		return nil, err
	}

	// Each worker may hold pages.MaxEntryBytes, which is the reason to have few.
	const maxWorkers, batch = 3, 64
	var (
		next atomic.Int64
		mu   sync.Mutex
		done int
	)
	handIn := func(own *tally, count int) {
		mu.Lock()
		defer mu.Unlock()
		total.absorb(own)
		if done += count; opts.Progress != nil {
			opts.Progress(done, len(jobs))
		}
	}
	work := func() error {
		w := t.NewWalker()
		for {
			start := int(next.Add(batch)) - batch
			if start >= len(jobs) {
				return nil
			}
			if overtaken != nil && overtaken() {
				return errOvertaken
			}
			var own tally
			share := jobs[start:min(start+batch, len(jobs))]
			for _, job := range share {
				if err := w.Resume(job, own.add); err != nil {
					return err
				}
			}
			handIn(&own, len(share))
		}
	}
	workers := pool.New().WithErrors().WithFirstError()
	for range min(runtime.GOMAXPROCS(0), maxWorkers, len(jobs)/batch+1) {
		workers.Go(func() error { return catchPanic(work) })
	}
	if err = workers.Wait(); err != nil && opts.Progress != nil {
		opts.Progress(len(jobs), len(jobs))
	}
	return total, err
}

// errFound ends a scan that was looking for one entry.
var errFound = errors.New("found")

// find visits one entry of a top-level bucket, if it is there.
func (f *File) find(bucket, key string, visit func(*pages.Item) error) error {
	_, err := f.scan(pages.Position{Top: []byte(bucket), Entry: []byte(key)}, func(top, entry *pages.Item) error {
		if entry == nil || string(top.Key) != bucket || string(entry.Key) != key {
			return errFound
		}
		return cmp.Or(visit(entry), errFound)
	})
	if errors.Is(err, errFound) {
		return nil
	}
	return f.wrap(err)
}

// EventMessages returns, by task, the message of each of its Events. They are
// free text and may hold secrets.
func (f *File) EventMessages(allocID string) (map[string][]string, error) {
	messages := map[string][]string{}
	err := f.find(bucketAllocs, allocID, func(entry *pages.Item) error {
		for _, task := range readAlloc(entry).alloc.Tasks {
			var state []byte
			if task.HasTaskState {
				state = entry.Child(taskPrefix + task.Name).Record(keyTaskState).Value
			} else if record := entry.Record(keyAlloc); record != nil {
				state = msgpack.Lookup(record.Value, "Alloc", "TaskStates", task.Name)
			}
			messages[task.Name] = newDecoder(state, taskRecords[keyTaskState].shape).eventMessages()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return messages, nil
}
