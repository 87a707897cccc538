package boltstate

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

// withHandle writes what a driver reads when it recovers a task.
func withHandle(local []byte, e Edit) ([]byte, error) {
	live := e.Live
	if live != nil && live.ByName {
		return withHooksDone(withoutKeys([]string{"TaskHandle"})(local)), nil
	}
	if live == nil || !path.IsAbs(live.AllocDir) || len(live.ContainerID) < 8 && !live.Executor.reachable() {
		return nil, errors.New("a handle needs a container or an executor, and an absolute allocation directory")
	}
	fault, _ := handleFault(local)
	if old := newDecoder(local, taskRecords[keyLocalState].shape).localState(); old.handle != nil && fault == "" &&
		old.handle.readDriverState(old.driverState) == nil && old.handle.ContainerID == live.ContainerID && old.handle.Executor == live.Executor {
		return local, nil
	}
	var config, state msgpack.Object
	if live.ContainerID != "" {
		config, state = taskConfig(e, live.ContainerID[:8]), msgpack.Object{"ContainerID": live.ContainerID}
		if n := live.Network; n != nil {
			network := msgpack.Object{"IP": n.IP, "AutoAdvertise": n.AutoAdvertise, "PortMap": n.PortMap}
			state["DriverNetwork"], local = network, msgpack.Set(local, msgpack.Encode(network), "DriverNetwork")
		}
		// With no log helper to attach to, the driver starts a new one on the task's FIFOs.
		if live.DockerLogger.reachable() {
			state["ReattachConfig"] = live.DockerLogger.reattachConfig()
		}
	} else {
		config = taskConfig(e, fmt.Sprintf("%08x", live.Executor.PID))
		state = msgpack.Object{"ReattachConfig": live.Executor.reattachConfig(), "Pid": live.TaskPID, "TaskConfig": config, "StartedAt": time.Time{}}
	}
	local = msgpack.Set(local, msgpack.Encode(msgpack.Object{"Version": 1, "State": TaskRunning, "Config": config, "DriverState": msgpack.Encode(state)}), "TaskHandle")
	return withHooksDone(local), nil
}

// withHooksDone is for a task that has started, so these hooks have run. Run again, they
// would mount over its directory, write to a program that is being executed, and refuse a user that the config has since denied.
func withHooksDone(local []byte) []byte {
	local = withDirBuilt(local)
	for _, hook := range []string{"validate", "artifacts", "dispatch_payload"} {
		local = msgpack.Set(local, msgpack.Encode(true), "Hooks", hook, "PrestartDone")
	}
	return local
}

func withDirBuilt(local []byte) []byte {
	return msgpack.Set(local, msgpack.Encode("true"), "Hooks", "task_dir", "Data", "is_done")
}

func taskConfig(e Edit, run string) msgpack.Object {
	live := e.Live
	fifo := func(stream string) string {
		// Docker's driver would otherwise wait for ever on a FIFO that nothing reads.
		if live.NoLogs {
			return "/dev/null"
		}
		return path.Join(live.AllocDir, "alloc", "logs", "."+e.Task+"."+stream+".fifo")
	}
	linux := msgpack.Object{}
	if live.SharedCpuset != "" {
		linux["CpusetCgroupPath"] = live.SharedCpuset
	}
	config := msgpack.Object{
		"ID": e.AllocID + "/" + e.Task + "/" + run, "AllocID": e.AllocID, "Name": e.Task,
		"JobID": live.JobID, "JobName": live.JobID, "TaskGroupName": live.Group, "Namespace": live.Namespace,
		"AllocDir": live.AllocDir, "StdoutPath": fifo("stdout"), "StderrPath": fifo("stderr"),
		// Drivers follow these pointers without checking them.
		"Resources": msgpack.Object{"NomadResources": msgpack.Object{}, "LinuxResources": linux},
	}
	if live.NetnsPath != "" {
		labels := msgpack.Object{}
		if live.SandboxContainerID != "" {
			labels[sandboxLabel] = live.SandboxContainerID
		}
		config["NetworkIsolation"] = msgpack.Object{"Mode": "group", "Path": live.NetnsPath, "Labels": labels}
	}
	return config
}

func withLogShipper(local []byte, shipper Plugin) ([]byte, error) {
	if !shipper.reachable() {
		return nil, errors.New("a log shipper needs a PID and an absolute socket path")
	}
	text, err := json.Marshal(shipper.reattachConfig())
	return msgpack.Set(local, msgpack.Encode(text), "Hooks", "logmon", "Data", "reattach_config"), err
}

func (p Plugin) reachable() bool { return p.PID > 0 && path.IsAbs(p.Socket) }

func (p Plugin) reattachConfig() msgpack.Object {
	return msgpack.Object{"Protocol": "grpc", "Network": "unix", "Addr": p.Socket, "Pid": p.PID}
}
