package boltstate

import (
	"cmp"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

// reportsTimes reports whether the agent sends the times of this record to the servers, whose API then serves them.
// Those of acknowledged_state must stay as they are, or the agent would see no reason to send the mended ones.
func reportsTimes(key string) bool { return key == keyTaskState || key == keyDeploy || key == keyAlloc }

// dropUnusedWildTimes forgets the bad times of the alloc record if every task has a state of its own, since the agent then sends none of them.
func (a *Alloc) dropUnusedWildTimes() {
	if !slices.ContainsFunc(a.Tasks, func(t Task) bool { return !t.HasTaskState }) {
		a.WildTimes = slices.DeleteFunc(a.WildTimes, func(p Path) bool { return p[2] == keyAlloc })
	}
	if len(a.WildTimes) == 0 || !a.Usable {
		a.WildTimes = nil
	}
}

func (t *transaction) mendTimes(path Path) error {
	record := t.decodable(path)
	if record == nil {
		return nil
	}
	now := time.Now().UTC()
	switch path[len(path)-1] {
	case keyTaskState:
		record = withTaskTimesMended(record, now)
	case keyDeploy:
		record = withTimeMended(record, now, "DeploymentStatus", "Timestamp")
	case keyAlloc:
		record = withTimeMended(record, now, "Alloc", "DeploymentStatus", "Timestamp")
		record = msgpack.Change(record, msgpack.EachElement(func(state []byte) []byte { return withTimeMended(state, now, "Time") }), "Alloc", "AllocStates")
		for _, task := range msgpack.MembersOf(msgpack.Lookup(record, "Alloc", "TaskStates")) {
			record = msgpack.Set(record, withTaskTimesMended(task.Value, now), "Alloc", "TaskStates", msgpack.StringOf(task.Key))
		}
	}
	return t.putChecked(path, record)
}

// withTaskTimesMended takes each time from the event that the agent wrote with it.
func withTaskTimesMended(state []byte, now time.Time) []byte {
	var task Task
	newDecoder(state, taskRecords[keyTaskState].shape).taskState(&task)
	last := map[string]time.Time{}
	var latest, started, finished, restarted time.Time
	for _, e := range task.Events {
		last[e.Type], latest = e.Time, e.Time
	}
	if started = last["Started"]; task.State == TaskRunning {
		started = cmp.Or(started, latest, now)
	}
	if task.State == TaskDead {
		finished = cmp.Or(latest, now)
	}
	if task.Restarts > 0 {
		restarted = cmp.Or(last["Restarting"], started)
	}
	state = withTimeMended(state, started, "StartedAt")
	state = withTimeMended(state, finished, "FinishedAt")
	return withTimeMended(state, restarted, "LastRestart")
}

// withTimeMended replaces the time under the keys if it is wild. One with only a wild zone keeps its instant.
func withTimeMended(record []byte, likely time.Time, keys ...string) []byte {
	stored := msgpack.Lookup(record, keys...)
	if stored == nil {
		return record
	}
	d := newDecoder(stored, "time")
	instant := d.Time()
	if !d.SawWildTime {
		return record
	}
	return msgpack.Set(record, msgpack.Encode(cmp.Or(instant, likely)), keys...)
}
