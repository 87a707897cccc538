package boltstate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// Apply makes the edits in order, in one transaction: all of them or none.
// The file must be Exclusive. Apply verifies it first unless Read has, and
// returns ErrDamaged if it is damaged.
func (f *File) Apply(edits []Edit) error {
	return f.update(func(t *transaction) error {
		for _, e := range edits {
			if err := t.apply(e); err != nil {
				return fmt.Errorf("%s: %w", e.describe(), err)
			}
		}
		return nil
	})
}

func (e Edit) describe() string {
	if paths := e.Paths(); len(paths) > 0 {
		return fmt.Sprintf("%s %s", e.Op, paths[0])
	}
	return fmt.Sprintf("edit %q", e.Op)
}

func (t *transaction) apply(e Edit) error {
	paths := e.Paths()
	if len(paths) == 0 {
		return errors.New("no such kind of edit")
	}
	if len(paths[0]) == 0 || slices.Contains(paths[0], "") {
		return errors.New("a name is empty")
	}
	switch e.Op {
	case OpDelete:
		return t.delete(e.Path)
	case OpPrune:
		return errors.Join(t.delete(AllocPath(e.AllocID)), t.deleteChecks(e.AllocID+"_"))
	case OpPutVersion:
		if e.Schema != 2 && e.Schema != 3 {
			return fmt.Errorf("there is no schema %d", e.Schema)
		}
		return t.put(paths[0], []byte(strconv.Itoa(e.Schema)))
	case OpNeutralizePID:
		if pluginBuckets[e.Role] != "" {
			return t.neutralizePlugin(paths[0], e.Task)
		}
	case OpPutNodeToken:
		return t.putNodeToken(e.secret)
	case OpWriteHostVolume, OpWriteNodeMeta:
		return t.writeNodeRecord(e)
	case OpWriteAlloc:
		record, _, err := allocFromJSON(e.AllocID, e.secret)
		if err != nil {
			return err
		}
		return t.put(paths[0], record)
	}

	if t.bucket(AllocPath(e.AllocID)) == nil {
		return nil
	}
	switch e.Op {
	case OpRemoveServices:
		return t.rewrite(paths[0], withoutNomadServices)
	case OpDeferServices:
		return t.deferServices(e.AllocID)
	case OpMendTimes:
		return t.mendTimes(e.Path)
	case OpMarkStopped:
		return t.markStopped(e.AllocID)
	case OpWriteNetworkStatus:
		return t.writeNetworkStatus(paths[0], e.Network)
	}
	return t.applyToTask(e)
}

// decodable returns the record at path if it is there and decodes, or else nil.
func (t *transaction) decodable(path Path) []byte {
	typ, _ := typeAt(path)
	value := t.get(path)
	if checkValue(value, typ.shape) != nil {
		return nil
	}
	return value
}

// rewrite changes a record that must be sound before, and checks it after.
func (t *transaction) rewrite(path Path, fn func([]byte) []byte) error {
	old := t.decodable(path)
	if old == nil {
		return errors.New("the record is missing or undecodable")
	}
	return t.putChecked(path, fn(old))
}

func (t *transaction) putChecked(path Path, value []byte) error {
	typ, _ := typeAt(path)
	if err := checkValue(value, typ.shape); err != nil {
		return fmt.Errorf("the new record would not decode: %w", err)
	}
	return t.put(path, value)
}

// usableAlloc decodes an alloc record that Nomad could build a runner from.
func usableAlloc(allocID string, record []byte) (*Alloc, error) {
	r := allocReader{alloc: &Alloc{ID: allocID}}
	r.readAllocRecord(&pages.Item{Value: record})
	if len(r.bad) > 0 {
		return nil, fmt.Errorf("the allocation is not usable: %s", cmp.Or(r.bad[0].Detail, string(r.bad[0].Problem)))
	}
	return r.alloc, nil
}

func (t *transaction) markStopped(allocID string) error {
	path := AllocRecordPath(allocID)
	record := t.get(path)
	a, err := usableAlloc(allocID, record)
	if err != nil {
		return err
	}
	if a.DesiredStatus != "evict" {
		if err := t.putChecked(path, msgpack.Set(record, msgpack.Encode("stop"), "Alloc", "DesiredStatus")); err != nil {
			return err
		}
	}
	for _, task := range a.Tasks {
		if err := t.setTaskState(allocID, task.Name, TaskDead); err != nil {
			return err
		}
		// Without RunComplete, a restart of the allocation would revive the task.
		err := t.rewrite(taskPath(allocID, task.Name).child(keyLocalState), func(local []byte) []byte {
			return msgpack.Set(local, msgpack.Encode(true), "RunComplete")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) setTaskState(allocID, task, state string) error {
	if !isTaskState(state) {
		return fmt.Errorf("%q is not a task state", state)
	}
	bucket := taskPath(allocID, task)
	record, local := t.decodable(bucket.child(keyTaskState)), t.decodable(bucket.child(keyLocalState))
	if record == nil {
		// The server's copy has the task's history, and whether it failed.
		record = msgpack.Lookup(t.decodable(AllocRecordPath(allocID)), "Alloc", "TaskStates", task)
	}
	if local == nil {
		local = msgpack.Encode(msgpack.Object{})
	}
	switch was := msgpack.StringOf(msgpack.Lookup(record, "State")); {
	case was == state:
	case state == TaskDead:
		record = msgpack.Set(record, msgpack.Encode(time.Now().UTC()), "FinishedAt")
	case was == TaskDead:
		record = msgpack.Set(msgpack.Set(record, msgpack.Encode(time.Time{}), "FinishedAt"), msgpack.Encode(false), "Failed")
	}
	// Nomad serves no logs of a task that has no start time.
	if state == TaskRunning && newDecoder(msgpack.Lookup(record, "StartedAt"), "time").Time().IsZero() {
		record = msgpack.Set(record, msgpack.Encode(time.Now().UTC()), "StartedAt")
	}
	if state != TaskDead {
		local = msgpack.Change(local, func([]byte) []byte { return msgpack.Encode(false) }, "RunComplete")
	}
	return errors.Join(
		t.putChecked(bucket.child(keyTaskState), msgpack.Set(record, msgpack.Encode(state), "State")),
		t.putChecked(bucket.child(keyLocalState), local))
}

func (t *transaction) writeNetworkStatus(path Path, status *NetworkStatus) error {
	if status == nil {
		return errors.New("the edit has no status")
	}
	record := t.decodable(path)
	// Only the servers' copy has the name servers that a CNI plugin gave, which a restarted task needs.
	reported := msgpack.Lookup(t.decodable(AllocRecordPath(path[1])), "Alloc", "NetworkStatus")
	if record == nil && status.Address != "" && msgpack.StringOf(msgpack.Lookup(reported, "Address")) == status.Address {
		record = msgpack.Set(nil, reported, "NetworkStatus")
	}
	record = msgpack.Set(record, msgpack.Encode(status.Interface), "NetworkStatus", "InterfaceName")
	record = msgpack.Set(record, msgpack.Encode(status.Address), "NetworkStatus", "Address")
	record = msgpack.Set(record, msgpack.Encode(status.AddressIPv6), "NetworkStatus", "AddressIPv6")
	return t.putChecked(path, record)
}

// named returns the first element of a list that has this Name, as the agent does, or nil.
func named(list []byte, name string) []byte {
	for _, element := range msgpack.ElementsOf(list) {
		if msgpack.StringOf(msgpack.Lookup(element, "Name")) == name {
			return element
		}
	}
	return nil
}

// withoutKeys returns a change to a map.
func withoutKeys(keys []string) func([]byte) []byte {
	return func(object []byte) []byte {
		return msgpack.JoinMap(slices.DeleteFunc(msgpack.MembersOf(object), func(m msgpack.Member) bool {
			return slices.Contains(keys, msgpack.StringOf(m.Key))
		}))
	}
}
