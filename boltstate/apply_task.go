package boltstate

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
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
	local := t.decodable(at)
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
		local = msgpack.Change(local, withoutKeys(dirHooks), "Hooks")
	case e.Op == OpRerunSecretHooks:
		local, err = t.changeByJob(local, e, e.withoutSecretHooks)
	case e.Op == OpRefetchSecrets:
		local, err = t.changeByJob(local, e, withoutSecretArtifacts)
	case e.Op == OpKeepTaskFiles && e.Filled:
		local = withHooksDone(local)
	case e.Op == OpKeepTaskFiles:
		local = withDirBuilt(local)
	case e.PID != 0 && hasOtherPID(local, e.Role, e.PID):
		return nil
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

// hasOtherPID reports whether a local_state record has a PID in this role, and not the given one.
func hasOtherPID(local []byte, role PIDRole, pid int) bool {
	var h Handle
	// A driver's state that does not decode has no PID.
	_ = h.readDriverState([]byte(msgpack.StringOf(msgpack.Lookup(local, "TaskHandle", "DriverState"))))
	logmon := parseLogmon([]byte(msgpack.StringOf(msgpack.Lookup(local, "Hooks", "logmon", "Data", "reattach_config"))))
	stored := map[PIDRole]int{PIDExecutor: h.Executor.PID, PIDTask: h.TaskPID, PIDDockerLogger: h.DockerLogger.PID, PIDLogmon: logmon.PID}[role]
	return stored != 0 && stored != pid
}

func withNeutralPID(local []byte, role PIDRole) ([]byte, error) {
	var keys []string
	switch role {
	case PIDLogmon:
		return msgpack.Change(local, neutralLogmon, "Hooks", "logmon", "Data", "reattach_config"), nil
	case PIDTask:
		keys = []string{"Pid"}
	case PIDExecutor, PIDDockerLogger:
		keys = []string{"ReattachConfig", "Pid"}
	default:
		return nil, fmt.Errorf("%q is not a stored PID", role)
	}
	return msgpack.Change(local, func(stored []byte) []byte {
		state := []byte(msgpack.StringOf(stored))
		if isDocker := msgpack.Lookup(state, "ContainerID") != nil; isDocker != (role == PIDDockerLogger) {
			return stored
		}
		return msgpack.Encode(msgpack.Change(state, func([]byte) []byte { return msgpack.Encode(neutralPID) }, keys...))
	}, "TaskHandle", "DriverState"), nil
}

func neutralLogmon(stored []byte) []byte {
	if shipperIsAltered([]byte(msgpack.StringOf(stored))) {
		// With no address at all, the agent starts a new one.
		return msgpack.Encode("")
	}
	var config map[string]json.RawMessage
	if json.Unmarshal([]byte(msgpack.StringOf(stored)), &config) != nil || config["Pid"] == nil {
		return stored
	}
	config["Pid"] = json.RawMessage(strconv.Itoa(neutralPID))
	text, err := json.Marshal(config)
	if err != nil {
		return stored
	}
	return msgpack.Encode(text)
}
