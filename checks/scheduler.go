package checks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var systemMissing = Check{
	ID:      "job.system-missing",
	Title:   "a system job has failed here and was not replaced",
	Finds:   "A running system job whose allocation on this node failed. The scheduler does not replace it until something has the job evaluated.",
	Fixes:   "poststart has it evaluated until it runs. Stopped jobs, jobs in the middle of an update, and nodes that are draining or ineligible are left alone.",
	Symptom: "a system job is missing from a node after a reboot",
	needs:   evidence.Server,
	run: func(n *evidence.Node, found func(Finding)) {
		for _, a := range n.UnreplacedSystemAllocs() {
			// A lost one is replaced when the node comes back.
			if a.Server.ClientStatus != "failed" {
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
				f.Advice = "Each evaluation takes this version to more nodes, so poststart asks for none. Mend or revert the job."
				f.Commands = []string{jobCommand(a, "history")}
			}
			found(f)
		}
	},
}

// jobCommand is a `nomad job` command line for the allocation's job.
func jobCommand(a *evidence.Alloc, verb string, more ...string) string {
	spec := a.Spec()
	words := slices.Concat([]string{"nomad", "job", verb, "-namespace=" + spec.Namespace}, more, []string{"--", spec.Job})
	return text.Command(words...)
}

var willStop = Check{
	ID:    "reconnect.will-stop",
	Title: "the scheduler will stop an allocation when the node reconnects",
	Finds: "A disconnected allocation that will not be kept: its window has expired, its job has changed, the reconcile strategy prefers " +
		"its replacement, or a replacement has failed and the servers (before 1.3.14, 1.4.9 or 1.5.4) stop the original by mistake. " +
		"From 1.11 a failed replacement with a better score is likely to win too. " +
		"Both max_client_disconnect and the disconnect block are read.",
	Fixes: "Needs confirming, and is offered for the servers' mistake only while no other node is ready and eligible: force the failed " +
		"replacement's reschedule or, if its job never reschedules, run the servers' garbage collector. Otherwise advice. " +
		"If the group is left with nothing running, poststart forces the reschedule.",
	Symptom: "a healthy allocation is stopped as its node reconnects",
	needs:   evidence.Server,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		expired := a.Server != nil && a.Server.ClientStatus == "lost" && a.Server.LostAfter > 0 && a.WillRestore() && a.Alive() == evidence.Yes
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
func reconnectOutcome(n *evidence.Node, a *evidence.Alloc) Finding {
	original := a.Server
	planned := func(why string) Finding {
		return Finding{
			Severity: Warning, Message: "It will be stopped when the node reconnects: " + why + ".",
			Advice: "This is what the job asks for. Check that its replacement is healthy before the agent starts.",
		}
	}
	if original.ClientStatus == "lost" || original.LostAfter > 0 && !original.DisconnectedAt.IsZero() && n.Now.Sub(original.DisconnectedAt) > original.LostAfter {
		return planned(fmt.Sprintf("it was away for more than the %s allowed", original.LostAfter.Round(time.Second)))
	}
	job := n.Cluster.Job(original.Namespace, original.JobID)
	switch {
	case original.DesiredStatus != "run":
		return planned("the server no longer wants it")
	case job == nil || job.Type == "system":
		return Finding{}
	case job.Version > original.JobVersion:
		return planned("its job has a newer version")
	}
	for _, other := range job.Allocs {
		if other.Name != original.Name || other.CreateIndex <= original.CreateIndex || other.DesiredStatus != "run" {
			continue
		}
		if other.ClientStatus == "failed" {
			if f := doomedByFailure(n, a, job, other); f.Message != "" {
				return f
			}
		}
		if why := prefersReplacement(original, other); why != "" {
			return planned(why + " (" + text.ShortID(other.ID) + ")")
		}
	}
	return Finding{}
}

// doomedByFailure is about an original that will give way to a replacement that
// has failed. It has no message if the scheduler will know better.
func doomedByFailure(n *evidence.Node, a *evidence.Alloc, job *cluster.Job, failed *cluster.Alloc) Finding {
	release := n.Cluster.ServerVersion
	f := Finding{
		Severity: Error,
		Message:  "The servers will stop it when the node reconnects, although its replacement has failed.",
		Evidence: []string{"replacement " + text.ShortID(failed.ID) + " is run/failed"},
	}
	switch {
	case mishandlesFailedReplacement(release):
		f.Evidence = append(f.Evidence, "the servers run "+release+", which does so then or at the job's next evaluation")
		offerRescue(&f, job, failed)
	case a.Server.Reconcile == "keep_replacement":
		f.Evidence = append(f.Evidence, "the reconcile strategy keeps even a failed replacement")
	case outscores(failed, a.Server) && release != "" && !cluster.Before(release, "1.11.0"):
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

// offerRescue saves the original by getting the failed replacement out of the
// scheduler's count. That holds only if no node can take another replacement,
// which could fail in its turn.
func offerRescue(f *Finding, job *cluster.Job, failed *cluster.Alloc) {
	if job.OpenNodes == nil || *job.OpenNodes > 0 {
		f.Advice = "To save it, upgrade the servers first, or make the other nodes of the job's datacenters ineligible " +
			"until this one is back and run statedoctor repair."
		return
	}
	f.Evidence = append(f.Evidence, "no node can take another replacement; keep it so until this node is back")
	if job.Reschedules[failed.Group] {
		f.Fix = repair.New("force the failed replacement's reschedule", repair.RescheduleReplacement(failed))
		return
	}
	f.Evidence = append(f.Evidence, "the job never reschedules, so only garbage collection removes the replacement")
	f.Fix = repair.New("run the servers' garbage collector, which needs a management token and drops the whole region's "+
		"finished allocations, dead jobs and down nodes", repair.CollectReplacement(failed))
}

// outscores reports whether scores decide between the two, and favour the replacement.
func outscores(replacement, original *cluster.Alloc) bool {
	byScore := original.Reconcile == "" || original.Reconcile == "best_score"
	return byScore && replacement.Score != nil && (original.Score == nil || *replacement.Score > *original.Score)
}

func prefersReplacement(original, replacement *cluster.Alloc) string {
	switch {
	case replacement.Finished():
	case original.Reconcile == "keep_replacement":
		return "the reconcile strategy keeps the replacement"
	case replacement.ClientStatus == "running" && outscores(replacement, original):
		return "its replacement has a better placement score"
	}
	return ""
}

// mishandlesFailedReplacement is true of the releases that have disconnected
// clients but count a failed replacement as a running one.
func mishandlesFailedReplacement(release string) bool {
	for _, span := range [][2]string{{"1.3.0", "1.3.14"}, {"1.4.0", "1.4.9"}, {"1.5.0", "1.5.4"}} {
		if !cluster.Before(release, span[0]) && cluster.Before(release, span[1]) {
			return true
		}
	}
	return false
}
