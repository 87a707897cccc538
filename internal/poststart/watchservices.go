package poststart

import (
	"cmp"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// registerTimeout is how long an agent that has reached the servers gets to register its services.
	registerTimeout = 8 * time.Second
	// zombieTimeout outlasts the time in which the agent may still be removing
	// the registrations of an allocation that has just ended.
	zombieTimeout = node.SettleTime + 5*time.Second
	// maxDeletions is how often one registration's deletion is tried.
	maxDeletions = 3
)

// serviceWatch is a watch's memory of the node's Nomad services.
type serviceWatch struct {
	// deferred has the allocations that were seen with their services deferred.
	deferred map[string]bool
	// registered has those that were seen with all of their services, and so are not asked about again while they run.
	registered map[string]bool
	// last is the latest look at the registrations, and unregistered has what it found missing, by allocation.
	last         *snapshot
	unregistered map[string]checks.Finding
	// since has, for each allocation whose registrations are wrong, when that was first seen.
	since map[string]time.Time
	// deletions counts the attempts to delete each registration, and failures has why the latest failed.
	deletions map[string]int
	failures  map[string]error
	done      bool
}

func (sw *serviceWatch) noteDeferred(s *snapshot) {
	if s.Node == nil {
		return
	}
	for _, local := range s.State.Allocs {
		if len(local.DeferredServices) > 0 && !local.TerminalAtRestore() {
			sw.deferred[local.ID] = true
		}
	}
}

func (w *watch) noteRegistered(s *snapshot) {
	sw := &w.services
	// What a forgotten allocation left is found only under a name that it shared with another.
	if slices.ContainsFunc(s.Allocs(), func(a *node.Alloc) bool { return a.Gone && len(a.Registrations) > 0 }) {
		clear(sw.registered)
		return
	}
	for _, a := range s.Allocs() {
		count := len(a.ExpectedServices("nomad"))
		if _, faulty := w.faults[a.ID]; !faulty && count > 0 && count == len(a.Services("nomad")) && a.RegistrationsKnown() && len(a.UnregisteredServices()) == 0 {
			sw.registered[a.ID] = true
		}
	}
}

// checkServices is for a node that has settled. It returns the registrations to delete now.
func (w *watch) checkServices(s *snapshot, unregistered map[string]checks.Finding) (due []checks.Finding) {
	sw := &w.services
	if sw.done = sw.done || !slices.ContainsFunc(s.Allocs(), listsServices); sw.done || !s.withServices {
		return nil
	}
	sw.last, sw.unregistered = s, unregistered
	w.noteRegistered(s)
	for _, f := range checks.Zombies(s.Node) {
		if f.Fix != nil && sw.deletions[f.Subject] < maxDeletions {
			due = append(due, f)
		}
	}
	before := sw.since
	sw.since, sw.done = map[string]time.Time{}, len(due) == 0
	for _, a := range s.Allocs() {
		timeout := registerTimeout
		if mayBeZombie(a) {
			timeout = zombieTimeout
		} else if _, lacks := unregistered[a.ID]; !lacks {
			continue
		}
		sw.since[a.ID] = cmp.Or(before[a.ID], s.at)
		sw.done = sw.done && s.at.Sub(sw.since[a.ID]) >= timeout
	}
	return due
}

// deregistered records the outcome of deleting a registration.
func (w *watch) deregistered(f checks.Finding, err error) {
	sw := &w.services
	sw.deletions[f.Subject]++
	sw.failures[f.Subject] = err
}

// withheld records that the operator does not let the hook delete a registration.
func (w *watch) withheld(f checks.Finding) {
	w.services.deletions[f.Subject], w.services.failures[f.Subject] = maxDeletions, nil
}

// mayBeZombie reports whether an allocation has just ended, and is still registered.
func mayBeZombie(a *node.Alloc) bool { return len(a.Registrations) > 0 && a.Finished() && a.InMotion() }

// untilZombie shortens a pause, so that the next look comes as soon as a registration may be deleted.
func (s *snapshot) untilZombie(pause time.Duration) time.Duration {
	for _, a := range s.Allocs() {
		if a.Server != nil && mayBeZombie(a) {
			pause = min(pause, max(watchPoll, a.Server.Modified.Add(node.SettleTime).Sub(s.at)))
		}
	}
	return pause
}

func listsServices(a *node.Alloc) bool {
	return a.Local != nil && len(a.Local.Services)+len(a.Local.DeferredServices) > 0 || a.Server != nil && len(a.Server.Services) > 0
}

// concludeServices logs what is still wrong, and returns the allocations that lack services.
func (w *watch) concludeServices() []result.AllocFate {
	sw, lacking := &w.services, []result.AllocFate{}
	if sw.last == nil || !sw.done && w.waitingFor != "" {
		w.logUncheckedServices()
		return lacking
	}
	for _, a := range sw.last.Allocs() {
		switch f, lacks := sw.unregistered[a.ID]; {
		case lacks && !w.dying[a.ID]:
			lacking = append(lacking, allocFate(a, f.Message))
			w.log.Printf(logs.Warning, "%s%s The job's next update registers them, even one in place. So does a restart of the agent, "+
				"which keeps the tasks running unless drain_on_shutdown is set: `systemctl restart nomad`", logs.About(a.ID, a.Server.JobID), f.Message)
		case mayBeZombie(a):
			w.log.Printf(logs.Warning, "%sit has just ended, and its Nomad services are still registered. If they stay, run `statedoctor poststart` again",
				logs.About(a.ID, a.Spec().Job))
		case sw.deferred[a.ID] && a.Server != nil && a.Server.Wanted() && !a.RegistrationsKnown() && sw.last.Cluster.WantsToken.Services:
			w.log.Printf(logs.Info, "%sthe agent has fetched back its deferred Nomad services; reading their registrations needs an ACL token",
				logs.About(a.ID, a.Server.JobID))
		}
	}
	for _, f := range checks.Zombies(sw.last.Node) {
		if err, tried := sw.failures[f.Subject]; err != nil {
			w.log.Printf(logs.Error, "%s: %s%s The registration could not be deleted: %s", f.Check, logs.About(f.AllocID, f.Job), f.Message, err)
		} else if !tried {
			w.log.Printf(logs.Warning, "%s: %s%s %s", f.Check, logs.About(f.AllocID, f.Job), f.Message, f.Advice)
		}
	}
	return lacking
}

// logUncheckedServices is for a watch that ends before the servers have listed the registrations.
func (w *watch) logUncheckedServices() {
	if count := len(w.services.deferred); count > 0 && !w.services.done {
		w.log.Printf(logs.Warning, "the Nomad services of %s were deferred, and could not be checked. The agent registers them once it "+
			"reaches a leader, but tries only once: run `statedoctor poststart` then, to check", text.Count(count, "allocation"))
	}
}
