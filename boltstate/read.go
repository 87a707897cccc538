package boltstate

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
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
// salvage, and the State says what is wrong.
func (f *File) Read(opts ReadOptions) (*State, error) {
	if f.mode == Live {
		state, err := f.readLive(opts)
		return state, f.wrap(err)
	}
	s, err := takeSnapshot(f.file)
	if err != nil {
		return nil, f.wrap(err)
	}
	r, err := readSnapshot(s, opts)
	if err != nil {
		return nil, f.wrap(err)
	}
	if len(r.state.Damage) == 0 {
		f.verified = &s.metas
	}
	return r.state, nil
}

// A reading is the outcome of reading one snapshot.
type reading struct {
	state *State
	// tree.again() goes over the same pages as the State was read from.
	tree    *tree
	salvage salvage
}

func readSnapshot(s *snapshot, opts ReadOptions) (*reading, error) {
	first := newTree(s)
	tally, err := first.tally(opts)
	if err != nil {
		return nil, err
	}
	return finishReading(first, tally, opts)
}

// finishReading follows the first pass with those that damage calls for.
func finishReading(first *tree, tally *tally, opts ReadOptions) (r *reading, err error) {
	r = &reading{tree: first}
	t, s := first, first.snapshot
	if len(first.shared) > 0 {
		t = first.again()
		if tally, err = t.tally(opts); err != nil {
			return nil, err
		}
	}
	if err := t.checkFreelist(); err != nil {
		return nil, err
	}
	if len(t.lost) > 0 {
		if r.salvage, err = findSalvage(t); err != nil {
			return nil, err
		}
	}
	if len(r.salvage) > 0 {
		if tally, err = r.salvage.tally(first.again()); err != nil {
			return nil, err
		}
	}

	state := &tally.state
	state.TxID, state.FileBytes = s.txID(), s.size
	state.UsedBytes = min(s.size, (t.used.count()+firstDataPage)*s.pageSize)
	state.FreeBytes = s.size - state.UsedBytes
	state.Damage, state.Lost = t.report()
	r.state, err = tally.finish()
	return r, err
}

// maxDamage is how many faults a State lists one by one.
const maxDamage = 100

// report returns the damage and losses found so far, in a stable order.
func (t *tree) report() ([]Damage, []Loss) {
	slices.SortFunc(t.damage, func(a, b Damage) int {
		return cmp.Or(cmp.Compare(a.Page, b.Page), cmp.Compare(a.Text, b.Text))
	})
	slices.SortFunc(t.lost, func(a, b Loss) int {
		return cmp.Or(slices.Compare(a.Bucket, b.Bucket), cmp.Compare(a.From, b.From))
	})
	damage := append(t.snapshot.headDamage(), slices.Compact(t.damage)...)
	if len(damage) > maxDamage {
		rest := damage[maxDamage:]
		summary := rest[0]
		summary.Text = fmt.Sprintf("%d more faults from page %d on", len(rest), summary.Page)
		summary.Lossy = (&State{Damage: rest}).Lossy()
		damage = append(damage[:maxDamage], summary)
	}
	return damage, t.lost
}

// An allocJob is an allocation's bucket, set aside for a worker.
type allocJob struct {
	bucket item
	trail  []uint64
}

// tally reads every record. Allocations are nearly all of a large file, so
// they are listed first and then read on several cores.
func (t *tree) tally(opts ReadOptions) (*tally, error) {
	total := &tally{}
	var jobs []*allocJob
	w := t.walker()
	err := w.eachTop(nil, func(top *item) error {
		if err := total.add(top, nil); err != nil {
			return err
		}
		return w.each(top, nil, func(entry *item) error {
			if string(top.key) != bucketAllocs || !entry.isBucket {
				return w.visit(top, entry, total.add)
			}
			job := &allocJob{*entry, slices.Clone(w.trail)}
			job.bucket.key, job.bucket.value = slices.Clone(entry.key), slices.Clone(entry.value)
			jobs = append(jobs, job)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}

	// Each worker may hold maxEntryBytes, which is the reason to have few.
	const maxWorkers, batch = 3, 64
	var (
		workers errgroup.Group
		next    atomic.Int64
		mu      sync.Mutex
		done    int
	)
	for range min(runtime.GOMAXPROCS(0), maxWorkers, len(jobs)/batch+1) {
		workers.Go(func() error {
			w, top := t.walker(), &item{key: []byte(bucketAllocs)}
			w.path = append(w.path, top.key)
			for {
				start := int(next.Add(batch)) - batch
				if start >= len(jobs) {
					return nil
				}
				if t.abandon != nil && t.abandon() {
					return errOvertaken
				}
				var own tally
				share := jobs[start:min(start+batch, len(jobs))]
				for _, job := range share {
					w.trail = append(w.trail[:0], job.trail...)
					if err := w.visit(top, &job.bucket, own.add); err != nil {
						return err
					}
				}
				mu.Lock()
				total.absorb(&own)
				if done += len(share); opts.Progress != nil {
					opts.Progress(done, len(jobs))
				}
				mu.Unlock()
			}
		})
	}
	if err = workers.Wait(); err != nil && opts.Progress != nil {
		opts.Progress(len(jobs), len(jobs))
	}
	return total, err
}

// errFound ends a scan that was looking for one entry.
var errFound = errors.New("found")

// EventMessages returns, by task, the message of each of its Events. They are
// free text and may hold secrets.
func (f *File) EventMessages(allocID string) (map[string][]string, error) {
	messages := map[string][]string{}
	_, err := f.scan(position{[]byte(bucketAllocs), []byte(allocID)}, func(top, entry *item) error {
		if entry == nil || string(top.key) != bucketAllocs || string(entry.key) != allocID {
			return errFound
		}
		for _, task := range readAlloc(entry).alloc.Tasks {
			var state []byte
			if task.HasTaskState {
				state = entry.child(taskPrefix + task.Name).record(keyTaskState).value
			} else if record := entry.record(keyAlloc); record != nil {
				state = lookup(record.value, "Alloc", "TaskStates", task.Name)
			}
			messages[task.Name] = newDecoder(state, taskRecords[keyTaskState].shape).eventMessages()
		}
		return errFound
	})
	if err != nil && !errors.Is(err, errFound) {
		return nil, f.wrap(err)
	}
	return messages, nil
}
