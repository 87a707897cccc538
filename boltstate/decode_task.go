package boltstate

import (
	"cmp"
	"encoding/json"
)

// neutralPID is what NeutralizePID stores. kill(2) gives 0 and negative
// numbers special meanings, but no PID can exceed 2^22 (PID_MAX_LIMIT).
const neutralPID = 1 << 30

func realPID(pid int) int {
	if pid == neutralPID {
		return 0
	}
	return pid
}

// taskState reads a TaskState into the task's state fields.
func (d *decoder) taskState(t *Task) {
	for name := range d.members() {
		switch string(name) {
		case "State":
			t.State = d.string()
		case "Failed":
			t.Failed = d.bool()
		case "Restarts":
			t.Restarts = d.uint()
		case "StartedAt":
			t.StartedAt = d.time()
		case "FinishedAt":
			t.FinishedAt = d.time()
		case "LastRestart":
			t.LastRestart = d.time()
		case "Events":
			// Gathered on the stack first, so that the list is allocated once.
			events := make([]Event, 0, 16)
			for range d.elements() {
				events = append(events, d.event())
			}
			t.Events = append([]Event(nil), events...)
		}
	}
}

// takeState copies the fields that taskState reads.
func (t *Task) takeState(from *Task) {
	t.State, t.Failed, t.Restarts, t.Events = from.State, from.Failed, from.Restarts, from.Events
	t.StartedAt, t.FinishedAt, t.LastRestart = from.StartedAt, from.FinishedAt, from.LastRestart
}

func (d *decoder) event() (e Event) {
	for name := range d.members() {
		switch string(name) {
		case "Type":
			e.Type = d.string()
		case "Time":
			e.Time = d.unixNano()
		case "ExitCode":
			e.ExitCode = d.int()
		case "Signal":
			e.Signal = d.int()
		case "FailsTask":
			e.FailsTask = d.bool()
		}
	}
	return e
}

// localState is what a local_state record says.
type localState struct {
	runComplete, dirBuilt bool
	logmon                Plugin
	handle                *Handle
	// allocID and task are the owner that the handle names.
	allocID, task []byte
	driverState   []byte
}

func (d *decoder) localState() (l localState) {
	for name := range d.members() {
		switch string(name) {
		case "RunComplete":
			l.runComplete = d.bool()
		case "Hooks":
			for hook := range d.entries() {
				switch string(hook) {
				case "task_dir":
					l.dirBuilt = string(d.hookData("is_done")) == "true"
				case "logmon":
					l.logmon = parseLogmon(d.hookData("reattach_config"))
				}
			}
		case "TaskHandle":
			for name := range d.members() {
				switch {
				case string(name) == "Config" && !d.atNil():
					d.taskConfig(&l)
				case string(name) == "DriverState":
					l.driverState = d.blob()
				}
			}
		}
	}
	return l
}

// hookData reads a HookState for the sake of one entry of its Data.
func (d *decoder) hookData(want string) (value []byte) {
	for name := range d.members() {
		if string(name) == "Data" {
			for key := range d.entries() {
				if string(key) == want {
					value = d.bytes()
				}
			}
		}
	}
	return value
}

func parseLogmon(text []byte) Plugin {
	if p, ok := usualLogmon(text); ok {
		return p
	}
	var config struct {
		Addr string
		Pid  int
	}
	if len(text) == 0 || json.Unmarshal(text, &config) != nil {
		return Plugin{}
	}
	return Plugin{PID: realPID(config.Pid), Socket: config.Addr}
}

func (d *decoder) taskConfig(l *localState) {
	l.handle = &Handle{}
	for name := range d.members() {
		switch string(name) {
		case "ID":
			l.handle.ID = d.string()
		case "AllocDir":
			l.handle.AllocDir = d.string()
		case "AllocID":
			l.allocID = d.bytes()
		case "Name":
			l.task = d.bytes()
		case "NetworkIsolation":
			d.networkIsolation(l.handle)
		}
	}
}

const sandboxLabel = "docker_sandbox_container_id"

func (d *decoder) networkIsolation(h *Handle) {
	for name := range d.members() {
		switch string(name) {
		case "Path":
			h.NetnsPath = d.string()
		case "HostsConfig":
			h.HostsAddress = d.stringMember("Address")
		case "Labels":
			for label := range d.entries() {
				if string(label) == sandboxLabel {
					h.SandboxContainerID = d.string()
				}
			}
		}
	}
}

// readDriverState fills in the handle from the state of one of Nomad's own
// drivers. After an error the handle is unchanged.
func (h *Handle) readDriverState(state []byte) error {
	var helper Plugin
	var pid int
	var container string
	d := newDecoder(state, "DriverState")
	for name := range d.members() {
		switch string(name) {
		case "Pid":
			pid = realPID(d.int())
		case "ContainerID":
			container = d.string()
		case "ReattachConfig":
			for name := range d.members() {
				switch string(name) {
				case "Pid":
					helper.PID = realPID(d.int())
				case "Addr":
					helper.Socket = d.string()
				}
			}
		}
	}
	switch {
	case d.err != nil:
	case container != "":
		h.ContainerID, h.DockerLogger = container, helper
	default:
		h.TaskPID, h.Executor = pid, helper
	}
	return d.err
}

// builtinDriver reports whether the driver's state has a known form.
func builtinDriver(name string) bool {
	switch name {
	case "raw_exec", "exec", "java", "qemu", "docker":
		return true
	}
	return false
}

// eventMessages reads a TaskState for the sake of its messages.
func (d *decoder) eventMessages() (messages []string) {
	for name := range d.members() {
		if string(name) != "Events" {
			continue
		}
		for range d.elements() {
			var display, plain string
			for name := range d.members() {
				switch string(name) {
				case "DisplayMessage":
					display = d.string()
				case "Message":
					plain = d.string()
				}
			}
			messages = append(messages, cmp.Or(display, plain))
		}
	}
	return messages
}
