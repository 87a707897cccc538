package boltstate

import (
	"cmp"
	"slices"
)

// storedAlloc is what the alloc record says besides the fields of Alloc.
type storedAlloc struct {
	present, hasJob bool
	id              string
	groups          []group
	// taskStates are the server's copies; only their state fields are set.
	taskStates []Task
	// resourced has the tasks that were given resources.
	resourced []string
}

// group is a task group of the stored job. All are read, because the name of
// the allocation's own group may come after the job.
type group struct {
	name string
	// settings has only the fields that come from the group.
	settings Alloc
}

func (d *decoder) allocRecord(a *Alloc) (stored storedAlloc) {
	for name := range d.members() {
		if string(name) == "Alloc" {
			stored.present = !d.atNil()
			d.allocation(a, &stored)
		}
	}
	return stored
}

func (d *decoder) allocation(a *Alloc, stored *storedAlloc) {
	var olderResourced []string
	hasResources := false
	for name := range d.members() {
		switch string(name) {
		case "ID":
			stored.id = d.string()
		case "Namespace":
			a.Namespace = d.string()
		case "Name":
			a.Name = d.string()
		case "NodeID":
			a.NodeID = d.string()
		case "JobID":
			a.JobID = d.string()
		case "TaskGroup":
			a.Group = d.string()
		case "DeploymentID":
			a.DeploymentID = d.string()
		case "PreviousAllocation":
			a.PreviousAllocation = d.string()
		case "NextAllocation":
			a.NextAllocation = d.string()
		case "DesiredStatus":
			a.DesiredStatus = d.string()
		case "ClientStatus":
			a.StoredClientStatus = d.string()
		case "CreateIndex":
			a.CreateIndex = d.uint()
		case "ModifyIndex":
			a.ModifyIndex = d.uint()
		case "AllocModifyIndex":
			a.AllocModifyIndex = d.uint()
		case "CreateTime":
			a.CreateTime = d.unixNano()
		case "ModifyTime":
			a.ModifyTime = d.unixNano()
		case "Job":
			stored.hasJob = !d.atNil()
			stored.groups = d.job(a)
		case "AllocatedResources":
			hasResources = !d.atNil()
			stored.resourced = d.allocatedResources(a)
		case "TaskResources":
			for task := range d.entries() {
				olderResourced = append(olderResourced, string(task))
			}
		case "TaskStates":
			for task := range d.entries() {
				if !d.atNil() {
					t := Task{Name: string(task)}
					d.taskState(&t)
					stored.taskStates = append(stored.taskStates, t)
				}
			}
		}
	}
	if !hasResources {
		stored.resourced = olderResourced
	}
}

func (d *decoder) job(a *Alloc) (groups []group) {
	for name := range d.members() {
		switch string(name) {
		case "Type":
			a.JobType = d.string()
		case "Stop":
			a.JobStop = d.bool()
		case "Version":
			a.JobVersion = d.uint()
		case "Region":
			a.Region = d.string()
		case "TaskGroups":
			for range d.elements() {
				groups = append(groups, d.group())
			}
		}
	}
	return groups
}

func (d *decoder) group() (g group) {
	a := &g.settings
	var older Disconnect
	var taskServices []Service
	for name := range d.members() {
		switch string(name) {
		case "Name":
			g.name = d.string()
		case "Tasks":
			for range d.elements() {
				task, services := d.taskSpec()
				a.Tasks = append(a.Tasks, task)
				taskServices = append(taskServices, services...)
			}
		case "Services":
			a.Services = d.services()
		case "Networks":
			for i := range d.elements() {
				if i == 0 {
					a.NetworkMode = d.stringMember("Mode")
				}
			}
		case "Volumes":
			for request := range d.entries() {
				if d.stringMember("Type") == "csi" {
					a.CSIRequested = append(a.CSIRequested, string(request))
				}
			}
			slices.Sort(a.CSIRequested)
		case "Update":
			d.update(a)
		case "Disconnect":
			a.Disconnect = d.disconnect()
		case "MaxClientDisconnect":
			older.LostAfter = d.duration()
		case "StopAfterClientDisconnect":
			older.StopOnClientAfter = d.duration()
		case "PreventRescheduleOnLost":
			if d.bool() {
				older.Replace = new(false)
			}
		}
	}
	a.Services = append(a.Services, taskServices...)
	a.Disconnect.LostAfter = cmp.Or(a.Disconnect.LostAfter, older.LostAfter)
	a.Disconnect.StopOnClientAfter = cmp.Or(a.Disconnect.StopOnClientAfter, older.StopOnClientAfter)
	a.Disconnect.Replace = cmp.Or(older.Replace, a.Disconnect.Replace)
	return g
}

// applyTo copies the group's settings into its allocation.
func (g *group) applyTo(a *Alloc) {
	from := &g.settings
	a.Tasks, a.Services, a.CSIRequested = from.Tasks, from.Services, from.CSIRequested
	a.NetworkMode, a.Disconnect = from.NetworkMode, from.Disconnect
	a.MinHealthyTime, a.HealthCheck = from.MinHealthyTime, from.HealthCheck
}

// stringMember reads a struct for the sake of one string.
func (d *decoder) stringMember(want string) (value string) {
	for name := range d.members() {
		if string(name) == want {
			value = d.string()
		}
	}
	return value
}

func (d *decoder) update(a *Alloc) {
	for name := range d.members() {
		switch string(name) {
		case "MinHealthyTime":
			a.MinHealthyTime = d.duration()
		case "HealthCheck":
			a.HealthCheck = d.string()
		}
	}
}

func (d *decoder) disconnect() (block Disconnect) {
	for name := range d.members() {
		switch string(name) {
		case "LostAfter":
			block.LostAfter = d.duration()
		case "StopOnClientAfter":
			block.StopOnClientAfter = d.duration()
		case "Replace":
			block.Replace = d.optionalBool()
		case "Reconcile":
			block.Reconcile = d.string()
		}
	}
	return block
}

func (d *decoder) taskSpec() (t Task, services []Service) {
	for name := range d.members() {
		switch string(name) {
		case "Name":
			t.Name = d.string()
		case "Driver":
			t.Driver = d.string()
		case "Services":
			services = d.services()
		case "Templates":
			t.HasTemplates = d.count() > 0
		case "Identities":
			t.HasIdentities = d.count() > 0
		case "Vault":
			t.HasVault = !d.atNil()
		case "Lifecycle":
			for name := range d.members() {
				switch string(name) {
				case "Hook":
					t.Hook = d.string()
				case "Sidecar":
					t.Sidecar = d.bool()
				}
			}
		}
	}
	for i := range services {
		services[i].Task = t.Name
	}
	return t, services
}

func (d *decoder) services() (services []Service) {
	for range d.elements() {
		var s Service
		for name := range d.members() {
			switch string(name) {
			case "Name":
				s.Name = d.string()
			case "Provider":
				s.Provider = d.string()
			case "PortLabel":
				s.PortLabel = d.string()
			case "Checks":
				s.Checks = d.count()
			}
		}
		s.Provider = cmp.Or(s.Provider, "consul")
		services = append(services, s)
	}
	return services
}

// allocatedResources sets the ports and returns the names of the tasks.
func (d *decoder) allocatedResources(a *Alloc) (tasks []string) {
	var shared, byNetwork []Port
	ports := func() {
		for name := range d.members() {
			switch string(name) {
			case "Ports":
				if d.want.kind == shapeList {
					shared = d.ports(shared)
				}
			case "Networks":
				for range d.elements() {
					byNetwork = append(byNetwork, d.networkPorts()...)
				}
			}
		}
	}
	for name := range d.members() {
		switch string(name) {
		case "Shared":
			ports()
		case "Tasks":
			for task := range d.entries() {
				tasks = append(tasks, string(task))
				ports()
			}
		}
	}
	// Since Nomad 0.12 the networks repeat the shared list; before, and for a
	// task's own network, they are the only place.
	a.Ports = shared
	for _, p := range byNetwork {
		if !slices.ContainsFunc(a.Ports, func(q Port) bool { return q.Label == p.Label && q.Value == p.Value }) {
			a.Ports = append(a.Ports, p)
		}
	}
	return tasks
}

func (d *decoder) networkPorts() (ports []Port) {
	var ip string
	for name := range d.members() {
		switch string(name) {
		case "IP":
			ip = d.string()
		case "ReservedPorts", "DynamicPorts":
			ports = d.ports(ports)
		}
	}
	for i := range ports {
		ports[i].HostIP = ip
	}
	return ports
}

func (d *decoder) ports(ports []Port) []Port {
	for range d.elements() {
		var p Port
		for name := range d.members() {
			switch string(name) {
			case "Label":
				p.Label = d.string()
			case "Value":
				p.Value = d.int()
			case "To":
				p.To = d.int()
			case "HostIP":
				if d.want.kind == shapeString {
					p.HostIP = d.string()
				}
			}
		}
		ports = append(ports, p)
	}
	return ports
}
