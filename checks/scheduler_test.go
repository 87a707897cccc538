package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// jobLookedUp gives the scene its job, as the servers do for one that is in trouble.
func jobLookedUp(s *scene) {
	s.Cluster.Jobs = []*node.Job{{
		ID: "web", Namespace: "default", Type: s.server.JobType, Allocs: []*node.ServerAlloc{s.server},
		Counts: map[string]int{"g": 1}, Reschedules: map[string]bool{"g": true},
	}}
}

func (s *scene) job() *node.Job { return s.Cluster.Jobs[0] }

func TestSystemMissing(t *testing.T) {
	succeeded := func(status node.ClientStatus) bend {
		return func(s *scene) {
			next := *s.server
			next.ID, next.CreateIndex, next.ClientStatus = otherID, 15, status
			s.Cluster.Allocs[otherID] = &next
		}
	}
	elsewhere := func(version uint64, desired node.DesiredStatus, status node.ClientStatus) bend {
		return func(s *scene) {
			s.job().Version, s.server.JobVersion = 1, 1
			s.job().Allocs = append(s.job().Allocs, &node.ServerAlloc{ID: otherID, JobVersion: version, DesiredStatus: desired, ClientStatus: status})
		}
	}
	expect(t, systemMissing, both(rebooted, jobType("system"), serverHas("run", "failed"), jobLookedUp),
		verdict{name: "failed", want: "error advice"},
		verdict{name: "the replacement failed too", bend: succeeded("failed"), want: "error advice"},
		verdict{name: "an update under way", bend: elsewhere(0, "run", "running"), want: "error advice", says: "yet to replace 1 allocation"},
		verdict{name: "lost", bend: serverHas("stop", "lost")},
		verdict{name: "job stopped", bend: func(s *scene) { s.job().Stopped = true }},
		verdict{name: "job purged", bend: func(s *scene) { s.Cluster.Jobs = nil }},
		verdict{name: "job changed", bend: func(s *scene) { s.job().Version++ }},
		verdict{name: "group removed", bend: func(s *scene) { s.job().Counts = nil }},
		verdict{name: "service job", bend: both(jobType("service"), jobLookedUp)},
		verdict{name: "node ineligible", bend: func(s *scene) { s.Cluster.Node.Eligible = false }},
		verdict{name: "node draining", bend: func(s *scene) { s.Cluster.Node.Draining = true }},
		verdict{name: "offline", bend: offline},
		verdict{name: "being replaced", bend: succeeded("pending")},
		verdict{name: "replaced", bend: succeeded("running")},
	)
}

func TestOnlyLiveAllocationsOfAnEarlierVersionAreOutdated(t *testing.T) {
	job := node.Job{Version: 2, Allocs: []*node.ServerAlloc{
		{JobVersion: 1, DesiredStatus: "run", ClientStatus: "running"},
		{JobVersion: 2, DesiredStatus: "run", ClientStatus: "running"},
		{JobVersion: 1, DesiredStatus: "stop", ClientStatus: "running"},
		{JobVersion: 1, DesiredStatus: "run", ClientStatus: "failed"},
		{JobVersion: 1, DesiredStatus: "run", ClientStatus: "unknown"},
	}}
	if got := job.Outdated(); got != 1 {
		t.Errorf("got %d, want 1", got)
	}
}

func TestOnlyAStoppedAllocationIsStranded(t *testing.T) {
	for status, want := range map[[2]string]int{
		{"stop", "running"}: 1, {"stop", "complete"}: 1, {"stop", "lost"}: 1, {"run", "failed"}: 0, {"stop", "failed"}: 0,
	} {
		s := newScene()
		both(awayForAMinute, serverHas(node.DesiredStatus(status[0]), node.ClientStatus(status[1])))(s)
		s.Link()
		if got := len(s.StrandedAllocs()); got != want {
			t.Errorf("%v: got %d, want %d", status, got, want)
		}
	}
}

func awayForAMinute(s *scene) {
	s.server.ClientStatus, s.server.Score = "unknown", new(0.5)
	s.server.DisconnectedAt, s.server.LostAfter = now.Add(-time.Minute), time.Hour
	jobLookedUp(s)
}

func replacedBy(desired node.DesiredStatus, status node.ClientStatus, score float64) bend {
	return func(s *scene) {
		s.job().Allocs = []*node.ServerAlloc{s.server, {
			ID: otherID, Name: s.server.Name, Group: "g", CreateIndex: 15, DesiredStatus: desired, ClientStatus: status, Score: &score,
		}}
	}
}

func serversRun(release string) bend  { return func(s *scene) { s.Cluster.ServerVersion = release } }
func reconciles(strategy string) bend { return func(s *scene) { s.server.Reconcile = strategy } }

func TestWillStopAsPlanned(t *testing.T) {
	expect(t, willStop, both(awayForAMinute, replacedBy("run", "running", 0.5)),
		verdict{name: "window expired", bend: func(s *scene) { s.server.LostAfter = time.Second }, want: "warning advice", says: "more than the 1s"},
		verdict{name: "marked lost", bend: serverHas("stop", "lost"), want: "warning advice", says: "more than the 1h"},
		verdict{name: "no longer wanted", bend: serverHas("stop", "unknown"), want: "warning advice", says: "no longer wants"},
		verdict{name: "job changed", bend: func(s *scene) { s.job().Version++ }, want: "warning advice", says: "newer version"},
		verdict{name: "keep_replacement", bend: reconciles("keep_replacement"), want: "warning advice", says: "reconcile strategy"},
		verdict{name: "better score", bend: replacedBy("run", "running", 0.6), want: "warning advice", says: "better placement score"},
		verdict{name: "equal score"},
		verdict{name: "keep_original", bend: both(replacedBy("run", "running", 0.6), reconciles("keep_original"))},
		verdict{name: "replacement stopped", bend: both(replacedBy("stop", "complete", 0.6), reconciles("keep_replacement"))},
		verdict{name: "another index of the group", bend: both(reconciles("keep_replacement"), func(s *scene) { s.job().Allocs[1].Name = "web.g[1]" })},
		verdict{name: "lost, with nothing left to stop", bend: both(serverHas("stop", "lost"), rebooted)},
		verdict{name: "reconnected", bend: both(reconciles("keep_replacement"), serverHas("run", "running"))},
	)
}

func TestWillStopForAFailedReplacement(t *testing.T) {
	openNodes := func(count int) bend { return func(s *scene) { s.job().OpenNodes = &count } }
	neverReschedules := func(s *scene) { s.job().Reschedules = nil }
	outscored := replacedBy("run", "failed", 0.6)
	cases := []verdict{
		{name: "open nodes unknown", want: "error advice", says: "although its replacement has failed"},
		{name: "a node is open", bend: openNodes(1), want: "error advice"},
		{name: "a node is open, and no reschedule", bend: both(openNodes(1), neverReschedules), want: "error advice"},
		{name: "no node is open", bend: openNodes(0), want: "error confirm", does: []string{"reschedule of allocation " + otherID, "!garbage"}},
		{name: "no node is open, and no reschedule", bend: both(openNodes(0), neverReschedules), want: "error confirm", does: []string{"garbage"}},
		{name: "keep_replacement", bend: both(serversRun("1.11.3"), reconciles("keep_replacement"), openNodes(0)), want: "error advice"},
		{name: "better score from 1.11", bend: both(serversRun("1.11.3"), outscored), want: "warning advice", says: "likely"},
		{name: "better score before 1.11", bend: both(serversRun("1.9.7"), outscored)},
		{name: "release unknown", bend: both(serversRun(""), outscored)},
		{name: "replacement rescheduled", bend: replacedBy("stop", "failed", 0.5)},
		{name: "replacement collected", bend: jobLookedUp},
	}
	for release, want := range map[string]string{
		"1.3.13": "error advice", "1.4.8": "error advice", "1.5.3": "error advice", "1.3.14": "", "1.4.9": "", "1.5.4": "", "1.11.3": "",
	} {
		cases = append(cases, verdict{name: release, bend: serversRun(release), want: want})
	}
	expect(t, willStop, both(awayForAMinute, serversRun("1.5.0"), replacedBy("run", "failed", 0.5)), cases...)
}
