package boltstate

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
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
	// description is DesiredDescription, which may hold a deferral.
	description []byte
}

// group is a task group of the stored job. All are read, because the name of
// the allocation's own group may come after the job.
type group struct {
	name string
	// settings has only the fields that come from the group.
	settings Alloc
	// hasIdentities is true if a task or service has an identity that servers sign on request.
	hasIdentities bool
	// logConfigs counts the tasks that have a LogConfig.
	logConfigs int
	// scriptTasks has the task that each script check names.
	scriptTasks []string
}

func (d *decoder) allocRecord(a *Alloc) (stored storedAlloc) {
	for name := range d.Members() {
		if string(name) == "Alloc" {
			stored.present = !d.AtNil()
			d.allocation(a, &stored)
		}
	}
	return stored
}

func (d *decoder) allocation(a *Alloc, stored *storedAlloc) {
	var olderResourced []string
	hasResources := false
	for name := range d.Members() {
		switch string(name) {
		case "ID":
			stored.id = d.Text()
		case "Namespace":
			a.Namespace = d.Text()
		case "Name":
			a.Name = d.Text()
		case "NodeID":
			a.NodeID = d.Text()
		case "JobID":
			a.JobID = d.Text()
		case "TaskGroup":
			a.Group = d.Text()
		case "DeploymentID":
			a.DeploymentID = d.Text()
		case "PreviousAllocation":
			a.PreviousAllocation = d.Text()
		case "NextAllocation":
			a.NextAllocation = d.Text()
		case "DesiredStatus":
			a.DesiredStatus = d.Text()
		case "DesiredDescription":
			stored.description = d.Bytes()
		case "ClientStatus":
			a.StoredClientStatus = d.Text()
		case "CreateIndex":
			a.CreateIndex = d.Uint()
		case "ModifyIndex":
			a.ModifyIndex = d.Uint()
		case "AllocModifyIndex":
			a.AllocModifyIndex = d.Uint()
		case "CreateTime":
			a.CreateTime = d.UnixNano()
		case "ModifyTime":
			a.ModifyTime = d.UnixNano()
		case "Job":
			stored.hasJob = !d.AtNil()
			stored.groups = d.job(a)
		case "AllocatedResources":
			hasResources = !d.AtNil()
			stored.resourced = d.allocatedResources(a)
		case "Metrics":
			for name := range d.Members() {
				if string(name) == "NodesAvailable" {
					for range d.Entries() {
						a.NodesAvailable += d.Int()
					}
				}
			}
		case "TaskResources":
			for task := range d.Entries() {
				olderResourced = append(olderResourced, string(task))
			}
		case "TaskStates":
			for task := range d.Entries() {
				if !d.AtNil() {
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
	for name := range d.Members() {
		switch string(name) {
		case "Type":
			a.JobType = d.Text()
		case "Stop":
			a.JobStop = d.Bool()
		case "Version":
			a.JobVersion = d.Uint()
		case "Payload":
			a.HasPayload = len(d.Blob()) > 0
		case "Region":
			a.Region = d.Text()
		case "TaskGroups":
			for range d.Elements() {
				groups = append(groups, d.group())
			}
		}
	}
	return groups
}

func (d *decoder) group() (g group) {
	a := &g.settings
	var older Disconnect
	var neverRescheduled bool
	var taskServices []Service
	var consul consulBlock
	for name := range d.Members() {
		switch string(name) {
		case "Name":
			g.name = d.Text()
		case "Tasks":
			for range d.Elements() {
				before := len(g.scriptTasks)
				task, services := d.taskSpec(&g)
				task.HasScriptCheck = len(g.scriptTasks) > before
				a.Tasks = append(a.Tasks, task)
				taskServices = append(taskServices, services...)
			}
		case "Services":
			a.Services = d.services(&g)
		case "Networks":
			for i := range d.Elements() {
				if i == 0 {
					a.NetworkMode = d.stringMember("Mode")
				}
			}
		case "Volumes":
			d.volumes(a)
		case "Consul":
			consul = d.consulBlock()
		case "ShutdownDelay":
			a.ShutdownDelay = d.Duration()
		case "EphemeralDisk":
			d.ephemeralDisk(a)
		case "Update":
			d.update(a)
		case "Disconnect":
			a.Disconnect = d.disconnect()
		case "ReschedulePolicy":
			neverRescheduled = d.neverReschedules()
		case "MaxClientDisconnect":
			older.LostAfter = d.Duration()
		case "StopAfterClientDisconnect":
			older.StopOnClientAfter = d.Duration()
		case "PreventRescheduleOnLost":
			if d.Bool() {
				older.Replace = new(false)
			}
		}
	}
	a.Services = append(a.Services, taskServices...)
	consul.applyTo(a.Services)
	a.ConsulLogins = append(a.ConsulLogins, serviceLogins(a.Services)...)
	for i := range a.Tasks {
		a.Tasks[i].ConsulCluster = cmp.Or(a.Tasks[i].ConsulCluster, consul.cluster)
		a.Tasks[i].HasScriptCheck = a.Tasks[i].HasScriptCheck || slices.Contains(g.scriptTasks, a.Tasks[i].Name)
	}
	if a.Disconnect.LostAfter == 0 && older != (Disconnect{}) {
		a.Disconnect.OlderForm, a.Disconnect.NeverRescheduled = true, neverRescheduled
	}
	a.Disconnect.LostAfter = cmp.Or(a.Disconnect.LostAfter, older.LostAfter)
	a.Disconnect.StopOnClientAfter = cmp.Or(a.Disconnect.StopOnClientAfter, older.StopOnClientAfter)
	a.Disconnect.Replace = cmp.Or(older.Replace, a.Disconnect.Replace)
	return g
}

// applyTo copies the group's settings into its allocation.
func (g *group) applyTo(a *Alloc) {
	from := &g.settings
	a.Tasks, a.Services, a.ConsulLogins = from.Tasks, from.Services, from.ConsulLogins
	a.Volumes, a.CSIRequested = from.Volumes, from.CSIRequested
	a.NetworkMode, a.Disconnect = from.NetworkMode, from.Disconnect
	a.MinHealthyTime, a.HealthCheck = from.MinHealthyTime, from.HealthCheck
	a.ShutdownDelay = from.ShutdownDelay
	a.StickyDisk, a.MigrateDisk = from.StickyDisk, from.MigrateDisk
}

func (d *decoder) volumes(a *Alloc) {
	for request := range d.Entries() {
		v := VolumeRequest{Name: string(request)}
		for name := range d.Members() {
			switch string(name) {
			case "Type":
				v.Type = d.Text()
			case "Source":
				v.Source = d.Text()
			case "ReadOnly":
				v.ReadOnly = d.Bool()
			}
		}
		if a.Volumes = append(a.Volumes, v); v.Type == "csi" {
			a.CSIRequested = append(a.CSIRequested, v.Name)
		}
	}
	slices.SortFunc(a.Volumes, func(a, b VolumeRequest) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(a.CSIRequested)
}

func (d *decoder) update(a *Alloc) {
	for name := range d.Members() {
		switch string(name) {
		case "MinHealthyTime":
			a.MinHealthyTime = d.Duration()
		case "HealthCheck":
			a.HealthCheck = d.Text()
		}
	}
}

func (d *decoder) ephemeralDisk(a *Alloc) {
	for name := range d.Members() {
		switch string(name) {
		case "Sticky":
			a.StickyDisk = d.Bool()
		case "Migrate":
			a.MigrateDisk = d.Bool()
		}
	}
}

func (d *decoder) neverReschedules() bool {
	never := !d.AtNil()
	for name := range d.Members() {
		switch string(name) {
		case "Attempts":
			never = d.Int() == 0 && never
		case "Unlimited":
			never = !d.Bool() && never
		}
	}
	return never
}

func (d *decoder) disconnect() (block Disconnect) {
	for name := range d.Members() {
		switch string(name) {
		case "LostAfter":
			block.LostAfter = d.Duration()
		case "StopOnClientAfter":
			block.StopOnClientAfter = d.Duration()
		case "Replace":
			block.Replace = d.OptionalBool()
		case "Reconcile":
			block.Reconcile = d.Text()
		}
	}
	return block
}

// allocatedResources sets the ports and returns the names of the tasks.
func (d *decoder) allocatedResources(a *Alloc) (tasks []string) {
	var shared, byNetwork []Port
	ports := func() {
		for name := range d.Members() {
			switch string(name) {
			case "Ports":
				if d.Want.Kind == msgpack.ShapeList {
					shared = d.ports(shared)
				}
			case "Networks":
				for range d.Elements() {
					byNetwork = append(byNetwork, d.networkPorts()...)
				}
			}
		}
	}
	for name := range d.Members() {
		switch string(name) {
		case "Shared":
			ports()
		case "Tasks":
			for task := range d.Entries() {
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
	for name := range d.Members() {
		switch string(name) {
		case "IP":
			ip = d.Text()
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
	for range d.Elements() {
		var p Port
		for name := range d.Members() {
			switch string(name) {
			case "Label":
				p.Label = d.Text()
			case "Value":
				p.Value = d.Int()
			case "To":
				p.To = d.Int()
			case "HostIP":
				if d.Want.Kind == msgpack.ShapeString {
					p.HostIP = d.Text()
				}
			}
		}
		ports = append(ports, p)
	}
	return ports
}
