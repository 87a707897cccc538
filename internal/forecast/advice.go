package forecast

import (
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Basis is the event that was forecast, and what was taken for granted.
type Basis struct {
	// Event is "restart" or "reboot", and Summary adds the release and the downtime.
	Event           string  `json:"event"`
	Summary         string  `json:"summary"`
	DowntimeSeconds float64 `json:"downtime_seconds"`
	// DowntimeAssumed says that no downtime was given for a reboot.
	DowntimeAssumed bool   `json:"downtime_assumed"`
	To              string `json:"to,omitempty"`
	// HooksOn says that the agent's unit is known to run prestart, and not only to observe.
	HooksOn bool `json:"hooks_on"`

	HeartbeatGraceSeconds  float64 `json:"heartbeat_grace_seconds"`
	MinHeartbeatTTLSeconds float64 `json:"min_heartbeat_ttl_seconds"`
	HeartbeatsAssumed      bool    `json:"heartbeats_assumed"`
	// Deadline says in words how soon the agent must be back.
	Deadline string `json:"deadline"`

	Assumptions []string `json:"assumptions"`
}

// Plan is what to do before the event.
type Plan struct {
	DrainFirst bool   `json:"drain_first"`
	Advice     []Step `json:"advice"`
}

// Step is one piece of advice, with the command that follows it, if there is one.
type Step struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

func (s *scene) basis() *Basis {
	beats := s.heartbeats()
	b := &Basis{
		Event: "restart", Summary: "a restart of the agent", DowntimeSeconds: s.Downtime.Seconds(), To: s.To,
		HeartbeatGraceSeconds: beats.Grace.Seconds(), MinHeartbeatTTLSeconds: beats.MinTTL.Seconds(), HeartbeatsAssumed: s.outlook.Heartbeats == nil,
		Assumptions: s.assumptions(), HooksOn: s.hooksOn(), DowntimeAssumed: s.downtimeAssumed,
	}
	if s.Reboot {
		b.Event, b.Summary = "reboot", "a reboot"
	}
	if s.To != "" {
		b.Summary += " into Nomad " + s.To
	}
	if s.downtimeAssumed && s.unwatched() == "" {
		b.Summary += " that outlasts the node's heartbeat"
	} else if s.Downtime > 0 && !s.downtimeAssumed {
		b.Summary += " that takes " + span(s.Downtime)
	}
	earliest, latest := beats.Window()
	b.Deadline = fmt.Sprintf("The servers mark a node down %s to %s after its agent stops.", span(earliest), span(latest))
	if why := s.unwatched(); why != "" {
		b.Deadline = "No leader will mark the node down meanwhile, since " + why + "."
	} else if !s.agentRuns && s.now.Distrust() == "" && s.now.Cluster.Node.Status == node.NodeReady {
		b.Deadline += " This agent is already stopped, so less is left."
	}
	return b
}

func (s *scene) assumptions() []string {
	n, all := s.now, []string{}
	assume := func(holds bool, what string) {
		if holds && !slices.Contains(all, what) {
			all = append(all, what)
		}
	}
	beats, watched := s.heartbeats(), s.unwatched() == ""
	assume(watched && s.outlook.Heartbeats == nil, fmt.Sprintf("The servers have the default heartbeat_grace (%s) and min_heartbeat_ttl (%s). Their settings were not read: %s.",
		span(beats.Grace), span(beats.MinTTL), s.outlook.HeartbeatProblem))
	assume(watched && s.Downtime == 0, "The agent is back within "+span(beats.Grace)+". For a longer time, pass --downtime.")
	assume(watched && s.downtimeAssumed, "The reboot takes "+span(s.Downtime)+", which is longer than the servers wait. To give its real time, pass --downtime.")
	assume(n.Reach.Outage != "", "The servers stay out for longer than prestart waits.")
	assume(n.Reach.Outage == "" && n.Distrust() != "", "The servers are up, and still want every allocation in state.db to run.")
	assume(slices.ContainsFunc(n.Vault, node.Health.Out), "Vault stays out for longer than prestart waits.")
	for _, h := range n.ConsulClusters {
		assume(h.Out(), "Consul stays out for longer than prestart waits.")
		assume(h.State == node.HealthUnknown, "Consul has a leader. That was not seen: "+h.Problem+".")
		assume(h.Ready() && s.Reboot, "Consul is back, with a leader, by the time that the agent starts, or that prestart stops waiting for it.")
	}
	assume(s.release == "", "Nomad's release is unknown, so the faults of every release count. To name it, pass --to.")
	assume(s.agentRuns && s.outlook.Unit == nil, "Stopping the agent ends no other process. Its systemd unit was not read: "+strings.TrimSuffix(s.outlook.UnitProblem, ".")+".")
	if s.Reboot {
		assume(true, "The disks keep their data, and no saved firewall rules are loaded at boot.")
		assume(len(n.Host.Containers) > 0, "Docker is up by the time that the agent starts.")
		assume(len(n.Host.Containers) > 0 && n.Outlook == nil, "Every task's restart policy allows an attempt, and none is a CSI plugin. This bundle does not say.")
	}
	return all
}

func (s *scene) plan(r Result) *Plan {
	p := &Plan{Advice: []Step{}}
	advise := func(command, format string, args ...any) {
		p.Advice = append(p.Advice, Step{fmt.Sprintf(format, args...), command})
	}
	harmed := len(r.Harmed())
	drain := ""
	if s.now.Identity.ID != "" {
		drain = text.Command("nomad", "node", "drain", "-enable", "-yes", s.now.Identity.ID)
	}
	// A drain needs the servers, and the agent to stop what they move.
	canDrain := s.agentRuns && s.now.Reach.Outage == ""
	switch {
	case s.stop.Drains != "":
		advise(text.Command("nomad", "node", "eligibility", "-enable", s.now.Identity.ID),
			"Stopping the agent drains the node by itself, and leaves it ineligible. Afterwards, this lets it take work again:")
	case harmed > 0 && canDrain:
		p.DrainFirst = true
		advise(drain, "Drain the node first, unless you can remove the cause: %s may fare worse than a restart.", text.Count(harmed, "allocation"))
	case r.Harmful() && s.agentRuns:
		advise("", "Leave the agent running until the servers are back.")
	}
	saved := count(r.Forecast, func(a Alloc) bool { return a.FateWithoutHooks.Harmful() && a.FateWithoutHooks.Compare(a.Fate) > 0 })
	switch helped := text.Count(saved, "allocation"); {
	case saved == 0 || s.hooksOn():
	case s.outlook.Hooked && s.now.Given.Observing:
		advise("sudo statedoctor hooks on", "The hooks only observe, and would help %s. Let them repair first:", helped)
	case s.outlook.Hooked:
		advise("sudo statedoctor status", "The unit runs prestart in a way that keeps it from repairing, and it would help %s. This says what to correct first:", helped)
	case s.outlook.Unit != nil:
		advise("sudo statedoctor hooks on", "The hooks are off for %s, and would help %s. Turn them on first:", s.outlook.Unit.Unit, helped)
	case s.observing():
		advise("", "Set dry_run = false in the settings, and make sure that `statedoctor prestart` runs before the agent starts: it helps %s.", helped)
	default:
		advise("", "Make sure that `statedoctor prestart` runs before the agent starts: it helps %s.", helped)
	}
	if s.stop.Server != "" {
		advise("", "%s.", capitalized(s.stop.Server))
	}
	if servers := s.serverRelease(); node.OlderLine(servers, s.To) {
		advise("", "Upgrade the servers first: the oldest runs Nomad %s.", servers)
	}
	return p
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}
