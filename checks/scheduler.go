package checks

import (
	"fmt"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var systemMissing = Check{
	ID:    "job.system-missing",
	Title: "a system job has failed here and was not replaced",
	Finds: "A system job is running, but its allocation on this node has failed. The scheduler does not replace it until the job " +
		"is evaluated again.",
	Fixes: "poststart asks the servers to evaluate the job until it runs here. It leaves alone stopped jobs, jobs in the middle of " +
		"an update, and nodes that are draining or ineligible.",
	Symptom: "a system job is missing from a node after a reboot",
	needs:   node.Server | node.Jobs,
	run: func(n *node.Node, found func(Finding)) {
		for _, a := range n.UnreplacedSystemAllocs() {
			// A lost one is replaced when the node comes back.
			if a.Server.ClientStatus != node.Failed {
				continue
			}
			f := Finding{
				Severity: Error, AllocID: a.ID, Subject: a.Server.JobID,
				Message:  "This system job has failed on this node, and nothing will replace it.",
				Evidence: []string{serverSays(a), "the job is running, and has no other allocation here"},
				Advice:   "Once the agent is running, have the job evaluated. The first replacement can fail too; poststart tries again.",
				Commands: []string{jobCommand(a, "eval")},
			}
			if old := n.Cluster.Job(a.Server.Namespace, a.Server.JobID).Outdated(); old > 0 {
				f.Evidence = append(f.Evidence, "its update has yet to replace "+text.Count(old, "allocation"))
				f.Advice = "Each evaluation takes this version to more nodes, so poststart asks for none. Correct or revert the job."
				f.Commands = []string{jobCommand(a, "history")}
			}
			found(f)
		}
	},
}

var willStop = Check{
	ID:    "reconnect.will-stop",
	Title: "the scheduler will stop an allocation when the node reconnects",
	Finds: "A disconnected allocation will not be kept. Its disconnect window has expired, its job has changed, or the reconcile " +
		"strategy prefers its replacement. Servers before 1.3.14, 1.4.9 or 1.5.4 also stop the original by mistake if a " +
		"replacement has failed. From 1.11, a failed replacement with a better score is likely to win too. Both " +
		"max_client_disconnect and the disconnect block are read.",
	Fixes: "There is a fix only for the older servers' mistake, and only while no other node is ready and eligible. It forces the " +
		"failed replacement's reschedule or, if the job never reschedules, runs the servers' garbage collector. It needs " +
		"confirming. In the other cases you get advice. If the group ends up with nothing running, poststart forces the " +
		"reschedule.",
	Symptom: "a healthy allocation is stopped as its node reconnects",
	needs:   node.Server | node.Jobs,
	start:   atStart{harm: lostForThatReason},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		expired := a.Server != nil && a.Server.ClientStatus == node.Lost && a.Server.LostAfter > 0 && a.WillRestore() && a.Alive() == node.Yes
		if !a.Disconnected() && !expired {
			return
		}
		f := reconnectOutcome(n, a)
		if f.Message != "" {
			f.Subject, f.Evidence = a.Server.Name, append(f.Evidence, serverSays(a))
			found(f)
		}
	}),
}

// reconnectOutcome follows the scheduler's order of reasons. It has no message
// if the allocation will be kept.
func reconnectOutcome(n *node.Node, a *node.Alloc) Finding {
	original := a.Server
	planned := func(why string) Finding {
		return Finding{
			Severity: Warning, Message: "It will be stopped when the node reconnects: " + why + ".",
			Advice: "This is what the job asks for. Check that its replacement is healthy before the agent starts.",
		}
	}
	if original.ClientStatus == node.Lost || original.LostAfter > 0 && !original.DisconnectedAt.IsZero() && n.Now.Sub(original.DisconnectedAt) > original.LostAfter {
		return planned(fmt.Sprintf("it was away for more than the %s allowed", original.LostAfter.Round(time.Second)))
	}
	job := n.Cluster.Job(original.Namespace, original.JobID)
	switch {
	case original.DesiredStatus != node.DesiredRun:
		return planned("the server no longer wants it")
	case job == nil || job.Type == node.SystemJob:
		return Finding{}
	case job.Version > original.JobVersion:
		return planned("its job has a newer version")
	}
	for _, other := range job.Allocs {
		if other.Name != original.Name || other.CreateIndex <= original.CreateIndex || other.DesiredStatus != node.DesiredRun {
			continue
		}
		if other.ClientStatus == node.Failed {
			if f := stoppedForFailedReplacement(n, a, job, other); f.Message != "" {
				return f
			}
		}
		if why := prefersReplacement(original, other); why != "" {
			return planned(why + " (" + text.ShortID(other.ID) + ")")
		}
	}
	return Finding{}
}

// stoppedForFailedReplacement is the finding for an allocation that the scheduler will stop in favour of a
// replacement that has failed. It has no message if the scheduler will keep the original.
func stoppedForFailedReplacement(n *node.Node, a *node.Alloc, job *node.Job, failed *node.ServerAlloc) Finding {
	release := n.Cluster.ServerVersion
	f := Finding{
		Severity: Error,
		Message:  "The servers will stop it when the node reconnects, although its replacement has failed.",
		Evidence: []string{"replacement " + text.ShortID(failed.ID) + " is run/failed"},
	}
	switch {
	case mishandlesFailedReplacement(release):
		f.Evidence = append(f.Evidence, "the servers run "+release+", which does so then or at the job's next evaluation")
		offerToSaveOriginal(&f, job, failed)
	case a.Server.Reconcile == "keep_replacement":
		f.Evidence = append(f.Evidence, "the reconcile strategy keeps even a failed replacement")
	case outscores(failed, a.Server) && release != "" && !node.Before(release, "1.11.0"):
		// These releases call the node ready, and choose, before it has reported its allocations.
		f.Severity, f.Message = Warning, "The servers are likely to stop it when the node reconnects, although its replacement has failed."
		f.Evidence = append(f.Evidence, "the replacement has a better placement score", "the servers run "+release)
	default:
		return Finding{}
	}
	if f.Fix == nil && job.Reschedules[failed.Group] {
		f.Advice = strings.TrimSpace(f.Advice + " If it is stopped, poststart or this command has the group placed again:")
		f.Commands = []string{jobCommand(a, "eval", "-force-reschedule")}
	} else if f.Fix == nil {
		f.Advice = strings.TrimSpace(f.Advice + " The job never reschedules, so if it is stopped, stop the job and run it again.")
	}
	return f
}

// offerToSaveOriginal proposes to have the scheduler stop counting the failed replacement. That works only
// if no node can take another replacement, which could fail too.
//
// On Nomad 1.5.0, the original was still stopped after a stop of the replacement or an evaluation, whether or not
// the other node was eligible. With that node eligible, a forced reschedule failed too, and a garbage collection
// raced with the next replacement (5 of 7 kept). Which nodes are eligible is left to the operator.
func offerToSaveOriginal(f *Finding, job *node.Job, failed *node.ServerAlloc) {
	if job.OpenNodes == nil || *job.OpenNodes > 0 {
		f.Advice = "To save it, upgrade the servers first, or make the other nodes of the job's datacenters ineligible " +
			"until this one is back and run statedoctor repair."
		return
	}
	f.Evidence = append(f.Evidence, "no node can take another replacement; make none eligible until this node is back")
	if job.Reschedules[failed.Group] {
		f.Fix = gate.Propose("force the failed replacement's reschedule", step.List{step.Retire{Subject: step.SubjectOf(failed)}})
		return
	}
	f.Evidence = append(f.Evidence, "the job never reschedules, so only garbage collection removes the replacement")
	f.Fix = gate.Propose("run the servers' garbage collector, which needs a management token and drops the whole region's "+
		"finished allocations, dead jobs and down nodes", step.List{step.Retire{Subject: step.SubjectOf(failed), Collect: true}})
}

// outscores reports whether scores decide between the two, and favour the replacement.
func outscores(replacement, original *node.ServerAlloc) bool {
	byScore := original.Reconcile == "" || original.Reconcile == "best_score"
	return byScore && replacement.Score != nil && (original.Score == nil || *replacement.Score > *original.Score)
}

func prefersReplacement(original, replacement *node.ServerAlloc) string {
	switch {
	case replacement.Finished():
	case original.Reconcile == "keep_replacement":
		return "the reconcile strategy keeps the replacement"
	case replacement.ClientStatus == node.Running && outscores(replacement, original):
		return "its replacement has a better placement score"
	}
	return ""
}

// mishandlesFailedReplacement is true of the releases that have disconnected
// clients but count a failed replacement as a running one.
func mishandlesFailedReplacement(release string) bool {
	for _, span := range [][2]string{{"1.3.0", "1.3.14"}, {"1.4.0", "1.4.9"}, {"1.5.0", "1.5.4"}} {
		if !node.Before(release, span[0]) && node.Before(release, span[1]) {
			return true
		}
	}
	return false
}
