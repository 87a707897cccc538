package checks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Refetch plans to write one allocation's record afresh from the server, keeping its
// tasks. No check need have found fault with it. The error is why that cannot be done.
func Refetch(n *node.Node, allocID string) (Finding, error) {
	a, err := requested(n, allocID)
	switch {
	case err != nil:
		return Finding{}, err
	case a.Gone:
		return Finding{}, fmt.Errorf("the servers no longer have it; `%s` removes it", n.Command("forget", a.ID))
	case a.Server == nil:
		return Finding{}, fmt.Errorf("no server gave its record: %s", whyNoServer(n))
	case !a.Ours():
		return Finding{}, fmt.Errorf("the servers have it on another node, %s", text.ShortID(a.Server.NodeID))
	}
	// The plan is that for a record which is known to be bad.
	suspect := *a
	suspect.BadRecords = append(slices.Clone(a.BadRecords), boltstate.BadRecord{Path: boltstate.AllocRecordPath(a.ID), Problem: boltstate.ProblemAltered})
	plan := planRescue(n, &suspect)
	if plan.unproved != "" {
		return Finding{}, errors.New(plan.unproved)
	}
	// The agent never repeats a report that it has stored as received.
	if a.Local != nil && a.Local.Acknowledged != nil && len(unreported(a)) > 0 {
		plan.edits = append(plan.edits, boltstate.Delete(boltstate.AcknowledgedPath(a.ID)))
	}
	return judgeRequest(n, a, Finding{
		Check: "refetch", Message: "Its record will be replaced by the server's copy.", Evidence: plan.evidence(a),
		Fix: gate.Propose(plan.summary("write its record from the server's copy, keeping its tasks"), plan.steps(a, boltstate.TaskDead)),
	})
}

// Supersedes reports whether carrying out a request ends another finding. Forget ends all of its allocation's, and
// Refetch those about its records. A new record's services can be deferred as the old one's could.
func Supersedes(request, f Finding) bool {
	ofRecords := slices.Contains([]string{allocCorrupt.ID, allocDiverged.ID, allocMissing.ID}, f.Check) || f.Fix != nil && f.Fix.OnlyDefers()
	return request.AllocID == f.AllocID && (request.Check == "forget" || request.Check == "refetch" && ofRecords)
}

func whyNoServer(n *node.Node) string {
	for _, s := range n.Sources() {
		if s.Name == "server" && s.Detail != "" {
			return s.Detail
		}
	}
	return "they did not answer for it"
}

// Forget plans to remove one allocation's records and all that it left on the host and in
// the service catalogs. With stop, its live tasks are ended first. The error is why that cannot be done.
func Forget(n *node.Node, allocID string, stop bool) (Finding, error) {
	a, err := requested(n, allocID)
	if err != nil {
		return Finding{}, err
	}
	f := Finding{Check: "forget", Message: "It will be removed from this node."}
	alive := describeStrays(a.TaskProcesses(""), a.TaskContainers(""))
	switch intruders := a.Intruders(); {
	case len(intruders) > 0:
		return Finding{}, fmt.Errorf("PID %d (%s) is using its directory or network, and Nomad did not start it; end it first", intruders[0].PID, intruders[0].Comm)
	case a.Alive() == node.Yes && !stop:
		return Finding{}, fmt.Errorf("it is alive, as %s; add --stop to end it", alive)
	case a.Alive() == node.Yes:
		f.Evidence = []string{"alive: " + alive}
	}
	var records step.List
	var risks step.Act
	if wanted := !a.Gone && (a.Server == nil && (a.WillRestore() || a.Unrestorable()) || a.Server != nil && a.Server.Wanted()); wanted {
		f.Advice = "While the servers want it to run, they send it to the agent again, and start no replacement. This has it replaced:"
		f.Commands = []string{stopCommand(a)}
		if spec := a.Spec(); spec.Type != "" && spec.RunsOnce() {
			risks = step.Reruns
		}
	}
	if a.Local != nil {
		records = step.RiskyEdits(risks, boltstate.Prune(a.ID))
	}
	var offers []*gate.Fix
	offer := func(summary string, parts ...step.List) {
		if len(slices.Concat(parts...)) > 0 {
			offers = append(offers, gate.Propose(summary, parts...))
		}
	}
	if a.Ours() {
		host := append(leftovers(a), logOut(n, a)...)
		offer("remove its records and all that it left", host, deregisterAll(a), records)
		offer("remove its records and what it left on the host, but not its services", host, records)
	}
	offer("remove its records, and leave the host as it is", records)
	if f.Fix = gate.Either(offers...); f.Fix == nil {
		return Finding{}, errors.New("this client has no record of it, and nothing that it left")
	}
	return judgeRequest(n, a, f)
}

// leftovers ends and removes everything of an allocation that is on the host.
func leftovers(a *node.Alloc) (steps step.List) {
	containers := a.OwnContainers("")
	if len(containers) > 0 || slices.ContainsFunc(a.TaskProcesses(""), func(p node.Process) bool { return p.By != node.ByContainer }) {
		steps = step.List{step.StopTasks{AllocID: a.ID, Containers: containers}}
	}
	helpers := slices.DeleteFunc(slices.Clone(a.Processes), func(p node.Process) bool { return p.Role == node.RoleTask })
	// An approval compares steps by value, and a live task changes these two.
	for i := range helpers {
		helpers[i].Plugin.Child = 0
	}
	network := a.Network()
	for i := range network.Namespaces {
		network.Namespaces[i].Occupants = 0
	}
	return slices.Concat(steps, step.Stop(helpers, containers), step.ReleaseNetwork(network),
		step.RemoveContainers(a.ExitedContainers(), false), step.SetAsideOf(a), step.RemoveCgroupsOf(a))
}

// logOut does what the agent would have at its next start, if Consul answers.
func logOut(n *node.Node, a *node.Alloc) step.List {
	elsewhere := func(t boltstate.ConsulToken) bool { return t.Cluster != node.DefaultConsul }
	if a.Local == nil || len(a.Local.ConsulTokens) == 0 || n.Consul == nil || slices.ContainsFunc(a.Local.ConsulTokens, elsewhere) {
		return nil
	}
	return step.List{step.LogOut{AllocID: a.ID, Tokens: a.Local.ConsulTokens}}
}

func deregisterAll(a *node.Alloc) (steps step.List) {
	for _, r := range a.Registrations {
		if r.Deletable() {
			steps = append(steps, step.DeleteService{Registration: r})
		}
	}
	for _, s := range a.ConsulServices {
		steps = append(steps, step.Deregister{ServiceID: s.ID, AllocID: a.ID})
	}
	return steps
}

func requested(n *node.Node, allocID string) (*node.Alloc, error) {
	if n.Lacks(node.State) != "" {
		return nil, errors.New("state.db is damaged; `statedoctor repair` rebuilds it, which must come first")
	}
	if a := n.Alloc(allocID); a != nil {
		return a, nil
	}
	return nil, errors.New("nothing on this node names it")
}

// judgeRequest completes a request's finding, with the fix that the gate allows.
func judgeRequest(n *node.Node, a *node.Alloc, f Finding) (Finding, error) {
	decision := gate.Decide(n, gate.Requested(f.Fix))
	if decision.Fix == nil {
		return Finding{}, errors.New(cmp.Or(decision.Advice, decision.Refusal))
	}
	f.Severity, f.AllocID, f.Namespace, f.Job = Warning, a.ID, a.Spec().Namespace, a.Spec().Job
	evidence := []string{serverSays(a)}
	for _, bad := range a.BadRecords {
		evidence = append(evidence, describeRecord(bad))
	}
	f.Evidence = append(evidence, f.Evidence...)
	f.adopt(decision)
	// A restart that was made for it must not go on without it.
	f.Fix.Urgent = true
	return f, nil
}
