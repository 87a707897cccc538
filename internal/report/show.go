package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/evidence"
)

// Story is all that is known of one allocation.
type Story struct {
	Schema     int               `json:"schema"`
	Node       NodeSummary       `json:"node"`
	Sources    []evidence.Source `json:"sources"`
	Allocation AllocRow          `json:"allocation"`
	Tasks      []TaskStory       `json:"tasks"`
	Network    string            `json:"network_mode"`
	Addresses  []Placed          `json:"addresses"`
	Ports      []boltstate.Port  `json:"ports"`
	Services   []Placed          `json:"services"`
	Findings   []checks.Finding  `json:"findings"`
	Timeline   []Moment          `json:"timeline"`
}

// TaskStory is one task, as stored and as found on the host.
type TaskStory struct {
	Name     string `json:"name"`
	Driver   string `json:"driver"`
	State    string `json:"state"`
	Failed   bool   `json:"failed"`
	Restarts uint64 `json:"restarts"`
	// StoredPID and StoredContainer are from its handle, which outlives the task.
	StoredPID       int      `json:"stored_pid,omitempty"`
	StoredContainer string   `json:"stored_container,omitempty"`
	PIDs            []int    `json:"pids"`
	Containers      []string `json:"containers"`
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

// NewStory tells of one allocation. messages, by task, may be nil.
func NewStory(r *doctor.Result, a *evidence.Alloc, messages map[string][]string) *Story {
	findings := slices.DeleteFunc(slices.Clone(r.Findings), func(f checks.Finding) bool { return f.AllocID != a.ID })
	s := &Story{
		Schema: Schema, Node: summarize(r.Node), Sources: r.Node.Sources(), Allocation: newAllocRow(r.Node, a, findings),
		Tasks: tasksOf(a), Network: cmp.Or(a.Spec().NetworkMode, "host"), Addresses: addressesOf(a), Ports: []boltstate.Port{},
		Services: servicesOf(a), Findings: findings, Timeline: timelineOf(a, messages),
	}
	if a.Local != nil {
		s.Ports = append(s.Ports, a.Local.Ports...)
	}
	return s
}

func tasksOf(a *evidence.Alloc) []TaskStory {
	tasks := []TaskStory{}
	add := func(t TaskStory) {
		if t.Name == "" || slices.ContainsFunc(tasks, func(seen TaskStory) bool { return seen.Name == t.Name }) {
			return
		}
		t.PIDs, t.Containers = []int{}, []string{}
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

func addressesOf(a *evidence.Alloc) []Placed {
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

func servicesOf(a *evidence.Alloc) []Placed {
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

func timelineOf(a *evidence.Alloc, messages map[string][]string) []Moment {
	timeline := []Moment{}
	add := func(m Moment) {
		if m.Time = m.Time.UTC(); m.Time.Unix() > 0 {
			timeline = append(timeline, m)
		}
	}
	if s := a.Server; s != nil {
		add(Moment{Time: s.Created, Event: "Placed"})
		add(Moment{Time: s.DisconnectedAt, Event: "Disconnected"})
		add(Moment{Time: s.Modified, Event: "Last changed on the server, to " + s.DesiredStatus + "/" + s.ClientStatus})
	} else if a.Local != nil {
		add(Moment{Time: a.Local.CreateTime, Event: "Placed"})
	}
	if a.Local != nil {
		if d := a.Local.Deploy; d != nil && d.Healthy != nil {
			add(Moment{Time: d.Timestamp, Event: map[bool]string{true: "Marked healthy", false: "Marked unhealthy"}[*d.Healthy]})
		}
		for _, t := range a.Local.Tasks {
			for i, e := range t.Events {
				m := Moment{Time: e.Time, Task: t.Name, Event: describeEvent(e)}
				if said := messages[t.Name]; len(said) == len(t.Events) {
					m.Message = said[i]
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

// Story writes one allocation's story.
func (p *Page) Story(s *Story) {
	a := s.Allocation
	field := func(name, value string) { p.item(name+spaces(12-len(name)), value) }
	field("Allocation", a.ID)
	if a.Job != "" {
		field("Job", fmt.Sprintf("%s (%s), group %s, namespace %s", a.Job, a.Type, a.Group, a.Namespace))
	}
	field("Views", fmt.Sprintf("local %s, host %s, server %s", a.Local, a.Host, a.Server))
	if a.Disagreement != "" {
		field("Disagree", a.Disagreement)
	}
	field("Network", s.Network)
	for _, address := range s.Addresses {
		field("Address", address.Name+" in "+strings.Join(address.Where, ", "))
	}
	for _, port := range s.Ports {
		field("Port", strings.TrimSuffix(fmt.Sprintf("%s %s:%d to %d", port.Label, port.HostIP, port.Value, max(port.To, 0)), " to 0"))
	}
	for _, service := range s.Services {
		field("Service", service.Name+" in "+strings.Join(service.Where, ", "))
	}
	p.tasks(s.Tasks)
	p.Findings(s.Findings)
	if len(s.Timeline) > 0 {
		p.Blank()
		p.Say("Timeline (UTC)")
	}
	for _, m := range s.Timeline {
		line := strings.TrimPrefix(m.Task+": "+m.Event, ": ")
		p.item("  "+m.Time.Format(time.DateTime)+"  ", strings.TrimSuffix(line+": "+m.Message, ": "))
	}
	p.gaps(&Document{Sources: s.Sources})
}

func (p *Page) tasks(tasks []TaskStory) {
	var rows [][]string
	for _, t := range tasks {
		state, stored, alive := t.State, "-", "-"
		if t.Failed {
			state = "failed"
		}
		if t.StoredContainer != "" {
			stored = clipID(t.StoredContainer)
		} else if t.StoredPID != 0 {
			stored = fmt.Sprint("PID ", t.StoredPID)
		}
		if len(t.Containers) > 0 {
			alive = clipID(t.Containers[0])
		} else if len(t.PIDs) > 0 {
			alive = strings.TrimSuffix(fmt.Sprintf("PID %d +%d", t.PIDs[0], len(t.PIDs)-1), " +0")
		}
		rows = append(rows, []string{clip(t.Name, 16), clip(t.Driver, 8), clip(state, 7), fmt.Sprint(t.Restarts), stored, alive})
	}
	if len(rows) > 0 {
		p.Blank()
		p.table([]string{"TASK", "DRIVER", "STATE", "RESTARTS", "STORED", "ALIVE"}, rows)
	}
}

// clipID shortens a container's ID as Docker does.
func clipID(id string) string { return clip(id[:min(len(id), 12)], 12) }
