package forecast

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// start is the node as the agent finds it.
type start struct {
	*scene
	facts *node.Node
	// atStart is the same start, as the checks are asked about it.
	atStart checks.Start
	// findings are those that nothing has mended, by allocation. Those of the whole node are under "".
	findings map[string][]checks.Finding
	// remounted has the tasks whose tmpfs the hooks mount again.
	remounted map[taskKey]bool
}

type taskKey struct{ alloc, task string }

func (s *scene) startWithoutHooks() *start {
	return s.look(s.after(), func(checks.Finding) bool { return false })
}

// look runs the checks, and keeps the findings that are not mended.
func (s *scene) look(n *node.Node, mended func(checks.Finding) bool) *start {
	st := &start{scene: s, facts: n, atStart: s.startOn(n), findings: map[string][]checks.Finding{}}
	findings, _ := checks.Run(n)
	panics := false
	for _, f := range slices.DeleteFunc(findings, mended) {
		st.findings[f.AllocID] = append(st.findings[f.AllocID], f)
		if !panics && f.AllocID != "" && st.atStart.StopsAgent(f) {
			st.findings[""], panics = append(st.findings[""], f), true
		}
	}
	return st
}

func (s *scene) startOn(n *node.Node) checks.Start {
	return checks.Start{Node: n, Reboot: s.Reboot, From: s.now.ClientVersion(), To: s.release, EarlyPIDs: s.earlyPIDs}
}

// hooksMend reports whether a prestart that repairs would apply a finding's fix.
func (s *scene) hooksMend(f checks.Finding) bool {
	return f.Fix != nil && s.policy().WhyHeld(f.Fix) == ""
}

func (s *scene) policy() gate.Policy {
	return gate.Policy{SafeOnly: true, Only: s.hooks.Only, Skip: s.hooks.Skip, Allow: s.hooks.Allow}
}

// startWithHooks takes a finding with a fix that prestart applies for mended. Only where a
// fix bears on other findings, or on how a task starts, are the facts changed too.
func (s *scene) startWithHooks(bare *start) *start {
	// The other checks run only once a damaged state.db has been rebuilt.
	if slices.ContainsFunc(bare.findings[""], func(f checks.Finding) bool { return f.Check == "db.damaged" && s.hooksMend(f) }) {
		n, state := *bare.facts, *bare.facts.State
		state.Damage, n.State = nil, &state
		n.Link()
		bare = s.look(&n, func(checks.Finding) bool { return false })
	}
	deferred, removed, remounted := map[string]bool{}, map[string]bool{}, map[taskKey]bool{}
	for _, findings := range bare.findings {
		for _, f := range findings {
			if !s.hooksMend(f) {
				continue
			}
			for _, change := range f.Fix.Steps() {
				switch change := change.(type) {
				case step.Edit:
					if change.Edit.Op == boltstate.OpDeferServices {
						deferred[change.Edit.AllocID] = true
					}
				case step.RemoveContainer:
					removed[change.Container.ID] = !change.Container.Pause
				case step.MountSecrets:
					d := change.Mount.Dir
					remounted[taskKey{d.AllocID, d.Task}] = !bare.facts.Alloc(d.AllocID).SecretGone(d.Task)
				}
			}
		}
	}
	n := *bare.facts
	changeAllocs(&n, func(a *boltstate.Alloc) {
		if deferred[a.ID] {
			a.Services = slices.DeleteFunc(slices.Clone(a.Services), func(s boltstate.Service) bool { return s.Provider == "nomad" })
		}
	})
	n.Host.Containers = slices.DeleteFunc(slices.Clone(n.Host.Containers), func(c node.Container) bool { return removed[c.ID] })
	n.Link()
	hooked := s.look(&n, s.hooksMend)
	hooked.remounted = remounted
	return hooked
}

var fateOf = map[checks.Harm]Fate{checks.MayFail: Unknown, checks.Fails: Fails, checks.Lost: Lost}

// outcome is what becomes of an allocation of the node as it is now.
func (st *start) outcome(a *node.Alloc) outcome {
	return decide([]verdict{st.stopVerdict(a), st.downtimeVerdict(a), st.releaseVerdict(a), st.consulVerdict(a.ID)}, st.verdicts(a.ID))
}

// verdicts returns everything that the start has in store for one allocation.
func (st *start) verdicts(allocID string) (all []verdict) {
	a := st.facts.Alloc(allocID)
	if a == nil {
		return []verdict{{fate: Lost, why: "neither state.db nor a server has a record from which the agent could start it again"}}
	}
	for _, f := range slices.Concat(st.findings[""], st.findings[allocID]) {
		e, _ := st.atStart.Effect(f, a)
		all = append(all, verdict{fate: fateOf[e.Harm], why: e.Why, check: f.Check})
	}
	return slices.Concat(all, []verdict{st.unseen(a), st.csiVerdict(a), st.connectVerdict(a), st.outageVerdict(a)}, st.taskVerdicts(a))
}

// unseen is for an allocation that the checks could not judge, so that their silence proves nothing.
func (st *start) unseen(a *node.Alloc) verdict {
	needs := node.Processes | node.Directories | node.Mounts
	if a.Spec().CNINetwork() != "" {
		needs |= node.Namespaces | node.CNI
	}
	switch lacks := st.facts.Lacks(needs); {
	case lacks == "host":
		return verdict{fate: Unknown, why: "the directory is not this host's, so its tasks cannot be seen"}
	case lacks != "":
		return verdict{fate: Unknown, why: "the checks that would tell could not read the host's " + lacks}
	case a.NetworkDefinitionUnread():
		return verdict{fate: Unknown, why: "a file that may define its network cannot be read"}
	case a.Alive() == node.Unknown && !st.reattaches():
		return verdict{fate: Unknown, why: a.BlindSpot()}
	}
	return verdict{}
}

// reattaches reports whether the tasks that state.db has as running are so, and will still be.
func (s *scene) reattaches() bool { return s.agentRuns && !s.Reboot && s.stop.KillsTasks == "" }

func (st *start) outageVerdict(a *node.Alloc) verdict {
	if st.facts.Reach.Outage == "" || a.Local == nil || a.Local.Disconnect.StopOnClientAfter == 0 {
		return verdict{}
	}
	return verdict{fate: Fails, why: "the servers are out, and its job has the agent stop it after " + span(a.Local.Disconnect.StopOnClientAfter) + " without them"}
}
