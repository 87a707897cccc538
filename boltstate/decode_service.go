package boltstate

import "cmp"

func (d *decoder) services(g *group) (services []Service) {
	for range d.Elements() {
		var s Service
		var taskName string
		var scriptTasks []string
		for name := range d.Members() {
			switch string(name) {
			case "Name":
				s.Name = d.Text()
			case "Provider":
				s.Provider = d.Text()
			case "PortLabel":
				s.PortLabel = d.Text()
			case "AddressMode":
				if mode := d.Text(); mode != "auto" {
					s.AddressMode = mode
				}
			case "Address":
				s.SetsAddress = len(d.Bytes()) > 0
			case "Connect":
				for name := range d.Members() {
					s.HasSidecar = s.HasSidecar || string(name) == "SidecarService" && !d.AtNil()
				}
			case "Identity":
				g.hasIdentities = g.hasIdentities || !d.AtNil()
				s.Identity = d.stringMember("Name")
			case "Checks":
				for range d.Elements() {
					if script, task := d.serviceCheck(&s); script {
						scriptTasks = append(scriptTasks, task)
					}
				}
			case "TaskName":
				taskName = d.Text()
			case "Cluster":
				s.ConsulCluster = namedCluster(d.Text())
			}
		}
		for _, task := range scriptTasks {
			g.scriptTasks = append(g.scriptTasks, cmp.Or(task, taskName))
		}
		s.Provider = cmp.Or(s.Provider, "consul")
		services = append(services, s)
	}
	return services
}

// serviceCheck counts a check, and says whether it is a script and which task it names.
func (d *decoder) serviceCheck(s *Service) (script bool, task string) {
	s.Checks++
	for name := range d.Members() {
		switch string(name) {
		// The server has copied the service's on_update into each check that had none.
		case "OnUpdate":
			if string(d.Bytes()) == "ignore" {
				s.IgnoredChecks++
			}
		case "Type":
			script = string(d.Bytes()) == "script"
		case "TaskName":
			task = d.Text()
		}
	}
	return script, task
}
