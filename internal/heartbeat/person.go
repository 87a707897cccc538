package heartbeat

import (
	"context"
	"fmt"
	"time"

	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file has what a person is told about the heartbeat.

const (
	// stopRisk is what follows from a stop, with Nomad's default heartbeats.
	stopRisk   = "the servers mark a silent node down within 10 to 30 seconds, and its allocations are then lost"
	cannotKeep = "the node's heartbeat cannot be kept: %s"
)

// promptLimitPassed reports whether a person's command has kept the heartbeat for PromptLimit, and warns once if so.
func (h *Heartbeat) promptLimitPassed() bool {
	over := h.Budget == nil && time.Now().After(h.until)
	if over {
		h.sayOnce(logs.Warning, "five minutes are over, and the node's heartbeat is no longer kept: %s", stopRisk)
	}
	return over
}

func (h *Heartbeat) warnAtPrompt() {
	if s := h.Status(); h.Budget == nil && s.Trouble != nil && (isFinal(s.Trouble) || time.Now().After(s.SafeUntil)) {
		h.sayOnce(logs.Warning, cannotKeep, s.Trouble)
	}
}

// BeforeQuestion sends a heartbeat, keeps sending them, and returns what to tell the operator. kept says that all is well.
func (h *Heartbeat) BeforeQuestion(ctx context.Context, r gather.Request, n *node.Node) (note string, kept bool) {
	switch h.Stop(); {
	case n.Copied != "":
		return "", false
	case h.Gatherer.Cluster == nil:
		return "The node's heartbeat is not kept with --offline: " + stopRisk + ".", false
	case time.Now().After(h.until):
		return "The node's heartbeat is no longer kept.", false
	}
	h.setReach(n.Reach)
	h.beatIfDue(ctx, r)
	s := h.Status()
	h.said[cannotKeep] = s.Trouble != nil
	h.Start(ctx, r, s.Reach, Poll)
	switch {
	case s.Trouble != nil && isFinal(s.Trouble):
		return fmt.Sprintf("The node's heartbeat is not kept: %s.", s.Trouble), false
	case s.Trouble != nil:
		return fmt.Sprintf("The node's heartbeat is not kept, since %s. Be quick: %s.", s.Trouble, stopRisk), false
	case !s.Reach.Leader:
		return "No leader can be reached. If one can within five minutes, statedoctor keeps the node's heartbeat while it asks.", false
	}
	return "The agent is stopped, so statedoctor keeps the node's heartbeat while it asks, for at most five minutes.", true
}
