package processes

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// ErrIncomplete marks a list of agents that may lack some, because not every process could be read.
var ErrIncomplete = errors.New("cannot see every process")

// Agents lists the running Nomad agents, and nothing else. Its error is
// machine.ErrUnavailable, with no list, or ErrIncomplete, with those that it found.
func Agents(h *machine.Host) ([]node.Agent, error) {
	if h.Root == "" && !h.Live() {
		return nil, machine.ErrUnavailable
	}
	procs, _, err := scan(h, func(p *proc) { p.agent = asAgent(h, p, p.args()) })
	if err == nil {
		err = ReadVantage(h).hiddenProcesses()
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrIncomplete, err)
	}
	return agentsOf(procs), err
}

func agentsOf(procs []*proc) []node.Agent {
	var agents []node.Agent
	for _, p := range procs {
		if p.agent != nil {
			agents = append(agents, *p.agent)
		}
	}
	return agents
}

func asAgent(h *machine.Host, p *proc, args []string) *node.Agent {
	if len(args) < 2 || args[1] != "agent" {
		return nil
	}
	agent := &node.Agent{PID: p.pid}
	for _, file := range p.openFiles() {
		if filepath.Base(file) == "state.db" {
			agent.StateDB = h.Rooted(file)
		}
	}
	// Consul and Vault have an "agent" too; a renamed Nomad is known by its database.
	if !isNomad(p, args) && filepath.Base(filepath.Dir(agent.StateDB)) != "client" {
		return nil
	}
	agent.Unreadable = p.err != nil
	if started, err := StartedAt(h, p.pid); err == nil {
		agent.Started = started.UTC()
	}
	cwd := p.link("cwd")
	absolute := func(path string) string {
		if !strings.HasPrefix(path, "/") {
			if cwd == "" {
				return ""
			}
			path = filepath.Join(cwd, path)
		}
		return h.Rooted(path)
	}
	for i := 2; i < len(args); i++ {
		name, value, joined := strings.Cut(args[i], "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if value == "" {
			continue
		}
		switch name {
		case "-config", "--config":
			if path := absolute(value); path != "" {
				agent.Configs = append(agent.Configs, path)
			}
		case "-data-dir", "--data-dir":
			agent.DataDir = absolute(value)
		case "-state-dir", "--state-dir":
			agent.StateDir = absolute(value)
		}
	}
	return agent
}
