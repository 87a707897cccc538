package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func besideItsAgent(s *scene) {
	s.Live, s.Host.Agents = true, []node.Agent{{PID: 9, StateDB: s.Layout.StateDB}}
}

func TestStaleCheckResults(t *testing.T) {
	result := func(mismatch boltstate.Mismatch, status string, risk boltstate.PendingRisk) bend {
		return func(s *scene) {
			s.State.CheckResults = []boltstate.CheckResult{
				{AllocID: webID, CheckID: "right"}, {AllocID: webID, CheckID: "odd", Status: status, Mismatch: mismatch, PendingRisk: risk},
			}
		}
	}
	stale := result(boltstate.MismatchStale, "failure", "")
	atStart := func(status string, risk boltstate.PendingRisk) bend {
		return both(result(boltstate.MismatchPossible, status, risk), func(s *scene) { s.Starting = true })
	}
	verdictIs := func(healthy *bool) bend {
		return func(s *scene) { s.local.Deploy = &boltstate.DeployStatus{Healthy: healthy} }
	}
	expect(t, dbBadRecord, both(),
		verdict{name: "all belong", bend: result("", "success", "")},
		verdict{name: "stale", bend: stale, want: "warning safe", does: []string{webID + "_odd", "!_right"}, says: "panic"},
		verdict{name: "held by the agent", bend: both(stale, besideItsAgent), want: "warning safe", says: "A restart alone does not mend that"},
		verdict{name: "a release that deletes it", bend: both(stale, release("2.0.5"))},
		verdict{name: "a new ID at the start", bend: result(boltstate.MismatchAtStart, "success", ""), want: "warning safe", says: "gets a new ID"},
		verdict{name: "perhaps, in a scan", bend: result(boltstate.MismatchPossible, "success", "")},
		verdict{name: "perhaps, at a start", bend: atStart("success", ""), want: "warning safe", says: "may get"},
		verdict{name: "check_restart would act", bend: atStart("success", boltstate.RiskRestart)},
		verdict{name: "it allows for a live task", bend: atStart("success", boltstate.RiskEarlierRestart), want: "warning safe"},
		verdict{name: "but not for a starting one", bend: both(atStart("success", boltstate.RiskEarlierRestart), rebooted)},
		verdict{name: "it holds a deployment back", bend: both(atStart("failure", ""), verdictIs(nil))},
		verdict{name: "the deployment is decided", bend: both(atStart("failure", ""), verdictIs(new(true))), want: "warning safe"},
	)
}

func TestWildTime(t *testing.T) {
	expect(t, allocDiverged, both(),
		verdict{name: "none, as after the fix"},
		verdict{name: "a task's", want: "warning confirm", does: []string{"mend-times"}, says: "nomad node status", bend: func(s *scene) {
			s.local.WildTimes = []boltstate.Path{append(boltstate.AllocPath(webID), "task-t", "task_state")}
		}},
	)
}

func TestTheRecordOfAReconnect(t *testing.T) {
	stub := both(spoiled(boltstate.ProblemNoJob, boltstate.EffectPanic, "alloc"), func(s *scene) { s.local.ReconnectStub, s.local.Usable = true, false })
	reconnected := func(ago time.Duration) bend {
		return func(s *scene) {
			s.local.Tasks[0].Events = []boltstate.Event{{Type: "Reconnected", Time: now.Add(-ago)}}
		}
	}
	expect(t, allocCorrupt, both(stub, reconnected(50*time.Second), func(s *scene) { s.server.HasCopy = true }),
		verdict{name: "the agent is about to replace it", bend: besideItsAgent},
		verdict{name: "the agent has not", bend: both(besideItsAgent, reconnected(time.Hour)), want: "error safe"},
		verdict{name: "a release that panics", bend: release("1.7.5"), want: "error safe", says: "panic at every start"},
		verdict{name: "one that does not", bend: release("1.7.6"), want: "error safe", says: "lose track of its tasks"},
		verdict{name: "an unknown one", bend: offline, want: "error confirm", says: "Nomad before 1.7.6"},
	)
}
