package node

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
)

// stopEvents are the task events after which the agent takes a task's services away, while it still runs.
var stopEvents = []string{
	"Killing", "Restart Signaled", "Restarting", "Waiting for shutdown delay", "Skipping shutdown delay",
	"Leader Task Dead", "Sibling Task Failed", "Main Tasks Dead", "Terminated",
}

// isServing reports whether a task runs, and the agent has not begun to stop or restart it.
func isServing(t *boltstate.Task) bool {
	for _, e := range slices.Backward(t.Events) {
		if e.Type == "Started" {
			break
		}
		if slices.Contains(stopEvents, e.Type) {
			return false
		}
	}
	return t.State == boltstate.TaskRunning
}

// ExpectedServices returns the services of one provider that the agent should have registered
// now: those of each task that is serving, and the group's while a main task is.
func (a *Alloc) ExpectedServices(provider string) []boltstate.Service {
	if !a.WillRestore() {
		return nil
	}
	group := slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return Lifecycle(t.Hook) == MainTask && isServing(&t) })
	return slices.DeleteFunc(a.Services(provider), func(s boltstate.Service) bool {
		if s.Task == "" {
			return !group
		}
		t := a.Local.Task(s.Task)
		return t == nil || !isServing(t)
	})
}

// UnregisteredServices returns the expected Nomad services that the servers are known to lack.
func (a *Alloc) UnregisteredServices() (missing []boltstate.Service) {
	if !a.RegistrationsKnown() {
		return nil
	}
	// Services of one name need a registration each, unless their task and port are the same too.
	type key struct{ name, task, port string }
	known, count := map[key]bool{}, map[string]int{}
	for _, s := range a.ExpectedServices("nomad") {
		if known[key{s.Name, s.Task, s.PortLabel}] {
			continue
		}
		known[key{s.Name, s.Task, s.PortLabel}] = true
		fitting := slices.DeleteFunc(slices.Clone(a.Registrations), func(r Registration) bool { return !MayBeNamed(s.Name, r.Name) })
		if count[s.Name]++; count[s.Name] == len(fitting)+1 {
			missing = append(missing, s)
		}
	}
	return missing
}

// MayBeNamed reports whether interpolation could have made name of declared.
func MayBeNamed(declared, name string) bool {
	prefix, rest, hasVariable := strings.Cut(declared, "${")
	if !hasVariable {
		return name == declared
	}
	return strings.HasPrefix(name, prefix) && strings.HasSuffix(name, rest[strings.LastIndex(rest, "}")+1:])
}

// ServiceNames returns the names of services, in order.
func ServiceNames(services []boltstate.Service) (names []string) {
	for _, s := range services {
		names = append(names, s.Name)
	}
	return names
}

// Serves reports whether a task runs, and is not being stopped or restarted.
func (a *Alloc) Serves() bool {
	return a.MeantToRun() && a.RunsTasks() && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return isServing(&t) })
}
