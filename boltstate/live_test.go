package boltstate

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/sourcegraph/conc/pool"
	bolt "go.etcd.io/bbolt"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
	"github.com/statedoctor/statedoctor/internal/damage"
)

// agent commits as Nomad would. Each commit gives one allocation a new number
// in two records, which are on different pages.
type agent struct {
	db      *bolt.DB
	ids     []string
	commits uint64
}

func busyNode(t *testing.T) (*testNode, *agent) {
	n := captured(t, "1.4.9")
	ids, err := damage.Grow(n.path, n.Allocs["batch"], 200)
	must(t, err)
	db, err := bolt.Open(n.path, 0, &bolt.Options{NoSync: true})
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return n, &agent{db: db, ids: ids}
}

func (a *agent) commit() error {
	a.commits++
	return a.db.Update(func(tx *bolt.Tx) error {
		b := tx.Bucket([]byte(bucketAllocs)).Bucket([]byte(a.ids[int(a.commits)*37%len(a.ids)]))
		task := b.Bucket([]byte("task-main"))
		return errors.Join(
			b.Put([]byte(keyAlloc), msgpack.Set(b.Get([]byte(keyAlloc)), msgpack.Encode(a.commits), "Alloc", "Job", "Version")),
			task.Put([]byte(keyTaskState), msgpack.Set(task.Get([]byte(keyTaskState)), msgpack.Encode(a.commits), "Restarts")))
	})
}

func wantConsistent(t *testing.T, state *State) {
	t.Helper()
	equal(t, "damage", state.Damage, nil)
	equal(t, "bad records", state.BadRecords, nil)
	equal(t, "allocations", len(state.Allocs), 200)
	equal(t, "schema", state.Schema, 3)
	for _, a := range state.Allocs {
		equal(t, "the two numbers of "+a.ID, a.Tasks[0].Restarts, a.JobVersion)
	}
}

func TestLiveReadBesideABusyAgent(t *testing.T) {
	n, a := busyNode(t)
	stop := make(chan struct{})
	writer := pool.New().WithErrors()
	writer.Go(func() error {
		for {
			select {
			case <-stop:
				return nil
			default:
				if err := a.commit(); err != nil {
					return err
				}
			}
		}
	})
	defer func() { close(stop); must(t, writer.Wait()) }()
	must(t, with(t, n.path, Live, func(f *File) error {
		for range 10 {
			state, err := f.Read(ReadOptions{})
			must(t, err)
			wantConsistent(t, state)
		}
		return f.Dump(io.Discard, DumpOptions{})
	}))
}

func TestLiveReadThatIsAlwaysOvertakenGoesPiecewise(t *testing.T) {
	n, a := busyNode(t)
	must(t, with(t, n.path, Live, func(f *File) error {
		state, err := f.Read(ReadOptions{Progress: func(int, int) {
			if err := errors.Join(a.commit(), a.commit()); err != nil {
				t.Error(err)
			}
		}})
		must(t, err)
		wantConsistent(t, state)
		equal(t, "piecewise", state.Piecewise, true)

		// With commits after every entry, each is still seen once, and whole.
		var total tally
		scanned, err := f.scan(pages.Position{}, func(top, entry *pages.Item) error {
			return errors.Join(total.add(top, entry), a.commit(), a.commit(), a.commit())
		})
		must(t, err)
		total.state.noteDamage(scanned)
		state, err = total.finish()
		wantConsistent(t, state)
		return err
	}))
}

func TestLiveReadReportsRealDamage(t *testing.T) {
	for _, page := range []func(*testNode) int{(*testNode).Root, (*testNode).NewerMeta} {
		n := captured(t, newestRelease)
		n.Zero(page(n))
		must(t, with(t, n.path, Live, func(f *File) error {
			state, err := f.Read(ReadOptions{})
			equal(t, fmt.Sprint("lossy: ", state.Damage), state.Lossy(), true)
			return err
		}))
	}
}
