package forecast

import (
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Basis is the event that was forecast, and what was taken for granted.
type Basis struct {
	// Event is "restart" or "reboot", and Summary adds the release and the downtime.
	Event           string  `json:"event"`
	Summary         string  `json:"summary"`
	DowntimeSeconds float64 `json:"downtime_seconds"`
	// DowntimeAssumed says that no downtime was given for a reboot.
	DowntimeAssumed bool           `json:"downtime_assumed"`
	DowntimeSource  DowntimeSource `json:"downtime_source,omitempty"`
	To              string         `json:"to,omitempty"`
	// HooksOn says that the agent's unit is known to run prestart, and not only to observe.
	HooksOn bool `json:"hooks_on"`

	HeartbeatGraceSeconds  float64 `json:"heartbeat_grace_seconds"`
	MinHeartbeatTTLSeconds float64 `json:"min_heartbeat_ttl_seconds"`
	HeartbeatsAssumed      bool    `json:"heartbeats_assumed"`
	// Deadline says in words how soon the agent must be back.
	Deadline string `json:"deadline"`

	Assumptions []string `json:"assumptions"`
}

func (s *scene) basis() *Basis {
	beats := s.heartbeats()
	b := &Basis{
		Event: "restart", Summary: "a restart of the agent", DowntimeSeconds: s.Downtime.Seconds(), To: s.To,
		HeartbeatGraceSeconds: beats.Grace.Seconds(), MinHeartbeatTTLSeconds: beats.MinTTL.Seconds(), HeartbeatsAssumed: s.outlook.Heartbeats == nil,
		Assumptions: s.assumptions(), HooksOn: s.hooksOn(), DowntimeAssumed: s.Reboot && s.source != DowntimeGiven, DowntimeSource: s.source,
	}
	if s.Reboot {
		b.Event, b.Summary = "reboot", "a reboot"
	}
	if s.To != "" {
		b.Summary += " into Nomad " + s.To
	}
	switch {
	case s.source == DowntimeGiven:
		b.Summary += " that takes " + span(s.Downtime)
	case s.source == DowntimeLastBoot:
		b.Summary += " that takes " + span(s.Downtime) + ", going by the last one"
	case s.Reboot && s.unwatched() == "":
		b.Summary += " that outlasts the node's heartbeat"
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
	assume(s.timing != "" && (watched || s.source == DowntimeLastBoot), s.timing)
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

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}
