package forecast

import (
	"cmp"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file has what happens whether or not the hooks run: at the stop, and while the agent is away.

func (s *scene) stopVerdict(a *node.Alloc) verdict {
	spared := s.now.Settings.Shutdown.IgnoreSystemJobs
	switch unit := s.outlook.Unit; {
	case s.stop.Drains != "" && a.Spec().Type == node.SystemJob && unit != nil && unit.DrainCommand:
		return verdict{fate: Unknown, why: "it is a system job, which the drain may or may not spare: " + s.stop.Drains}
	case s.stop.Drains != "" && (a.Spec().Type != node.SystemJob || spared == nil || !*spared):
		return verdict{fate: Lost, why: "stopping the agent drains the node, since " + s.stop.Drains}
	case s.agentRuns && unit != nil && unit.Dev:
		return verdict{fate: Lost, why: "the agent runs with -dev, so it stops its tasks and keeps no state"}
	case s.stop.Unknown != "":
		return verdict{fate: Unknown, why: "the stop may not be harmless: " + s.stop.Unknown}
	}
	return verdict{}
}

func (s *scene) heartbeats() node.Heartbeats {
	return *cmp.Or(s.outlook.Heartbeats, &node.DefaultHeartbeats)
}

// unwatched says why no leader would notice that the node is silent, or is empty.
// A new leader gives every node five minutes from its own start.
func (s *scene) unwatched() string {
	switch n := s.now; {
	case n.Reach.Outage != "":
		return "the servers are out"
	case n.Settings.IsServer && n.Distrust() == "" && len(n.Cluster.Peers) == 1:
		return "this agent is the cluster's only server"
	}
	return ""
}

func (s *scene) downtimeVerdict(a *node.Alloc) verdict {
	// What is not known of the downtime counts like what is not known of the heartbeat.
	downtime, doubt := s.longestDowntime, s.longestDowntime-s.Downtime
	earliest, latest := s.heartbeats().Window()
	switch {
	case a.Gone:
		return verdict{fate: Lost, why: "the servers have forgotten it, so the agent will stop it"}
	case a.Server != nil && a.Server.ClientStatus == node.Lost:
		return verdict{fate: Lost, why: "the servers have already given it up, so the agent will stop it"}
	case s.unwatched() != "":
		return verdict{}
	case a.Disconnected():
		return s.reconnect(a, s.now.Now.Add(downtime).Sub(cmp.Or(a.Server.DisconnectedAt, s.now.Now)), doubt)
	case downtime <= earliest:
		return verdict{}
	}
	v := s.reconnect(a, downtime-earliest, latest-earliest+doubt)
	if downtime <= latest && v.fate == Lost {
		return verdict{fate: Unknown, why: "it is lost if the servers mark the node down, which they do " + span(earliest) + " to " + span(latest) + " after the agent stops"}
	}
	return v
}

func (s *scene) serverRelease() string {
	if s.now.Cluster == nil {
		return ""
	}
	return s.now.Cluster.ServerVersion
}

// reconnect is the fate of an allocation whose node the servers have counted as absent for away, or for up to slack less.
func (s *scene) reconnect(a *node.Alloc, away, slack time.Duration) verdict {
	d := s.disconnectOf(a)
	replaced := d.Replace == nil || *d.Replace
	if v, spared := s.sparedForAnotherJob(a, away, slack); spared {
		return v
	}
	switch {
	case d.LostAfter == 0 && storedDisconnect(a).LostAfter > 0:
		return verdict{fate: Lost, why: "the servers mark the node down before the agent is back, and from Nomad " + node.IgnoresOlderDisconnect.Since() + " they ignore its max_client_disconnect"}
	case d.LostAfter == 0 && replaced:
		return verdict{fate: Lost, why: "the servers mark the node down before the agent is back, and give the allocation up"}
	case away-slack > d.LostAfter && replaced:
		return verdict{fate: Lost, why: "the node is away for longer than the " + span(d.LostAfter) + " that its job allows"}
	case away > d.LostAfter && replaced && s.longestDowntime > s.Downtime:
		return verdict{fate: Unknown, why: "a reboot of unknown length may outlast the " + span(d.LostAfter) + " that its job allows"}
	case away > d.LostAfter && replaced:
		return verdict{fate: Unknown, why: "the node is away for about as long as the " + span(d.LostAfter) + " that its job allows"}
	case away > d.LostAfter:
		return verdict{fate: Unknown, why: "the node is marked down, and its job forbids a replacement; whether it is then kept depends on the servers' release"}
	case a.Server != nil && a.Server.ClientStatus == node.Pending:
		return verdict{fate: Unknown, why: "it is still pending, and the servers wait only for an allocation that runs when its node goes silent"}
	}
	const waits = "the servers wait for the node to reconnect"
	keepsOriginal := d.Reconcile == "keep_original" || d.Reconcile == "longest_running" && !s.Reboot
	switch others := s.outlook.OtherNodes; {
	case s.staysUnreplaced(a, d):
		return verdict{why: waits + ", and do not replace it"}
	case others != nil && *others == 0:
		return verdict{why: waits + ", and have no other node for a replacement"}
	case keepsOriginal && node.AlwaysReconciles.In(s.serverRelease()) != node.Yes:
		return verdict{fate: Unknown, why: waits + ", but before Nomad " + node.AlwaysReconciles.String() + " they can ignore its reconcile, and keep the replacement"}
	case keepsOriginal:
		return verdict{why: waits + ", and then stop its replacement"}
	case d.Reconcile == "keep_replacement":
		return verdict{fate: Lost, why: waits + ", but its job then keeps the replacement"}
	}
	return verdict{fate: Unknown, why: waits + ", and then choose between it and its replacement by " + cmp.Or(d.Reconcile, "best_score")}
}

// sparedForAnotherJob is the fate of a system or sysbatch allocation with no window of its own, while another job's
// window keeps the node disconnected and not down. Servers up to 1.9 leave both kinds alone. Those of 1.11 show a system
// job as unknown, and give it up at the reconnect.
func (s *scene) sparedForAnotherJob(a *node.Alloc, away, slack time.Duration) (v verdict, spared bool) {
	kind, servers, longest := a.Spec().Type, s.serverRelease(), s.longestWindow
	const waits = "the servers wait for the node because another job asks them to"
	switch {
	case s.disconnectOf(a).LostAfter > 0 || longest == 0 || away-slack > longest, !onEveryNode(a),
		kind == node.SystemJob && node.AtLeast(servers, "1.11.0"):
		return verdict{}, false
	case away > longest:
		return verdict{fate: Unknown, why: waits + ", but the node may be away for longer than the " + span(longest) + " that job allows"}, true
	case kind == node.SystemJob && !node.Before(servers, "1.10.0"):
		return verdict{fate: Unknown, why: waits + "; whether they keep a system job too depends on their release"}, true
	}
	return verdict{why: waits + ", and leave this one alone"}, true
}

// staysUnreplaced reports whether the servers place no replacement while they wait for an allocation.
func (s *scene) staysUnreplaced(a *node.Alloc, d boltstate.Disconnect) bool {
	switch {
	case onEveryNode(a):
		return true
	case d.OlderForm:
		// prevent_reschedule_on_lost acts only once the wait is over.
		return d.NeverRescheduled && node.ReplacesByPolicy.In(s.leastServerRelease()) == node.Yes
	}
	return d.Replace != nil && !*d.Replace && node.HasDisconnectBlock.In(s.serverRelease()) != node.No
}

// leastServerRelease is the client's if the servers' is unknown. They are upgraded first.
func (s *scene) leastServerRelease() string { return cmp.Or(s.serverRelease(), s.now.ClientVersion()) }

// onEveryNode reports whether an allocation belongs to its node, so that no other takes a replacement.
func onEveryNode(a *node.Alloc) bool {
	return a.Spec().Type == node.SystemJob || a.Spec().Type == node.SysbatchJob
}

// disconnectOf returns the settings that the servers go by.
func (s *scene) disconnectOf(a *node.Alloc) boltstate.Disconnect {
	d := storedDisconnect(a)
	if d.OlderForm && node.IgnoresOlderDisconnect.In(cmp.Or(s.serverRelease(), s.release)) == node.Yes {
		return boltstate.Disconnect{}
	}
	return d
}

func storedDisconnect(a *node.Alloc) boltstate.Disconnect {
	switch {
	case a.Local != nil && a.Local.Usable:
		return a.Local.Disconnect
	case a.Server != nil:
		return boltstate.Disconnect{LostAfter: a.Server.LostAfter, Reconcile: a.Server.Reconcile}
	}
	return boltstate.Disconnect{}
}

// span words a duration without its trailing zeros: 1h, not 1h0m0s.
func span(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}
