package boltstate

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"
)

// withHandle writes what a driver reads when it recovers a task.
func withHandle(local []byte, e Edit) ([]byte, error) {
	live := e.Live
	if live == nil || !path.IsAbs(live.AllocDir) || len(live.ContainerID) < 8 && !live.Executor.reachable() {
		return nil, errors.New("a handle needs a container or an executor, and an absolute allocation directory")
	}
	if old := newDecoder(local, taskRecords[keyLocalState].shape).localState(); old.handle != nil &&
		old.handle.readDriverState(old.driverState) == nil && old.handle.ContainerID == live.ContainerID && old.handle.Executor == live.Executor {
		return local, nil
	}
	var config, state object
	if live.ContainerID != "" {
		config, state = taskConfig(e, live.ContainerID[:8]), object{"ContainerID": live.ContainerID}
		// With no log helper to attach to, the driver starts a new one on the task's FIFOs.
		if live.DockerLogger.reachable() {
			state["ReattachConfig"] = live.DockerLogger.reattachConfig()
		}
	} else {
		config = taskConfig(e, fmt.Sprintf("%08x", live.Executor.PID))
		state = object{"ReattachConfig": live.Executor.reattachConfig(), "Pid": live.TaskPID, "TaskConfig": config, "StartedAt": time.Time{}}
	}
	local = set(local, encode(object{"Version": 1, "State": TaskRunning, "Config": config, "DriverState": encode(state)}), "TaskHandle")

	// The task is running, so these hooks have run. Run again, they would mount
	// over its directory, and write to a program that is being executed.
	local = set(local, encode("true"), "Hooks", "task_dir", "Data", "is_done")
	for _, hook := range []string{"artifacts", "dispatch_payload"} {
		local = set(local, encode(true), "Hooks", hook, "PrestartDone")
	}
	return local, nil
}

func taskConfig(e Edit, run string) object {
	live := e.Live
	fifo := func(stream string) string {
		return path.Join(live.AllocDir, "alloc", "logs", "."+e.Task+"."+stream+".fifo")
	}
	config := object{
		"ID": e.AllocID + "/" + e.Task + "/" + run, "AllocID": e.AllocID, "Name": e.Task,
		"JobID": live.JobID, "JobName": live.JobID, "TaskGroupName": live.Group, "Namespace": live.Namespace,
		"AllocDir": live.AllocDir, "StdoutPath": fifo("stdout"), "StderrPath": fifo("stderr"),
		// Drivers follow these pointers without checking them.
		"Resources": object{"NomadResources": object{}, "LinuxResources": object{}},
	}
	if live.NetnsPath != "" {
		labels := object{}
		if live.SandboxContainerID != "" {
			labels[sandboxLabel] = live.SandboxContainerID
		}
		config["NetworkIsolation"] = object{"Mode": "group", "Path": live.NetnsPath, "Labels": labels}
	}
	return config
}

func withLogShipper(local []byte, shipper Plugin) ([]byte, error) {
	if !shipper.reachable() {
		return nil, errors.New("a log shipper needs a PID and an absolute socket path")
	}
	text, err := json.Marshal(shipper.reattachConfig())
	return set(local, encode(text), "Hooks", "logmon", "Data", "reattach_config"), err
}

func (p Plugin) reachable() bool { return p.PID > 0 && path.IsAbs(p.Socket) }

func (p Plugin) reattachConfig() object {
	return object{"Protocol": "grpc", "Network": "unix", "Addr": p.Socket, "Pid": p.PID}
}
