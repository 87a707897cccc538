package ready

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// shortestPause and longestPause bound the pause between two looks that ask the servers.
	shortestPause = 2 * time.Second
	longestPause  = 5 * time.Second
	// localPause follows a look that asked none.
	localPause = time.Second
)

// look is what one look showed.
type look struct {
	// Node is nil if no agent runs, or if unreadable is set.
	*node.Node
	unreadable error
	// at is when the look ended.
	at    time.Time
	agent agent.Status
	// taskAPIs has the allocations for which the agent listens on a Task API. It is nil if that is unknown.
	taskAPIs map[string]bool
	// followed and withServices are what the move before it asked for.
	followed     []string
	withServices bool
}

// start is when the agent started.
func (l *look) start() time.Time { return l.agent.Process.Started }

// poststartRuns reports whether poststart may still mend a network or bring a job back.
func (l *look) poststartRuns() bool {
	return l.Node != nil && l.LastStart != nil && l.LastStart.BeingWatched(l.at)
}

// move is what to do after a look.
type move struct {
	done  bool
	pause time.Duration
	// The next look finds a server afresh if reconnect is set, reads the registrations if services is, and asks about those in follow.
	reconnect, services bool
	follow              []string
	// news is what is now waited for and was not before.
	news []result.WaitItem
}

// An item is one thing that a look showed.
type item struct {
	result.WaitItem
	// patience, if set, is how long it may last before it ends the wait. Otherwise only the timeout does.
	patience time.Duration
	// until is set if nothing is wrong, and only time has to pass.
	until time.Time
}

func newItem(status result.ItemStatus, kind, message string) item {
	return item{WaitItem: result.WaitItem{Status: status, Kind: kind, Message: message}}
}

func waiting(kind, message string) item { return newItem(result.ItemWaiting, kind, message) }
func unknown(kind, message string) item { return newItem(result.ItemUnknown, kind, message) }
func notice(kind, message string) item  { return newItem(result.ItemNotice, kind, message) }

func (i item) about(a *node.Alloc) item {
	i.AllocID, i.Namespace, i.Job = a.ID, a.Spec().Namespace, a.Spec().Job
	return i
}

func (i item) advise(advice string, commands ...string) item {
	i.Advice, i.Commands = advice, commands
	return i
}

func (i item) finalAfter(patience time.Duration) item {
	i.patience = patience
	return i
}

func (i item) endsAt(until time.Time) item {
	i.until = until
	return i
}

// withFinding takes the words of a check.
func (i item) withFinding(n *node.Node, f checks.Finding) item {
	i.Message = f.Message
	if f.Advice == "" {
		return i.advise("This shows the evidence, and the fix:", "sudo "+n.Command("scan"))
	}
	return i.advise(f.Advice, f.Commands...)
}

func (i item) holds() bool { return i.Status != result.ItemNotice }

// itemKey identifies an item from one look to the next.
type itemKey struct{ kind, allocID, message string }

func (i item) key() itemKey { return itemKey{i.Kind, i.AllocID, i.Message} }

// waiter is the memory of one wait. Its methods read no clock, file or server.
type waiter struct {
	began           time.Time
	allowIneligible bool

	// starts has the PID of each agent that was seen. Its time would move if the clock were set, as it is after a boot.
	starts map[int]bool
	// openedAt is when the scheduler was last given cause to place work here. It is zero while the node is not ready.
	openedAt time.Time
	// wasClosed says that an earlier look saw the node not ready, or not taking work.
	wasClosed bool
	// follow has the allocations that must be asked about by ID.
	follow map[string]bool

	// last is the latest look, and items and running what it showed. since has when each item first appeared.
	last    *look
	items   []item
	running int
	since   map[itemKey]time.Time
	// unchanged counts the latest looks that showed nothing new.
	unchanged int
	outcome   result.WaitOutcome
}

func newWaiter(began time.Time, allowIneligible bool) *waiter {
	return &waiter{
		began: began, allowIneligible: allowIneligible, starts: map[int]bool{}, follow: map[string]bool{},
		items: []item{unknown("look", "The time did not allow one whole look at the node.")},
	}
}

func (w *waiter) firstMove() move { return move{services: true} }

// decide judges a look, and says what to do next.
func (w *waiter) decide(l *look) (next move) {
	w.last, w.running = l, 0
	w.items = w.judge(l)
	if next.follow = slices.Sorted(maps.Keys(w.follow)); len(next.follow) > len(l.followed) {
		// The answers about these may change the picture.
		next.services = l.withServices
		return next
	}
	next.news = w.noteItems(l)
	var held bool
	var until time.Time
	for _, i := range w.items {
		if held = held || i.holds(); i.until.After(until) {
			until = i.until
		}
	}
	switch {
	case w.outcome != "":
		return move{done: true}
	case !held && l.withServices:
		w.outcome = result.WaitPassed
		return move{done: true}
	case !held:
	case l.Node == nil:
		next.pause = localPause
	default:
		next.pause = min(shortestPause+time.Duration(w.unchanged/2)*time.Second, longestPause)
		if left := until.Sub(l.at); left > 0 {
			next.pause = min(next.pause, left)
		}
	}
	next.reconnect = l.Node != nil && (l.Distrust() != "" || l.Cluster.AllocProblem != "" || l.Cluster.ServiceProblem != "")
	// The registrations cost a request for each name, so they are left out while the node cannot pass anyway.
	next.services = !w.openedAt.IsZero() && !until.After(l.at.Add(next.pause))
	return next
}

// judge returns what keeps the node from passing, and the notices.
func (w *waiter) judge(l *look) []item {
	if i, found := w.judgeAgent(l); found {
		w.openedAt = time.Time{}
		return []item{i}
	}
	if i, found := w.judgeNode(l); found {
		w.openedAt, w.wasClosed = time.Time{}, w.wasClosed || l.Distrust() == "" && (l.Cluster.Node.Status != node.NodeReady || !l.TakesWork())
		return []item{i}
	}
	w.noteOpened(l)
	return slices.Concat(w.judgeEnded(l), w.judgeOffers(l), w.judgeWanted(l), judgeSources(l), w.judgeTimes(l))
}

// noteItems returns the items that are new, and sets the outcome if one has outlasted its patience.
func (w *waiter) noteItems(l *look) (news []result.WaitItem) {
	before := w.since
	w.since = map[itemKey]time.Time{}
	for n, i := range w.items {
		since, known := before[i.key()]
		if !known {
			if since = l.at; i.holds() {
				news = append(news, i.WaitItem)
			}
		}
		w.since[i.key()] = since
		if i.patience == 0 || l.at.Sub(since) < i.patience || l.poststartRuns() {
			continue
		}
		if i.Status == result.ItemUnknown {
			w.outcome = cmp.Or(w.outcome, result.WaitUnknown)
		} else {
			w.items[n].Status, w.outcome = result.ItemFailed, result.WaitFailed
		}
	}
	if w.unchanged++; len(news) > 0 {
		w.unchanged = 0
	}
	return news
}

// conclude returns the verdict, by the last look.
func (w *waiter) conclude(now time.Time, interrupted bool) *result.Readiness {
	r := &result.Readiness{Outcome: w.outcome, Seconds: now.Sub(w.began).Round(100 * time.Millisecond).Seconds(), Running: w.running, Items: []result.WaitItem{}}
	items := w.items
	if !w.openedAt.IsZero() {
		r.Ineligible = !w.last.TakesWork()
		items = withScan(w.last.Node, items)
	}
	wrong := slices.ContainsFunc(items, func(i item) bool { return i.Status == result.ItemWaiting && i.until.IsZero() })
	unchecked := slices.ContainsFunc(items, func(i item) bool { return i.Status == result.ItemUnknown })
	switch {
	case r.Outcome != "":
	case interrupted:
		r.Outcome = result.WaitInterrupted
	case unchecked && !wrong:
		r.Outcome = result.WaitUnknown
	default:
		r.Outcome = result.WaitTimedOut
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.rank(), b.rank()) })
	for _, i := range items {
		// Once the node has failed, it no longer matters what was only a question of time.
		if i.until.IsZero() || r.Outcome != result.WaitFailed {
			r.Items = append(r.Items, i.WaitItem)
		}
	}
	return r
}

// rank orders items, worst first.
func (i item) rank() int {
	switch {
	case i.Status == result.ItemFailed:
		return 0
	case i.Status == result.ItemNotice:
		return 4
	case !i.until.IsZero():
		return 3
	case i.Status == result.ItemUnknown:
		return 2
	}
	return 1
}

// withScan runs every check. One may know what a pending allocation waits for. Of the rest, the errors become notices:
// they keep nothing from working now, but the operator should hear of them before the next start.
func withScan(n *node.Node, items []item) []item {
	findings, _ := checks.Run(n)
	var errs []string
	for _, f := range findings {
		i := slices.IndexFunc(items, func(i item) bool { return i.AllocID == f.AllocID && (f.AllocID != "" || i.Kind == f.Check) })
		switch {
		case i >= 0 && items[i].Kind == kindStarting && f.Check == "alloc.stalled":
			items[i] = items[i].withFinding(n, f)
		case i < 0 && f.Severity == checks.Error && !slices.Contains(errs, f.Check):
			errs = append(errs, f.Check)
		}
	}
	if len(errs) == 0 {
		return items
	}
	return append(items, notice("scan", "The checks also find errors that did not count here: "+text.Some(errs, 5)+".").advise("This shows them:", "sudo "+n.Command("scan")))
}
