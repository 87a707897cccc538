package boltstate

import (
	"encoding/json"
	"strings"
)

// The functions here find records that decode, but that no agent would have written.

// checkAllocRecord is for a record from which Nomad would build a runner.
func (r *allocReader) checkAllocRecord() {
	switch {
	case r.taskLacksLogConfig:
		r.report(ProblemAltered, EffectPanic, "a task has no LogConfig", keyAlloc)
	case r.trailingBytes:
		r.report(ProblemAltered, EffectMisleads, "the allocation ends before the record does", keyAlloc)
	}
}

func isTaskState(state string) bool {
	return state == TaskPending || state == TaskRunning || state == TaskDead
}

// checkLiveTask is for a task that the agent will attach to. What is at fault is
// cleared, so that nothing takes it for a way to the task.
func (r *allocReader) checkLiveTask(t *Task, bucket string, localState, logmonConfig []byte) {
	if shipperIsAltered(logmonConfig) {
		t.Logmon = Plugin{}
		r.report(ProblemLogShipper, EffectMisleads, "", bucket, keyLocalState)
	}
	if t.Handle == nil || !builtinDriver(t.Driver) {
		return
	}
	if detail, effect := handleFault(localState); detail != "" {
		t.Handle.Executor, t.Handle.TaskPID, t.Handle.ContainerID = Plugin{}, 0, ""
		r.report(ProblemAltered, effect, detail, bucket, keyLocalState)
	}
}

// shipperIsAltered reports whether the agent would fail the task over its log shipper's address.
func shipperIsAltered(config []byte) bool {
	var parsed struct{ Network string }
	return len(config) > 0 && (json.Unmarshal(config, &parsed) != nil || !isPluginNetwork(parsed.Network))
}

// isPluginNetwork reports whether Nomad's helpers listen on such a network. On Windows it is TCP.
func isPluginNetwork(name string) bool { return name == "unix" || name == "tcp" }

// handleConfig is what a driver relies on in a TaskConfig.
type handleConfig struct {
	id, allocID, task     string
	present, hasResources bool
}

func (d *decoder) handleConfig() (c handleConfig) {
	c.present = !d.AtNil()
	for name := range d.Members() {
		switch string(name) {
		case "ID":
			c.id = d.Text()
		case "AllocID":
			c.allocID = d.Text()
		case "Name":
			c.task = d.Text()
		case "Resources":
			parts := 0
			for name := range d.Members() {
				if (string(name) == "NomadResources" || string(name) == "LinuxResources") && !d.AtNil() {
					parts++
				}
			}
			c.hasResources = parts == 2
		}
	}
	return c
}

// handleFault says why one of Nomad's own drivers could not use a handle that
// decodes. It gives "" if it could, or if the handle has no driver state.
func handleFault(localState []byte) (detail string, effect Effect) {
	var config handleConfig
	var driverState []byte
	d := newDecoder(localState, taskRecords[keyLocalState].shape)
	for name := range d.Members() {
		if string(name) != "TaskHandle" {
			continue
		}
		for name := range d.Members() {
			switch string(name) {
			case "Config":
				config = d.handleConfig()
			case "DriverState":
				driverState = d.Blob()
			}
		}
	}

	if !d.AtEnd() {
		return "the task's local state ends before the record does", EffectMisleads
	}

	var inner handleConfig
	var container, protocol, network string
	d = newDecoder(driverState, "DriverState")
	for name := range d.Members() {
		switch string(name) {
		case "ContainerID":
			container = d.Text()
		case "TaskConfig":
			inner = d.handleConfig()
		case "ReattachConfig":
			for name := range d.Members() {
				switch string(name) {
				case "Protocol":
					protocol = d.Text()
				case "Network":
					network = d.Text()
				}
			}
		}
	}
	switch {
	case d.Err != nil:
	case !strings.HasPrefix(config.id, config.allocID+"/"+config.task+"/"):
		return "the handle's ID does not name its allocation and task", EffectMisleads
	case container != "" && !config.hasResources:
		return "the handle has no Resources", EffectPanic
	case container != "":
	case protocol != "grpc" || !isPluginNetwork(network):
		return "the handle names no container, and no way to reach an executor", EffectMisleads
	case !inner.present:
		return "the driver's state has no TaskConfig", EffectPanic
	case inner.id != config.id:
		return "the handle and the driver's state have different task IDs", EffectMisleads
	}
	return "", ""
}
