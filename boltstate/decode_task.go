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
	for name := range d.Members() {
		switch string(name) {
		case "State":
			t.State = d.Text()
		case "Failed":
			t.Failed = d.Bool()
		case "Restarts":
			t.Restarts = d.Uint()
		case "StartedAt":
			t.StartedAt = d.Time()
		case "FinishedAt":
			t.FinishedAt = d.Time()
		case "LastRestart":
			t.LastRestart = d.Time()
		case "Events":
			// Gathered on the stack first, so that the list is allocated once.
			events := make([]Event, 0, 16)
			for range d.Elements() {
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
	for name := range d.Members() {
		switch string(name) {
		case "Type":
			e.Type = d.Text()
		case "Time":
			e.Time = d.UnixNano()
		case "ExitCode":
			e.ExitCode = d.Int()
		case "Signal":
			e.Signal = d.Int()
		case "StartDelay":
			e.Delay = d.Duration()
		case "FailsTask":
			e.FailsTask = d.Bool()
		}
	}
	return e
}

// localState is what a local_state record says.
type localState struct {
	runComplete, dirBuilt bool
	// These say that the agent will skip the hook.
	fetched, secretsRead, bootstrapped, connectToken bool
	logmonConfig                                     []byte
	handle                                           *Handle
	network                                          DriverNetwork
	// allocID and task are the owner that the handle names.
	allocID, task []byte
	driverState   []byte
}

func (d *decoder) localState() (l localState) {
	for name := range d.Members() {
		switch string(name) {
		case "RunComplete":
			l.runComplete = d.Bool()
		case "Hooks":
			for hook := range d.Entries() {
				switch string(hook) {
				case "task_dir":
					l.dirBuilt = string(d.hookData("is_done")) == "true"
				case "artifacts":
					l.fetched = d.hookDone()
				case "secrets":
					l.secretsRead = d.hookDone()
				case "consul_si_token":
					l.connectToken = d.hookDone()
				case "envoy_bootstrap":
					l.bootstrapped = d.hookDone()
				case "logmon":
					l.logmonConfig = d.hookData("reattach_config")
				}
			}
		case "DriverNetwork":
			l.network = d.driverNetwork()
		case "TaskHandle":
			for name := range d.Members() {
				switch {
				case string(name) == "Config" && !d.AtNil():
					d.taskConfig(&l)
				case string(name) == "DriverState":
					l.driverState = d.Blob()
				}
			}
		}
	}
	return l
}

// hookDone reads from a HookState only its PrestartDone.
func (d *decoder) hookDone() (done bool) {
	for name := range d.Members() {
		if string(name) == "PrestartDone" {
			done = d.Bool()
		}
	}
	return done
}

// hookData reads from a HookState only one entry of its Data.
func (d *decoder) hookData(want string) (value []byte) {
	for name := range d.Members() {
		if string(name) == "Data" {
			for key := range d.Entries() {
				if string(key) == want {
					value = d.Bytes()
				}
			}
		}
	}
	return value
}

func parseLogmon(text []byte) Plugin {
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
	for name := range d.Members() {
		switch string(name) {
		case "ID":
			l.handle.ID = d.Text()
		case "AllocDir":
			l.handle.AllocDir = d.Text()
		case "AllocID":
			l.allocID = d.Bytes()
		case "Name":
			l.task = d.Bytes()
		case "Mounts":
			l.handle.Mounts = d.binds()
		case "Devices":
			l.handle.Devices = d.binds()
		case "NetworkIsolation":
			d.networkIsolation(l.handle)
		}
	}
}

const sandboxLabel = "docker_sandbox_container_id"

func (d *decoder) networkIsolation(h *Handle) {
	for name := range d.Members() {
		switch string(name) {
		case "Path":
			h.NetnsPath = d.Text()
		case "HostsConfig":
			h.HostsAddress = d.stringMember("Address")
		case "Labels":
			for label := range d.Entries() {
				if string(label) == sandboxLabel {
					h.SandboxContainerID = d.Text()
				}
			}
		}
	}
}

// readDriverState fills in the handle from the state of a driver whose form is
// known. After an error the handle is unchanged.
func (h *Handle) readDriverState(state []byte) error {
	var helper Plugin
	var pid int
	var container string
	d := newDecoder(state, "DriverState")
	for name := range d.Members() {
		switch string(name) {
		case "Pid":
			pid = realPID(d.Int())
		case "ContainerID":
			container = d.Text()
		case "ReattachConfig":
			for name := range d.Members() {
				switch string(name) {
				case "Pid":
					helper.PID = realPID(d.Int())
				case "Addr":
					helper.Socket = d.Text()
				}
			}
		}
	}
	switch {
	case d.Err != nil:
	case container != "":
		h.ContainerID, h.DockerLogger = container, helper
	default:
		h.TaskPID, h.Executor = pid, helper
	}
	return d.Err
}

// builtinDriver reports whether the driver's state has a known form. Package node's table of drivers has the same names.
func builtinDriver(name string) bool {
	switch name {
	case "raw_exec", "exec", "java", "qemu", "docker", "podman":
		return true
	}
	return false
}

// eventMessages reads from a TaskState only its messages.
func (d *decoder) eventMessages() (messages []string) {
	for name := range d.Members() {
		if string(name) != "Events" {
			continue
		}
		for range d.Elements() {
			var display, plain string
			for name := range d.Members() {
				switch string(name) {
				case "DisplayMessage":
					display = d.Text()
				case "Message":
					plain = d.Text()
				}
			}
			messages = append(messages, cmp.Or(display, plain))
		}
	}
	return messages
}

func (d *decoder) driverNetwork() (network DriverNetwork) {
	for name := range d.Members() {
		switch string(name) {
		case "IP":
			network.IP = d.Text()
		case "AutoAdvertise":
			network.AutoAdvertise = d.Bool()
		}
	}
	return network
}
