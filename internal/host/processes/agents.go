package processes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// ErrIncomplete marks a list of agents that may lack some, because not every process could be read.
var ErrIncomplete = errors.New("cannot see every process")

// Agent is a running agent, with what is not kept among the facts.
type Agent struct {
	node.Agent
	// Flags may hold secrets. Their paths are as the process has them, not placed under Root.
	Flags  agentconf.Flags
	Parent int
	// Cgroups is its /proc/PID/cgroup.
	Cgroups string
	// Trusted says that it runs as root or as this user, and under this root directory. Anyone can start
	// a program that looks like an agent, so only then may its flags decide which files and servers are used.
	Trusted bool
}

// Agents lists the running Nomad agents, and nothing else. Its error is
// machine.ErrUnavailable, with no list, or ErrIncomplete, with those that it found.
func Agents(h *machine.Host) ([]Agent, error) {
	if h.Root == "" && !h.Live() {
		return nil, machine.ErrUnavailable
	}
	procs, _, err := scan(h, func(p *proc) {
		// Under any name, a Go program has several threads. Most other processes have one.
		if !p.oneThread || strings.Contains(p.comm, "nomad") || !h.Live() {
			p.agent = asAgent(h, p, p.args())
		}
	})
	if err == nil {
		err = ReadVantage(h).hiddenProcesses()
	}
	for _, p := range procs {
		if err == nil && p.stuck != nil && p.agent == nil && strings.Contains(p.comm, "nomad") {
			err = p.stuckError()
		}
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrIncomplete, err)
	}
	var agents []Agent
	for _, p := range procs {
		if p.agent != nil {
			agents = append(agents, *p.agent)
		}
	}
	return agents, err
}

func asAgent(h *machine.Host, p *proc, args []string) *Agent {
	says := len(args) > 1 && args[1] == "agent"
	if !says && p.stuck == nil {
		return nil
	}
	agent := &Agent{Agent: node.Agent{PID: p.pid}, Parent: p.parent}
	for _, file := range p.openFiles() {
		if filepath.Base(file) == "state.db" {
			agent.StateDB = h.Rooted(file)
		}
	}
	// Consul and Vault have an "agent" too; a Nomad that is renamed, or does not answer, is known by its database.
	if (!says || !isNomad(p, args)) && filepath.Base(filepath.Dir(agent.StateDB)) != "client" {
		return nil
	}
	agent.Unreadable = p.err != nil
	if started, err := p.started(h); err == nil && p.startTicks != 0 {
		agent.Started, agent.StartTicks = started.UTC(), p.startTicks
	}
	agent.Flags, agent.Cgroups = agentconf.ParseFlags(args, p.link("cwd")), string(p.read("cgroup"))
	if p.stuck == nil {
		agent.Flags.ConsulEnv = agentconf.ConsulVariables(p.environment)
	}
	agent.Trusted = says && (h.Root != "" || p.isTrusted())
	for _, path := range agent.Flags.Configs {
		agent.Configs = append(agent.Configs, h.Rooted(path))
	}
	if dir := agent.Flags.DataDir; dir != "" {
		agent.DataDir = h.Rooted(dir)
	}
	if dir := agent.Flags.StateDir; dir != "" {
		agent.StateDir = h.Rooted(dir)
	}
	return agent
}

func (p *proc) environment(yield func(name, value string) bool) {
	for entry := range strings.SplitSeq(string(p.read("environ")), "\x00") {
		if name, value, _ := strings.Cut(entry, "="); !yield(name, value) {
			return
		}
	}
}

func (p *proc) isTrusted() bool {
	// The first is the real user, which a set-user-ID program does not change.
	users := strings.Fields(field(p.read("status"), "Uid:"))
	if len(users) == 0 || users[0] != "0" && users[0] != strconv.Itoa(os.Getuid()) {
		return false
	}
	// Another user's root directory cannot be read, and then nothing is written either.
	same, _ := machine.Within(readTimeout, func() (bool, error) {
		_, err := os.Stat(p.dir + "/root")
		return errors.Is(err, fs.ErrPermission) || fsutil.Same(p.dir+"/root", "/"), nil
	})
	return same
}
