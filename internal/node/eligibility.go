package node

import (
	"slices"
	"time"
)

// Drain is the servers' record of the node's latest drain.
type Drain struct {
	// ByShutdown says that the agent asked for it as it stopped, or was the last to change it.
	ByShutdown bool      `json:"by_shutdown,omitempty"`
	Cancelled  bool      `json:"cancelled,omitempty"`
	Started    time.Time `json:"started"`
	Updated    time.Time `json:"updated"`
	// Deadline is zero unless the drain is still going, and has one.
	Deadline time.Time `json:"deadline,omitzero"`
}

// NodeEvent is one of the node's events that bears on its eligibility.
type NodeEvent struct {
	Kind NodeEventKind `json:"kind"`
	Time time.Time     `json:"time"`
}

// NodeEventKind is what such an event says.
type NodeEventKind string

// The kinds.
const (
	MarkedEligible   NodeEventKind = "eligible"
	MarkedIneligible NodeEventKind = "ineligible"
	// PlansRejected is the servers' plan_rejection_tracker making the node ineligible.
	PlansRejected NodeEventKind = "plans-rejected"
	DrainBegan    NodeEventKind = "drain-began"
	DrainChanged  NodeEventKind = "drain-changed"
	DrainEnded    NodeEventKind = "drain-ended"
)

// Ineligibility is why a node takes no work.
type Ineligibility int

// The reasons.
const (
	// NotByAccident is for a node that is eligible, that a person or a job made ineligible, or of which nothing is known.
	NotByAccident Ineligibility = iota
	// ByShutdown is the agent's own drain, with no sign of anybody else's wish.
	ByShutdown
	// ByShutdownOrPerson is that drain, on a node that a person may have made ineligible already.
	ByShutdownOrPerson
	ByRejectedPlans
)

// WhyIneligible goes by the node's last drain and its events, of which the servers keep ten.
func (n *Node) WhyIneligible() Ineligibility {
	if n.distrust != "" || n.Cluster.Node.Eligible {
		return NotByAccident
	}
	drain := n.Cluster.Node.Drain
	own := drain != nil && drain.ByShutdown && !drain.Cancelled
	why := NotByAccident
	if own {
		why = ByShutdown
	}
	before := false
	for _, e := range slices.Backward(n.Cluster.Node.Events) {
		switch {
		// `node drain -disable` makes a node eligible and leaves no event.
		case before && (e.Kind == MarkedEligible || n.placedAfter(e.Time)):
			return why
		case e.Kind == MarkedIneligible, e.Kind == MarkedEligible:
			return NotByAccident
		case e.Kind == PlansRejected:
			return ByRejectedPlans
		case !own:
			return NotByAccident
		case before:
			return ByShutdownOrPerson
		case e.Kind == DrainChanged:
			why = ByShutdownOrPerson
		case e.Kind == DrainBegan:
			before = true
		}
	}
	// With no event to go by, the node was eligible before the drain only if it began so, or has been given work.
	since := n.Cluster.Node.EventsSince
	if own && (!since.IsZero() || mayBeginIneligible.In(n.ClientVersion()) != No) && !n.placedAfter(since) {
		return ByShutdownOrPerson
	}
	return why
}

// mayBeginIneligible brought default_ineligible, which leaves no event.
var mayBeginIneligible = Change{"2.0.4", nil}

// placedAfter reports whether the scheduler has placed an allocation here since then, which shows that the node was eligible.
func (n *Node) placedAfter(t time.Time) bool {
	return slices.ContainsFunc(n.ours, func(a *Alloc) bool { return a.Server != nil && a.Server.Created.After(t) })
}

// DrainedItself reports whether the node is ineligible only because of its agent's own drain, which is over.
func (n *Node) DrainedItself() bool {
	return n.WhyIneligible() == ByShutdown && !n.Cluster.Node.Draining
}
