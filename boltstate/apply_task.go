package boltstate

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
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
	case e.Op == OpWriteDockerHandle:
		local, err = withDockerHandle(local, e)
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

// withDockerHandle writes what the Docker driver reads when it recovers a
// task. Finding no log helper to reattach to, the driver starts a new one on
// the task's FIFOs.
func withDockerHandle(local []byte, e Edit) ([]byte, error) {
	c := e.Docker
	if c == nil || len(c.ContainerID) < 8 || !path.IsAbs(c.AllocDir) {
		return nil, errors.New("a handle needs a container ID and an absolute allocation directory")
	}
	if old := newDecoder(local, taskRecords[keyLocalState].shape).localState(); old.handle != nil &&
		old.handle.readDriverState(old.driverState) == nil && old.handle.ContainerID == c.ContainerID {
		return local, nil
	}
	fifo := func(stream string) string {
		return path.Join(c.AllocDir, "alloc", "logs", "."+e.Task+"."+stream+".fifo")
	}
	config := object{
		"ID": e.AllocID + "/" + e.Task + "/" + c.ContainerID[:8], "AllocID": e.AllocID, "Name": e.Task,
		"JobID": c.JobID, "JobName": c.JobID, "TaskGroupName": c.Group, "Namespace": c.Namespace,
		"AllocDir": c.AllocDir, "StdoutPath": fifo("stdout"), "StderrPath": fifo("stderr"),
		// The driver follows these pointers without checking them.
		"Resources": object{"NomadResources": object{}, "LinuxResources": object{}},
	}
	if c.NetnsPath != "" {
		config["NetworkIsolation"] = object{
			"Mode": "group", "Path": c.NetnsPath, "Labels": object{sandboxLabel: c.SandboxContainerID},
		}
	}
	handle := object{
		"Version": 1, "State": TaskRunning, "Config": config,
		"DriverState": encode(object{"ContainerID": c.ContainerID}),
	}
	return set(local, encode(handle), "TaskHandle"), nil
}
