package checks

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// jobCommand is a `nomad job` command line for the allocation's job.
func jobCommand(a *node.Alloc, verb string, more ...string) string {
	spec := a.Spec()
	words := slices.Concat([]string{"nomad", "job", verb, "-namespace=" + spec.Namespace}, more, []string{"--", spec.Job})
	return text.Command(words...)
}

// allocCommand is a `nomad alloc` command line for the allocation. It takes a namespace even with a
// whole ID, and the wildcard serves for an allocation whose record does not give one.
func allocCommand(a *node.Alloc, verb string, flags ...string) string {
	return text.Command(slices.Concat([]string{"nomad", "alloc", verb, "-namespace=" + cmp.Or(a.Spec().Namespace, "*")}, flags, []string{a.ID})...)
}

// stopCommand has the allocation replaced.
func stopCommand(a *node.Alloc) string { return allocCommand(a, "stop") }

// restartTaskCommand restarts one task, or all that run if task is empty.
func restartTaskCommand(a *node.Alloc, task string) string {
	if task == "" {
		return allocCommand(a, "restart")
	}
	return allocCommand(a, "restart", "-task="+task)
}

func nodeStatusCommand(n *node.Node) string {
	return text.Command("nomad", "node", "status", "-verbose", n.Identity.ID)
}

const restartAdvice = "Restart the agent, which keeps running tasks unless drain_on_shutdown is set."

func restartCommands(n *node.Node) []string {
	if n.AgentStatus.Unit == "" {
		return nil
	}
	return []string{text.Command("systemctl", "restart", n.AgentStatus.Unit)}
}

func signalCommand(signal string, processes []node.Process) string {
	words := []string{"kill", "-" + signal}
	for _, p := range processes {
		words = append(words, strconv.Itoa(p.PID))
	}
	return text.Command(words...)
}

// engineCommand has Docker or Podman act on a container.
func engineCommand(c node.Container, verb string) string {
	if c.Podman != "" {
		return text.Command("podman", "--url", "unix://"+c.Podman, verb, c.ID)
	}
	return text.Command("docker", verb, c.ID)
}

func adviseReplacing(a *node.Alloc, f *Finding, why string) {
	f.Advice, f.Commands = why+" Have the allocation replaced.", []string{stopCommand(a)}
}

func killCommands(processes []node.Process, containers []node.Container) (commands []string) {
	if len(processes) > 0 {
		commands = append(commands, signalCommand("KILL", processes))
	}
	for _, c := range containers {
		commands = append(commands, engineCommand(c, "kill"))
	}
	return commands
}
