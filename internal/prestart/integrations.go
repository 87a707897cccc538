package prestart

import (
	"context"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/node"
)

// An integration is Vault or Consul, of which the agent may have several clusters.
type integration struct {
	check, name string
	on          node.Dependency
	ask         func(*gather.Gatherer, context.Context, gather.Request, []string) []node.Health
}

var (
	vault  = &integration{check: "start.vault", name: "Vault", on: node.OnVault, ask: (*gather.Gatherer).AskVault}
	consul = &integration{check: "start.consul", name: "Consul", on: node.OnConsul, ask: (*gather.Gatherer).AskConsul}
)

func (i *integration) dependency() *dependency {
	return &dependency{
		check: i.check, what: i.name, poll: i.poll,
		needs: func(p *hook, _ *node.Node, a *node.Alloc) bool { return len(i.worthWaitingFor(p, a)) > 0 },
		why: func(n *node.Node) string {
			answers := n.Answers(i.on)
			return answers[slices.IndexFunc(answers, node.Health.Out)].Problem
		},
	}
}

// worthWaitingFor leaves out a restore hook that retries for as long as a wait can last, and a Consul whose unit is ordered
// after Nomad's, which cannot start during one. A Consul that is itself a task counts as kept down, so Hold ends that wait.
func (i *integration) worthWaitingFor(p *hook, a *node.Alloc) []node.Unmet {
	return slices.DeleteFunc(a.Unmet(i.on, max(0, p.timeout()-heartbeat.Poll)), func(u node.Unmet) bool { return u.Health.HeldUnit != "" })
}

func (i *integration) poll(p *hook, ctx context.Context) string {
	var unmet []node.Unmet
	var clusters []string
	for _, a := range p.Node().Allocs() {
		for _, u := range i.worthWaitingFor(p, a) {
			unmet, clusters = append(unmet, u), append(clusters, u.Name)
		}
	}
	answers := p.lastOut.debounce(i.on, i.ask(p.Gatherer, ctx, p.Next, node.Unasked(nil, clusters)))
	stillUnmet := func(u node.Unmet) bool {
		return slices.ContainsFunc(answers, func(h node.Health) bool { return h.Cluster == u.Name && u.FailsOn(h) })
	}
	switch {
	case slices.ContainsFunc(unmet, stillUnmet):
		return ""
	case slices.ContainsFunc(answers, node.Health.Out):
		return i.name + " answers"
	case slices.ContainsFunc(answers, func(h node.Health) bool { return !h.Ready() }):
		return i.name + " is no longer known to be out"
	}
	return i.name + " is ready"
}

// electionTime is how long a cluster that is coming back may give unclear answers, as an unsealed Vault does until it has an active node.
const electionTime = 10 * time.Second

// consulACLDelay puts one more poll after the election: a new leader is named a moment before it has its ACLs ready.
const consulACLDelay = 2 * heartbeat.Poll

// lastOut has the latest answer of each Vault or Consul cluster that was out, and its time.
type lastOut map[clusterKey]timedAnswer

type clusterKey struct {
	on   node.Dependency
	name string
}

type timedAnswer struct {
	node.Health
	at time.Time
}

// debounce goes on counting a cluster as out for a short time after it was: while its answers are unclear, and just after
// Consul's election. It changes answers in place.
func (seen lastOut) debounce(on node.Dependency, answers []node.Health) []node.Health {
	for i, h := range answers {
		key := clusterKey{on, h.Cluster}
		switch last, was := seen[key]; {
		case h.Out():
			seen[key] = timedAnswer{h, time.Now()}
		case was && h.State == node.HealthUnknown && time.Since(last.at) < electionTime:
			answers[i] = last.Health
		case was && on == node.OnConsul && time.Since(last.at) < consulACLDelay:
			answers[i] = last.Health
		default:
			delete(seen, key)
		}
	}
	return answers
}
