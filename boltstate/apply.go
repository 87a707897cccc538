package boltstate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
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
	case OpWriteAlloc:
		record, err := allocFromJSON(e.AllocID, e.serverCopy)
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
	case OpMarkStopped:
		return t.markStopped(e.AllocID)
	case OpWriteNetworkStatus:
		return t.writeNetworkStatus(paths[0], e.Network)
	}
	return t.applyToTask(e)
}

// sound returns the record at path if it is there and decodes, or else nil.
func (t *transaction) sound(path Path) []byte {
	typ, _ := typeAt(path)
	value := t.get(path)
	if checkValue(value, typ.shape) != nil {
		return nil
	}
	return value
}

// rewrite changes a record that must be sound before, and checks it after.
func (t *transaction) rewrite(path Path, fn func([]byte) []byte) error {
	old := t.sound(path)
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

func withoutNomadServices(record []byte) []byte {
	dropServices := func(owner []byte) []byte {
		return change(owner, eachElement(func(service []byte) []byte {
			if stringOf(lookup(service, "Provider")) == "nomad" {
				return nil
			}
			return service
		}), "Services")
	}
	own := stringOf(lookup(record, "Alloc", "TaskGroup"))
	return change(record, eachElement(func(group []byte) []byte {
		if stringOf(lookup(group, "Name")) != own {
			return group
		}
		return change(dropServices(group), eachElement(dropServices), "Tasks")
	}), "Alloc", "Job", "TaskGroups")
}

// usableAlloc decodes an alloc record that Nomad could build a runner from.
func usableAlloc(allocID string, record []byte) (*Alloc, error) {
	r := allocReader{alloc: &Alloc{ID: allocID}}
	r.readAllocRecord(&item{value: record})
	if len(r.bad) > 0 {
		return nil, fmt.Errorf("the allocation is not usable: %s", cmp.Or(r.bad[0].Detail, string(r.bad[0].Problem)))
	}
	return r.alloc, nil
}

func (t *transaction) markStopped(allocID string) error {
	path := AllocPath(allocID).child(keyAlloc)
	record := t.get(path)
	a, err := usableAlloc(allocID, record)
	if err != nil {
		return err
	}
	if a.DesiredStatus != "evict" {
		if err := t.putChecked(path, set(record, encode("stop"), "Alloc", "DesiredStatus")); err != nil {
			return err
		}
	}
	for _, task := range a.Tasks {
		if err := t.setTaskState(allocID, task.Name, TaskDead); err != nil {
			return err
		}
		// Without RunComplete, a restart of the allocation would revive the task.
		err := t.rewrite(taskPath(allocID, task.Name).child(keyLocalState), func(local []byte) []byte {
			return set(local, encode(true), "RunComplete")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) setTaskState(allocID, task, state string) error {
	if state != TaskPending && state != TaskRunning && state != TaskDead {
		return fmt.Errorf("%q is not a task state", state)
	}
	bucket := taskPath(allocID, task)
	record, local := t.sound(bucket.child(keyTaskState)), t.sound(bucket.child(keyLocalState))
	if record == nil {
		// The server's copy has the task's history, and whether it failed.
		record = lookup(t.sound(AllocPath(allocID).child(keyAlloc)), "Alloc", "TaskStates", task)
	}
	if local == nil {
		local = encode(object{})
	}
	switch was := stringOf(lookup(record, "State")); {
	case was == state:
	case state == TaskDead:
		record = set(record, encode(time.Now().UTC()), "FinishedAt")
	case was == TaskDead:
		record = set(set(record, encode(time.Time{}), "FinishedAt"), encode(false), "Failed")
	}
	// Nomad serves no logs of a task that has no start time.
	if state == TaskRunning && newDecoder(lookup(record, "StartedAt"), "time").time().IsZero() {
		record = set(record, encode(time.Now().UTC()), "StartedAt")
	}
	if state != TaskDead {
		local = change(local, func([]byte) []byte { return encode(false) }, "RunComplete")
	}
	return errors.Join(
		t.putChecked(bucket.child(keyTaskState), set(record, encode(state), "State")),
		t.putChecked(bucket.child(keyLocalState), local))
}

func (t *transaction) writeNetworkStatus(path Path, status *NetworkStatus) error {
	if status == nil {
		return errors.New("the edit has no status")
	}
	record := t.sound(path)
	record = set(record, encode(status.Interface), "NetworkStatus", "InterfaceName")
	record = set(record, encode(status.Address), "NetworkStatus", "Address")
	record = set(record, encode(status.AddressIPv6), "NetworkStatus", "AddressIPv6")
	return t.putChecked(path, record)
}
