package host

import (
	"path/filepath"
	"strings"
)

// Agents lists the running Nomad agents, and nothing else. With an error the list may be incomplete.
func (h *Host) Agents() ([]Agent, error) {
	if h.Root == "" && !h.live() {
		return nil, ErrUnavailable
	}
	procs, _, err := h.scan(func(p *proc) { p.agent = h.asAgent(p, p.args()) })
	return agentsOf(procs), err
}

func agentsOf(procs []*proc) []Agent {
	var agents []Agent
	for _, p := range procs {
		if p.agent != nil {
			agents = append(agents, *p.agent)
		}
	}
	return agents
}

func (h *Host) asAgent(p *proc, args []string) *Agent {
	if len(args) < 2 || args[1] != "agent" {
		return nil
	}
	agent := &Agent{PID: p.pid}
	for _, file := range p.openFiles() {
		if filepath.Base(file) == "state.db" {
			agent.StateDB = h.rooted(file)
		}
	}
	// Consul and Vault have an "agent" too; a renamed Nomad is known by its database.
	if !isNomad(p, args) && filepath.Base(filepath.Dir(agent.StateDB)) != "client" {
		return nil
	}
	agent.Unreadable = p.err != nil
	cwd := p.link("cwd")
	absolute := func(path string) string {
		if !strings.HasPrefix(path, "/") {
			if cwd == "" {
				return ""
			}
			path = filepath.Join(cwd, path)
		}
		return h.rooted(path)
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
