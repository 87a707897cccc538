package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/symptom"
)

// Story is all that is known of one allocation.
type Story struct {
	Schema     int              `json:"schema"`
	Node       NodeSummary      `json:"node"`
	Sources    []node.Source    `json:"sources"`
	Allocation AllocRow         `json:"allocation"`
	Tasks      []TaskStory      `json:"tasks"`
	Network    string           `json:"network_mode"`
	Addresses  []Placed         `json:"addresses"`
	Ports      []boltstate.Port `json:"ports"`
	Services   []Placed         `json:"services"`
	Volumes    []VolumeStory    `json:"volumes"`
	Findings   []checks.Finding `json:"findings"`
	Timeline   []Moment         `json:"timeline"`
	// Others are the job's other allocations on this node, if it was asked for by the job's name.
	Others []AllocRow `json:"other_allocations,omitempty"`
	// NodeChecks is as in [AllocList].
	NodeChecks []string `json:"node_checks,omitempty"`
}

// TaskStory is one task, as stored and as found on the host.
type TaskStory struct {
	Name     string `json:"name"`
	Driver   string `json:"driver"`
	State    string `json:"state"`
	Failed   bool   `json:"failed"`
	Restarts uint64 `json:"restarts"`
	// Cause is why it last stopped or did not start, if that is known. It holds no secret.
	Cause string `json:"cause,omitempty"`
	// StoredPID and StoredContainer are from its handle, which outlives the task.
	StoredPID       int      `json:"stored_pid,omitempty"`
	StoredContainer string   `json:"stored_container,omitempty"`
	PIDs            []int    `json:"pids"`
	Containers      []string `json:"containers"`
}

// VolumeStory is a volume that the allocation asks for.
type VolumeStory struct {
	boltstate.VolumeRequest
	// Path is where it is on the host, if that is known.
	Path string `json:"path,omitempty"`
}

// Placed is an address or a service, and the places that have it.
type Placed struct {
	Name  string   `json:"name"`
	Where []string `json:"where"`
}

// Moment is one event of an allocation or of one of its tasks.
type Moment struct {
	Time  time.Time `json:"time"`
	Task  string    `json:"task,omitempty"`
	Event string    `json:"event"`
	// Message is set only if secrets were asked for.
	Message string `json:"message,omitempty"`
}

// Messages are those of an allocation's events, by task. They can hold secrets.
type Messages struct {
	ByTask map[string][]string
	// Shown has them printed. Otherwise they serve only to recognize a known cause.
	Shown bool
}

// events returns a task's events with their messages, unless the agent has added one between the two reads.
func (m Messages) events(t boltstate.Task) []symptom.Event {
	events, said := make([]symptom.Event, len(t.Events)), m.ByTask[t.Name]
	for i, e := range t.Events {
		if events[i].Event = e; len(said) == len(events) {
			events[i].Message = said[i]
		}
	}
	return events
}

// NewStory tells of one allocation, and lists the others.
func NewStory(r *result.Result, a *node.Alloc, others []*node.Alloc, messages Messages) *Story {
	findingsOf := func(a *node.Alloc) []checks.Finding {
		return slices.DeleteFunc(slices.Clone(r.Findings), func(f checks.Finding) bool { return f.AllocID != a.ID })
	}
	s := &Story{
		Schema: Schema, Node: summarize(r.Node), Sources: r.Node.Sources(), Allocation: newAllocRow(a, findingsOf(a)),
		Tasks: tasksOf(a, messages), Network: cmp.Or(a.Spec().NetworkMode, "host"), Addresses: addressesOf(a), Ports: []boltstate.Port{},
		Services: servicesOf(a), Volumes: volumesOf(a), Findings: findingsOf(a), Timeline: timelineOf(a, messages),
		NodeChecks: nodeChecks(r),
	}
	if a.Local != nil {
		s.Ports = append(s.Ports, a.Local.Ports...)
	}
	for _, other := range others {
		s.Others = append(s.Others, newAllocRow(other, findingsOf(other)))
	}
	return s
}

// causeOf prefers the node's own events, which are never older than the servers'. A bundle has them without messages.
func causeOf(a *node.Alloc, task string, messages Messages) (cause string) {
	if a.Local.Task(task) != nil {
		if _, cause = symptom.Ending(messages.events(*a.Local.Task(task))); len(messages.ByTask[task]) > 0 {
			return cause
		}
	}
	return cmp.Or(a.ServerTask(task).Cause, cause)
}

func volumesOf(a *node.Alloc) []VolumeStory {
	volumes := []VolumeStory{}
	switch {
	case a.Local != nil && a.Local.Usable:
		for _, request := range a.Local.Volumes {
			volumes = append(volumes, VolumeStory{request, a.VolumePath(request)})
		}
	case a.Server != nil:
		for _, name := range a.Server.HostVolumes {
			request := boltstate.VolumeRequest{Name: name, Type: "host", Source: name}
			volumes = append(volumes, VolumeStory{request, a.VolumePath(request)})
		}
	}
	return volumes
}

func tasksOf(a *node.Alloc, messages Messages) []TaskStory {
	tasks := []TaskStory{}
	add := func(t TaskStory) {
		if t.Name == "" || slices.ContainsFunc(tasks, func(seen TaskStory) bool { return seen.Name == t.Name }) {
			return
		}
		t.PIDs, t.Containers, t.Cause = []int{}, []string{}, causeOf(a, t.Name, messages)
		for _, p := range a.TaskProcesses(t.Name) {
			t.PIDs = append(t.PIDs, p.PID)
		}
		for _, c := range a.TaskContainers(t.Name) {
			t.Containers = append(t.Containers, c.ID)
		}
		tasks = append(tasks, t)
	}
	if a.Local != nil {
		for _, t := range a.Local.Tasks {
			story := TaskStory{Name: t.Name, Driver: t.Driver, State: t.State, Failed: t.Failed, Restarts: t.Restarts}
			if t.Handle != nil {
				story.StoredPID, story.StoredContainer = t.Handle.TaskPID, t.Handle.ContainerID
			}
			add(story)
		}
	}
	if a.Server != nil {
		for _, t := range a.Server.Tasks {
			add(TaskStory{Name: t.Name, Driver: t.Driver, State: "absent"})
		}
	}
	for _, p := range a.Processes {
		add(TaskStory{Name: p.Task, State: "absent"})
	}
	return tasks
}

func place(list []Placed, name, where string) []Placed {
	i := slices.IndexFunc(list, func(p Placed) bool { return p.Name == name })
	switch {
	case name == "":
	case i < 0:
		list = append(list, Placed{name, []string{where}})
	case !slices.Contains(list[i].Where, where):
		list[i].Where = append(list[i].Where, where)
	}
	return list
}

func addressesOf(a *node.Alloc) []Placed {
	list := []Placed{}
	if a.Local != nil && a.Local.Network != nil {
		list = place(place(list, a.Local.Network.Address, "state.db"), a.Local.Network.AddressIPv6, "state.db")
	}
	for _, ip := range a.Addresses() {
		list = place(list, ip.String(), "namespace")
	}
	for _, r := range a.Reservations {
		list = place(list, r.IP.String(), "reservation")
	}
	for _, g := range a.Rules {
		for _, ip := range g.Addresses {
			list = place(list, ip.String(), "firewall")
		}
	}
	return list
}

func servicesOf(a *node.Alloc) []Placed {
	list := []Placed{}
	for _, s := range slices.Concat(a.Services("nomad"), a.Services("consul")) {
		list = place(list, s.Name, "job")
	}
	for _, r := range a.Registrations {
		list = place(list, r.Name, "Nomad catalog")
	}
	for _, s := range a.ConsulServices {
		list = place(list, s.Name, "Consul")
	}
	return list
}

func timelineOf(a *node.Alloc, messages Messages) []Moment {
	timeline := []Moment{}
	add := func(m Moment) {
		if m.Time = m.Time.UTC(); m.Time.Unix() > 0 {
			timeline = append(timeline, m)
		}
	}
	if s := a.Server; s != nil {
		add(Moment{Time: s.Created, Event: "Placed"})
		add(Moment{Time: s.DisconnectedAt, Event: "Disconnected"})
		add(Moment{Time: s.Modified, Event: "Last changed on the server, to " + s.Status()})
	} else if a.Local != nil {
		add(Moment{Time: a.Local.CreateTime, Event: "Placed"})
	}
	if a.Local != nil {
		if d := a.Local.Deploy; d != nil && d.Healthy != nil {
			add(Moment{Time: d.Timestamp, Event: map[bool]string{true: "Marked healthy", false: "Marked unhealthy"}[*d.Healthy]})
		}
		for _, t := range a.Local.Tasks {
			for _, e := range messages.events(t) {
				m := Moment{Time: e.Time, Task: t.Name, Event: describeEvent(e.Event)}
				if messages.Shown {
					m.Message = e.Message
				}
				add(m)
			}
		}
	}
	slices.SortStableFunc(timeline, func(a, b Moment) int { return a.Time.Compare(b.Time) })
	return timeline
}

func describeEvent(e boltstate.Event) string {
	switch {
	case e.Signal != 0:
		return fmt.Sprintf("%s (signal %d)", e.Type, e.Signal)
	case e.Type == "Terminated":
		return fmt.Sprintf("%s (exit code %d)", e.Type, e.ExitCode)
	case e.FailsTask:
		return e.Type + " (fails the task)"
	}
	return e.Type
}
