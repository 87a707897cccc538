package boltstate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// applyToTask makes one of the edits that name a task.
func (t *transaction) applyToTask(e Edit) error {
	if e.Task == "" {
		return errors.New("the edit names no task")
	}
	if e.Op == OpSetTaskState {
		return t.setTaskState(e.AllocID, e.Task, e.State)
	}
	at := taskPath(e.AllocID, e.Task).child(keyLocalState)
	local := t.sound(at)
	var err error
	switch {
	case e.Op == OpWriteHandle:
		local, err = withHandle(local, e)
	case e.Op == OpWriteLogShipper:
		local, err = withLogShipper(local, e.Shipper)
	case local == nil:
		// There is no hook to reset and no PID that Nomad could read.
		return nil
	case e.Op == OpResetTaskDir:
		local = change(local, withoutDirHooks, "Hooks")
	default:
		local, err = withNeutralPID(local, e.Role)
	}
	if err != nil {
		return err
	}
	return t.putChecked(at, local)
}

// dirHooks write into the task's directory and note that they need not again.
var dirHooks = []string{
	"task_dir", "artifacts", "dispatch_payload", "consul_si_token", "connect_native", "envoy_bootstrap",
}

func withoutDirHooks(hooks []byte) []byte {
	return joinMap(slices.DeleteFunc(membersOf(hooks), func(hook member) bool {
		return slices.Contains(dirHooks, stringOf(hook.key))
	}))
}

func withNeutralPID(local []byte, role PIDRole) ([]byte, error) {
	var keys []string
	switch role {
	case PIDLogmon:
		return change(local, neutralLogmon, "Hooks", "logmon", "Data", "reattach_config"), nil
	case PIDTask:
		keys = []string{"Pid"}
	case PIDExecutor, PIDDockerLogger:
		keys = []string{"ReattachConfig", "Pid"}
	default:
		return nil, fmt.Errorf("%q is not a stored PID", role)
	}
	return change(local, func(stored []byte) []byte {
		state := []byte(stringOf(stored))
		if isDocker := lookup(state, "ContainerID") != nil; isDocker != (role == PIDDockerLogger) {
			return stored
		}
		return encode(change(state, func([]byte) []byte { return encode(neutralPID) }, keys...))
	}, "TaskHandle", "DriverState"), nil
}

func neutralLogmon(stored []byte) []byte {
	var config map[string]json.RawMessage
	if json.Unmarshal([]byte(stringOf(stored)), &config) != nil || config["Pid"] == nil {
		return stored
	}
	config["Pid"] = json.RawMessage(strconv.Itoa(neutralPID))
	text, err := json.Marshal(config)
	if err != nil {
		return stored
	}
	return encode(text)
}
