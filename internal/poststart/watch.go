package poststart

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

const (
	// watchPoll and slowestPoll bound the pause between looks.
	watchPoll   = time.Second
	slowestPoll = 4 * time.Second
	// agentTimeout is how long an agent gets to appear, and then to open its HTTP port.
	agentTimeout = 4 * time.Second
	// refusalTimeout is how long a refusal must last to be final. A connection
	// that was cut looks like one, but only once.
	refusalTimeout = 2 * time.Second
	// failureTimeout is the same for a failure that may or may not pass.
	failureTimeout = 10 * time.Second
	// settleTimeout is how long allocations get to run or fail. One that takes
	// longer is probably pulling an image.
	settleTimeout = 20 * time.Second
	// retryTimeout covers an agent that found no server as it started. It tries again after 15 to 30 s.
	retryTimeout = 35 * time.Second
	// reconnectTimeout covers the scheduler's second look at an allocation that
	// has reconnected, which is when a faulty one stops it.
	reconnectTimeout = 5 * time.Second
)

// snapshot is what one look showed.
type snapshot struct {
	// Node is nil if state.db was unreadable.
	*node.Node
	unreadable error
	// at is when the look ended, and took how long the host and the servers took.
	at   time.Time
	took time.Duration
	// timedOut says that it took long enough for a request to have had no answer.
	timedOut bool
	// withServices says that the node's registrations were asked for.
	withServices bool

	// agent says whether this node's agent is running.
	agent        node.Truth
	agentStart   time.Time
	agentListens bool
	// taskAPIs has the allocations for which the agent listens on a Task API. It is nil if that is unknown.
	taskAPIs map[string]bool

	hasToken, listsServers bool
}

// move is what to do after a look.
type move struct {
	evaluate []*revival
	fix      []checks.Finding
	// done ends the watch. Otherwise the next look follows the pause. It finds
	// a leader afresh if reconnect is set, and reads registrations if services is.
	done                bool
	pause               time.Duration
	reconnect, services bool
	// fixNetworks says that the network fixes should not wait for the end of the watch.
	fixNetworks bool
}

// watch is poststart's memory. Its methods decide from that and a snapshot alone:
// they read no clock, file or server, and write only to the log.
type watch struct {
	log   logs.Log
	began time.Time
	// readyAt is when the node was first seen ready, and later when it was seen to have registered.
	readyAt time.Time
	// agentStart is zero until the agent has been seen.
	agentStart time.Time
	// registered says that the servers have heard from this very agent.
	registered bool
	// firstStatusAt is when the node's status had last been set, at the first look.
	firstStatusAt time.Time

	// last is the latest look at which the node could be judged, and waitingFor says why no later look could be
	// used.
	last       *snapshot
	waitingFor string
	failing    failing
	// state is state.db at the latest look that could read it. dying has the allocations that the agent was killing at the last look.
	state *boltstate.State
	dying map[string]bool
	// faults has, by allocation, what the checks found wrong with it at the last look.
	faults map[string]fault
	// settledLooks counts the latest looks that found nothing to wait for, and
	// unchanged those that had the same summary of the node.
	settledLooks, unchanged int
	summary                 string

	revivals []*revival
	services serviceWatch
}

// failing is an unbroken run of looks that failed alike, and how long it may last.
type failing struct {
	since   time.Time
	timeout time.Duration
}

func newWatch(began time.Time, log logs.Log) *watch {
	return &watch{log: log, began: began, waitingFor: "the agent", dying: map[string]bool{}, services: serviceWatch{
		deferred: map[string]bool{}, registered: map[string]bool{}, deletions: map[string]int{}, failures: map[string]error{},
	}}
}

// decide says what to do after a look. The error ends a watch for which waiting cannot help.
func (w *watch) decide(s *snapshot) (next move, err error) {
	w.agentStart = cmp.Or(w.agentStart, s.agentStart)
	if s.Node != nil {
		w.state = s.State
	}
	w.services.noteDeferred(s)
	if w.waitingFor, err = w.awaited(s); err != nil {
		return move{}, err
	}
	if w.waitingFor != "" {
		w.settledLooks = 0
		return move{pause: w.pause(s), reconnect: s.Node == nil || s.Cluster == nil || s.Distrust() != "" || s.unanswered() != "", services: s.withServices}, nil
	}
	w.last, w.readyAt = s, cmp.Or(w.readyAt, s.at)
	w.noteRegistration(s)
	next.evaluate = w.revive(s)
	settled, ending := !w.unsettled(s), w.noteKills(s) || w.mayLeaveNetwork(s)
	unconfirmed := false
	// Until the agent has reached the servers, it can have registered nothing.
	if settled && w.registered {
		faults, unregistered := w.suspects(s)
		unconfirmed, next.fixNetworks = w.noteFaults(s, faults)
		next.fix = w.checkServices(s, unregistered)
		next.services = !w.services.done
	}
	if w.settledLooks++; !settled || w.reviving() {
		w.settledLooks = 0
	}
	// Two settled looks in a row, since a failure takes a moment to reach the servers.
	over := w.settledLooks >= 2 && !next.services
	// One allocation's end may outlast the watch, and the others' networks must not wait for it.
	next.done, next.fixNetworks = over && !ending && !unconfirmed, next.fixNetworks || over && ending
	// A fault of a registration shows only in a look that reads them.
	next.services = next.services || len(w.faults) > 0
	next.reconnect = s.unanswered() != ""
	if next.pause = s.untilZombie(w.pause(s)); w.settledLooks == 1 || len(next.fix) > 0 {
		next.pause = watchPoll
	}
	return next, nil
}

// awaited is what must still happen before the node can be judged. It is an
// error if waiting cannot help.
func (w *watch) awaited(s *snapshot) (string, error) {
	before := w.failing
	w.failing = failing{}
	lasts := func(timeout time.Duration) bool {
		if w.failing = before; before.timeout != timeout {
			w.failing = failing{s.at, timeout}
		}
		return s.at.Sub(w.failing.since) >= timeout
	}
	retry := func(what string, timeout time.Duration) (string, error) {
		if lasts(timeout) {
			return "", errors.New("cannot watch the node: " + s.Distrust())
		}
		return what + " (" + s.Distrust() + ")", nil
	}
	const answer = "an answer from the servers"
	switch {
	case s.unreadable != nil && lasts(refusalTimeout):
		return "", s.unreadable
	case s.unreadable != nil:
		return fmt.Sprintf("state.db to be readable (%s)", s.unreadable), nil //nolint:nilerr // it is read again
	case w.tooEarly(s):
		return "the agent", nil
	case s.Reach.SecretRefused && s.Cluster == nil && s.agent == node.Yes:
		// The servers learn a new node's secret as it registers.
		return retry("the node to register", settleTimeout)
	case s.Reach.Refused && s.Reach.Outage == "":
		return retry(answer, refusalTimeout)
	case s.agent == node.No:
		return "", errors.New("the agent is not running")
	case s.Reach.Outage != "":
		return "a leader (" + s.Reach.Outage + ")", nil
	case s.Reach.Address == "" && s.agent == node.Yes && (!s.listsServers || s.agentListens):
		// The way to the servers is through the agent, once it has found them.
		return "the agent to reach a server", nil
	case s.Reach.Address == "":
		return retry(answer, failureTimeout)
	case s.Cluster == nil && s.Identity.ID != "", s.timedOut && s.unanswered() != "":
		return answer + " (" + s.unanswered() + ")", nil
	case s.Cluster == nil || s.Cluster.Node == nil:
		return "the node to be ready", nil
	case s.Distrust() != "" && s.unanswered() != "":
		return retry(answer, failureTimeout)
	case s.Distrust() != "":
		return retry(answer, refusalTimeout)
	case s.Cluster.Node.Status != node.NodeReady:
		return "the node to be ready", nil
	case s.unanswered() != "" && !lasts(failureTimeout):
		// If it lasts, as with a token that lacks a namespace, the rest can still be judged.
		return answer + " (" + s.unanswered() + ")", nil
	}
	return "", nil
}

// tooEarly reports whether the agent is still expected to open its port. Until it has, the servers can tell nothing of its start.
func (w *watch) tooEarly(s *snapshot) bool {
	return !s.agentListens && s.at.Sub(w.began) < agentTimeout
}

// unanswered is why some question to the servers failed, or empty if none did.
func (s *snapshot) unanswered() string {
	if s.Cluster == nil {
		return s.ClusterProblem
	}
	return cmp.Or(s.Cluster.AllocProblem, s.Cluster.JobProblem, s.Cluster.ServiceProblem)
}

// noteRegistration looks for a sign that the agent has reached the servers. After a quick restart they call the
// node ready all along, even if the agent cannot reach them. A status that changes during the watch counts
// whatever the two clocks say.
func (w *watch) noteRegistration(s *snapshot) {
	statusAt := s.Cluster.Node.StatusUpdatedAt
	w.firstStatusAt = cmp.Or(w.firstStatusAt, statusAt)
	if !w.registered && (statusAt.After(w.firstStatusAt) || !statusAt.Before(w.since().Truncate(time.Second))) {
		w.registered, w.readyAt = true, s.at
	}
}

// unsettled reports whether the node has yet to show how its restore went. The servers' view is not enough: they
// call an allocation running until they hear otherwise.
func (w *watch) unsettled(s *snapshot) bool {
	ready := s.at.Sub(w.readyAt)
	switch {
	case !w.registered && len(w.services.deferred) > 0:
		return ready < retryTimeout
	case !w.registered || ready >= settleTimeout:
		return ready < settleTimeout
	}
	return slices.ContainsFunc(s.Allocs(), func(a *node.Alloc) bool {
		server := a.Server
		if server == nil || a.Finished() {
			return false
		}
		// Nothing but poststart replaces a system job that fails as it starts again.
		worthWaiting := server.ClientStatus != node.Pending || server.JobType == node.SystemJob && hasStartedBefore(a)
		reconnected := !server.DisconnectedAt.IsZero() && server.Modified.After(w.since()) && ready < reconnectTimeout
		return worthWaiting && a.Alive() == node.No || reconnected || a.Disconnected() || !server.Wanted() || w.beingRestored(s, a)
	})
}

// beingRestored is false if the agent had started long before the watch did.
func (w *watch) beingRestored(s *snapshot, a *node.Alloc) bool {
	return w.began.Sub(w.since()) < settleTimeout && afterstart.BeingRestored(s.Node, a, w.since(), s.taskAPIs)
}

func hasStartedBefore(a *node.Alloc) bool {
	return a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return !t.StartedAt.IsZero() })
}

// pause grows while nothing changes, and with what a look costs, so that a big
// node does not keep the servers busy. Looking for a leader costs next to nothing.
func (w *watch) pause(s *snapshot) time.Duration {
	if s.Node == nil || s.Cluster == nil {
		w.summary = ""
		return watchPoll
	}
	var summary strings.Builder
	fmt.Fprintln(&summary, w.waitingFor, w.registered, len(s.Cluster.Services))
	for _, r := range w.revivals {
		fmt.Fprintln(&summary, r.tries, r.heldBy)
	}
	for _, a := range s.Allocs() {
		if a.Server != nil {
			fmt.Fprintln(&summary, a.ID, a.Server.Status())
		}
	}
	if w.unchanged++; summary.String() != w.summary {
		w.summary, w.unchanged = summary.String(), 0
	}
	return min(max(watchPoll*time.Duration(1+w.unchanged/2), 4*s.took), slowestPoll)
}

// since is the moment after which an allocation that ends counts as lost by the restart.
func (w *watch) since() time.Time {
	return cmp.Or(w.agentStart, w.began.Add(-agentTimeout))
}

// conclude logs how the watch ended. cause is why it was cut short, if it was.
func (w *watch) conclude(cause error) (result.Fates, error) {
	if w.last == nil {
		w.logUncheckedServices()
		return result.Fates{}, fmt.Errorf("gave up waiting for %s: %w", w.waitingFor, cause)
	}
	switch problem := w.last.unanswered(); {
	case w.waitingFor != "":
		w.log.Printf(logs.Warning, "the watch ended while waiting for %s; what follows was seen before that", w.waitingFor)
	case problem != "":
		w.log.Printf(logs.Warning, "not everything could be checked: %s", problem)
	}
	if !w.registered {
		w.log.Printf(logs.Warning, "the servers do not seem to have heard from the agent since its start, so what they say may be out of date")
	}
	w.logUnrevived()
	unregistered := w.concludeServices()
	fates := w.logFates()
	fates.Unregistered = unregistered
	return fates, nil
}
