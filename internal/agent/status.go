package agent

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/pause"
)

const (
	// stableAfter is how long an agent must last after a crash to have come up. A damaged state.db or a
	// bad config ends it within a second, and a bad record as soon as its allocation is restored.
	stableAfter = 10 * time.Second
	// mayDisagreeFor is how long the unit and the processes may disagree, as they do while the agent ends.
	mayDisagreeFor = time.Second
	// askAgain is the pause between two looks at an agent whose state is about to show.
	askAgain = 100 * time.Millisecond
)

// Status is the state of the agent, and what showed it.
type Status struct {
	node.AgentStatus
	// Process is zero if none was found.
	Process node.Agent
	// Unit is nil unless it is this agent's. UnitErr then says why.
	Unit    *systemd.Unit
	UnitErr error
	// Unseen says that not every process could be read.
	Unseen error
}

// Status looks at the agent's process and its unit. Just after an automatic restart, only time tells
// whether the agent will stay up. Status then watches it for up to 10 s, unless a hook is asking.
// An agent that always lasts longer is reported as running between its crashes.
func (a *Agent) Status(ctx context.Context) Status {
	began := time.Now()
	for {
		s, recheckFor := a.look(ctx)
		if a.query.Hook || a.query.Root != "" || time.Since(began) >= recheckFor || pause.For(ctx, askAgain) != nil {
			return s
		}
	}
}

// look returns the status, and for how long it is worth looking again for a surer one.
func (a *Agent) look(ctx context.Context) (s Status, recheckFor time.Duration) {
	// A file of another name is a copy, even in the agent's own directory.
	if filepath.Base(a.Layout.StateDB) != "state.db" {
		return Status{UnitErr: fmt.Errorf("no agent uses %s", a.Layout.StateDB)}, 0
	}
	all, unseen := a.agents(ctx)
	p, found := a.among(all)
	s.Process, s.PID, s.Unseen = p.Agent, p.PID, unseen
	s.Unit, s.UnitErr = a.unitOf(ctx, p, all)
	switch {
	case s.Unit != nil:
		s.AgentStatus.Unit, s.Restarts = s.Unit.Name, s.Unit.Restarts
		s.State, recheckFor = judge(s.Unit, p.Agent, time.Now())
		s.GaveUp = s.State == node.StateCrashLoop && s.Unit.ActiveState == "failed" && !s.Unit.HasJob
	case found:
		s.State = node.StateRunning
	case unseen == nil && a.isConfigured():
		s.State = node.StateStopped
	}
	return s, recheckFor
}

func (a *Agent) agents(ctx context.Context) ([]processes.Agent, error) {
	if all := a.unused.agents.Swap(nil); all != nil {
		return *all, nil
	}
	return listAgents(ctx, &a.Host.Host)
}

// isConfigured is false for a directory that the config does not lead to, such as a copy.
func (a *Agent) isConfigured() bool {
	return fsutil.Same(a.Config.ClientDir(), a.Layout.StateDir())
}

// unitOf returns the unit of this client's agent. p is that agent's process, if it has one.
func (a *Agent) unitOf(ctx context.Context, p processes.Agent, all []processes.Agent) (*systemd.Unit, error) {
	name := a.UnitName
	if service := serviceOf(p); service != "" && !a.unitNamed {
		name = service
	}
	var err error
	u := a.unused.unit.Swap(nil)
	if u == nil || u.Name != name {
		u, err = a.query.readUnit(ctx, name, systemd.AskTimeout)
	}
	switch {
	case err != nil:
		return nil, err
	case runs(u, p):
		return u, nil
	case p.PID != 0 && serviceOf(p) != u.Name:
		return nil, fmt.Errorf("this node's agent, PID %d, is not the main process of %s", p.PID, u.Name)
	case a.isStartedBy(u.Agent), a.mayHideBehind(u, p, all):
		return u, nil
	}
	return nil, fmt.Errorf("the ExecStart of %s does not lead to %s", u.Name, a.Layout.StateDir())
}

// mayHideBehind reports whether a unit that does not show where its agent's files are, because of a script
// or a config that cannot be read, counts as this client's. The default unit goes with the default config.
func (a *Agent) mayHideBehind(u *systemd.Unit, p processes.Agent, all []processes.Agent) bool {
	flags, broken := a.query.rooted(u.Agent), a.ConfigErr != nil
	hides := !flags.Complete && !a.query.source(flags).hasClient() || broken && slices.Equal(flags.Configs, a.flags.Configs)
	likely := a.unitNamed || u.Name == systemd.DefaultUnit && len(a.NamedConfigs) == 0
	runsOther := slices.ContainsFunc(all, func(other processes.Agent) bool { return other.PID != p.PID && runs(u, other) })
	return hides && likely && !runsOther && (a.isConfigured() || broken)
}

// judge is the state of an agent with this unit and this process, which is zero if there is none.
func judge(u *systemd.Unit, p node.Agent, now time.Time) (state node.AgentState, recheckFor time.Duration) {
	alive, down := p.PID != 0, u.ActiveState == "inactive" || u.ActiveState == "failed" || u.ActiveState == ""
	switch {
	case alive && u.MainPID == 0:
		// It has ended since it was seen, or has outlived the script that started it.
		return node.StateRunning, mayDisagreeFor
	case systemd.AwaitsRestart(u.SubState):
		return node.StateCrashLoop, 0
	case u.ActiveState == "deactivating" && alive:
		return node.StateRunning, 0
	case u.ActiveState == "deactivating":
		// Whether systemd will start it again shows only once the stop is over.
		return node.StateStopped, stableAfter
	case down && u.Restarts > 0 && u.EndedInRestart() && (u.HasJob || u.ActiveState == "failed"):
		// The restart waits for another unit, or systemd has refused it as one too many. `systemctl stop`
		// does not change the latter; `systemctl reset-failed` does.
		return node.StateCrashLoop, 0
	case down && u.HasJob:
		return node.StateStarting, 0
	case down:
		return node.StateStopped, 0
	case u.Restarts > 0 && u.MainPID == 0:
		return node.StateCrashLoop, 0
	case u.Restarts > 0 && (!alive || now.Sub(p.Started) < stableAfter):
		return node.StateStarting, stableAfter + mayDisagreeFor
	case u.Restarts > 1 && u.SubState == "start":
		// With Type=notify, the agent has yet to get through the restore in which it may have died before.
		return node.StateCrashLoop, 0
	case alive:
		return node.StateRunning, 0
	case u.MainPID != 0:
		return node.StateStarting, mayDisagreeFor
	}
	return node.StateStarting, 0
}
