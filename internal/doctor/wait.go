package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// A dependency is something that allocations would fail without, such as a leader or Vault, and that prestart
// can wait for.
type dependency struct {
	check, what string
	// needs reports whether an allocation would fail without it, by the last look.
	needs func(*Prestart, *node.Node, *node.Alloc) bool
	// why says what is the matter with it.
	why func(*node.Node) string
	// poll reports whether it is available, or is no longer worth waiting for, and says which.
	poll func(*Prestart, context.Context) (over string)
}

var (
	leaderDependency = &dependency{
		check: "start.no-servers", what: "a leader",
		needs: func(p *Prestart, n *node.Node, a *node.Alloc) bool {
			if n.Settings.IsServer || n.Offline {
				return false
			}
			// A rescue needs the servers' answers, and slow ones are worth waiting for too.
			unanswered := n.Reach.Leader && n.Cluster == nil && !n.Reach.Refused
			return a.AwaitsRescue() && unanswered ||
				n.Reach.Outage != "" && (a.AwaitsRescue() || len(a.NeedsServer()) > 0 || p.RequireServer && a.Deferred())
		},
		why: func(n *node.Node) string { return cmp.Or(n.Reach.Outage, n.ClusterProblem) },
		poll: func(p *Prestart, _ context.Context) string {
			if reach := p.keeper.status().reach; reach.Leader {
				return cmp.Or(reach.Address, "the cluster") + " has a leader"
			}
			return ""
		},
	}
	vaultDependency = &dependency{
		check: "start.vault", what: "Vault",
		needs: func(_ *Prestart, _ *node.Node, a *node.Alloc) bool {
			_, missing := a.MissingVault()
			return missing
		},
		why: func(n *node.Node) string { return n.Vault[slices.IndexFunc(n.Vault, node.Vault.Out)].Problem },
		poll: func(p *Prestart, ctx context.Context) string {
			var awaited []string
			for _, a := range p.look().Allocs() {
				if vault, missing := a.MissingVault(); missing && !slices.Contains(awaited, vault.Cluster) {
					awaited = append(awaited, vault.Cluster)
				}
			}
			if slices.ContainsFunc(p.AskVault(ctx, awaited), func(v node.Vault) bool { return v.State != node.VaultReady }) {
				return ""
			}
			return "Vault is ready"
		},
	}
	dependencies = []*dependency{leaderDependency, vaultDependency, docker.dependency(), podman.dependency(), hostDependency}
)

// exposed counts the allocations that would fail without the dependency.
func (p *Prestart) exposed(w *dependency) (count int) {
	n := p.look()
	if n.Copied != "" || n.Cloned() || !p.selects(w.check) {
		return 0
	}
	for _, a := range n.Allocs() {
		if w.needs(p, n, a) {
			count++
		}
	}
	return count
}

func (p *Prestart) missing() []*dependency {
	return slices.DeleteFunc(slices.Clone(dependencies), func(w *dependency) bool { return p.exposed(w) == 0 })
}

// wait holds the start until every dependency is available, the time is up, or waiting could lose the node.
// Whenever a dependency becomes available, it looks and applies fixes again.
func (p *Prestart) wait(ctx context.Context) (err error) {
	if p.wakeEngines(ctx) {
		p.Lease.extend(p.Lease.budget)
		err = p.settle(ctx, p.Lease.budget/2)
	}
	if len(p.missing()) == 0 || err != nil {
		return err
	}
	p.Waiting(p.exposed(leaderDependency) > 0 && p.look().Reach.Outage != "")
	if err := p.cannotCover(p.look()); err != nil {
		p.giveUp(err)
		return nil
	}
	if p.Cluster != nil {
		p.Cluster.RequestTimeout = keeperTimeout
	}
	p.Lease.extend(firstBeatTime + p.Lease.budget)
	p.keeper.during(ctx, p.look().Reach, 0, func() { err = p.watch(ctx) })
	return err
}

// firstBeatTime is how long the first heartbeat may take before the wait is given up.
const firstBeatTime = 2 * time.Second

// cannotCover says why the last look already rules a wait out, or is nil.
func (p *Prestart) cannotCover(n *node.Node) error {
	switch {
	case n.Reach.Outage != "" && !n.Settings.IsServer:
		return nil
	case p.NoHeartbeat:
		return unsafeWait(errNoHeartbeat)
	case !n.Reach.Leader:
		return errors.New("the servers may be up, and could mark the node down during a wait")
	case n.Cluster != nil && n.Cluster.Node != nil && n.Cluster.Node.Status != node.NodeReady:
		return fmt.Errorf("the servers have the node as %s, so its agent is needed at once", n.Cluster.Node.Status)
	}
	return nil
}

func unsafeWait(trouble error) error {
	return fmt.Errorf("a wait could lose the node, since no heartbeat can be sent: %w", trouble)
}

func (p *Prestart) watch(ctx context.Context) error {
	began, outcomes := time.Now(), map[*dependency]string{}
	// The last look and its fixes come out of the time allowed too.
	timeout := p.Lease.within(p.Timeout)
	polls, cancel := context.WithDeadlineCause(ctx, p.Lease.began.Add(timeout-min(p.Lease.budget, timeout/4)), fmt.Errorf("the %s allowed are over", timeout))
	defer cancel()
	for waiting := p.missing(); len(waiting) > 0; {
		for _, w := range waiting {
			if _, announced := outcomes[w]; !announced {
				p.Record.Wait(w.awaited())
				p.log.Printf(LogWarning, "%s: waiting for %s, which %s will need; %s", w.check, w.what, text.Count(p.exposed(w), "allocation"), w.why(p.look()))
			}
		}
		end := sleep(polls, keeperPoll)
		p.storeToken(ctx)
		come := false
		for _, w := range waiting {
			moment, cancel := context.WithTimeout(polls, keeperTimeout/2)
			over := w.poll(p, moment)
			if cancel(); over != "" && over != outcomes[w] {
				p.log.Printf(LogNotice, "%s after %s", over, time.Since(began).Round(time.Second))
			}
			come, outcomes[w] = come || over != "", over
		}
		status := p.keeper.status()
		// Servers that are back may show that less is wanted.
		come = come || status.reach.Leader && !p.look().Reach.Leader
		if end == nil && time.Now().After(status.coveredUntil) && (status.trouble != nil || time.Since(began) > firstBeatTime) {
			end = uncovered(status)
		}
		if ctx.Err() != nil {
			p.giveUp(context.Cause(ctx))
			return nil
		}
		if !come && end == nil {
			continue
		}
		if status.reach.Outage == "" && (status.reach.Leader || end != nil) {
			p.Waiting(false)
		}
		if err := p.lookAgain(ctx, status, end == nil); err != nil {
			return err
		}
		if waiting = p.missing(); end != nil {
			if len(waiting) == 0 && !come {
				p.log.Printf(LogNotice, "the wait ends after %s: %s", time.Since(began).Round(time.Second), end)
			}
			p.giveUp(end)
			break
		}
	}
	return nil
}

// lookAgain settles the node during a wait. While the wait may go on, the look gets as long as the node is covered.
func (p *Prestart) lookAgain(ctx context.Context, status keeperStatus, mayGoOn bool) error {
	p.Lease.extend(p.Lease.budget)
	limit := p.Lease.budget * 2 / 3
	if mayGoOn {
		limit = max(limit, time.Until(status.coveredUntil))
	}
	// Connect to the leader again. A server may have gone since the last look, which calls for deferring, or its RPC
	// port may be back. Also, a server that has failed is asked again only over a new connection.
	if status.reach.Leader {
		limit /= 2
		allowed := limit
		if mayGoOn {
			allowed = max(limit, keeperTimeout)
			p.Lease.extend(allowed + p.Lease.budget)
		}
		moment, cancel := context.WithTimeout(ctx, allowed)
		defer cancel()
		began := time.Now()
		p.Connect(moment)
		limit += max(0, limit-time.Since(began))
	}
	return p.settle(ctx, limit)
}

func uncovered(status keeperStatus) error {
	switch {
	case status.trouble != nil:
		return unsafeWait(status.trouble)
	case status.reach.Leader:
		return unsafeWait(errors.New("the servers are too slow"))
	}
	return errors.New("a server accepts connections again, and could mark the node down during a wait")
}

// giveUp says what the agent will have to start without.
func (p *Prestart) giveUp(why error) {
	for _, w := range p.missing() {
		p.log.Printf(LogError, "%s: starting without %s (%s); %s may fail", w.check, w.what, why, text.Count(p.exposed(w), "allocation"))
	}
}
