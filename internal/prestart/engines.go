package prestart

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/host/containers"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// An engine runs containers, and may be slower to start than the agent.
type engine struct {
	source, name string
	reading      func(*node.HostReadings) node.Reading
	neededBy     func(*node.Alloc) bool
	ping         func(context.Context, *machine.Host) error
}

var (
	docker = &engine{
		source: "docker", name: "Docker", neededBy: (*node.Alloc).NeedsDocker, ping: containers.Ping,
		reading: func(r *node.HostReadings) node.Reading { return r.Docker },
	}
	podman = &engine{
		source: "podman", name: "Podman", neededBy: (*node.Alloc).NeedsPodman, ping: containers.PingPodman,
		reading: func(r *node.HostReadings) node.Reading { return r.Podman },
	}
)

func (e *engine) dependency() *dependency {
	return &dependency{
		check: e.source, what: e.name,
		needs: func(p *hook, n *node.Node, a *node.Alloc) bool {
			return !slices.Contains(p.doneEngines, e) && e.reading(&n.Host.Sources).Status != node.ReadOK && e.neededBy(a) &&
				(a.Server == nil || a.Server.Wanted())
		},
		why: func(*node.Node) string { return "the engine is starting, or slow to answer" },
		poll: func(p *hook, ctx context.Context) string {
			switch p.pingEngine(ctx, e) {
			case engineAnswers:
				return e.name + " answers"
			case engineAbsent:
				return e.name + " is no longer starting"
			}
			return ""
		},
	}
}

// wakeEngines pings each engine that is needed and was not read, which also starts one
// that systemd starts only on demand. It reports whether one of them answers now.
func (p *hook) wakeEngines(ctx context.Context) (answered bool) {
	for _, e := range []*engine{docker, podman} {
		if p.atRisk(e.dependency()) > 0 {
			moment, cancel := context.WithTimeout(ctx, heartbeat.Poll/2)
			answered = p.pingEngine(moment, e) == engineAnswers || answered
			cancel()
		}
	}
	return answered
}

// engineState is what a ping showed.
type engineState int

const (
	engineAnswers engineState = iota
	engineComing
	engineAbsent
)

func (p *hook) pingEngine(ctx context.Context, e *engine) engineState {
	err := e.ping(ctx, &p.Host.Host)
	if e.source == "docker" {
		p.dockerListens = errors.Is(err, containers.ErrListening)
	}
	if errors.Is(err, containers.ErrComing) {
		return engineComing
	}
	if p.doneEngines = append(p.doneEngines, e); err != nil {
		return engineAbsent
	}
	return engineAnswers
}

// agentWaitsForDocker is a little less than the 50 s for which a starting agent waits for its drivers' first answers.
const agentWaitsForDocker = 45 * time.Second

// dockerHoldsAgent reports whether the agent, if it started now, would itself wait for Docker before it
// restored a task or registered. That is so while Docker is silent behind an open socket, as at most boots.
// The wait then needs no heartbeat, which the agent would not send either. The hold still counts: if Docker
// never answers, the agent's own wait comes on top of this one.
func (p *hook) dockerHoldsAgent() bool {
	return p.dockerListens && time.Since(p.Deadline.Began) < agentWaitsForDocker && p.atRisk(docker.dependency()) > 0
}
