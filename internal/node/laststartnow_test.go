package node

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

var startedAt = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestARecordIsOutdatedByAStartWithoutTheHooks(t *testing.T) {
	watched := LastStart{Time: startedAt, Poststart: &HookRun{Time: startedAt.Add(time.Minute), Seconds: 3}, Watched: AgentProcess{PID: 7, StartTicks: 900}}
	older, noPoststart := watched, LastStart{Time: startedAt, HeldSeconds: 40}
	older.Watched = AgentProcess{}
	agent := func(ticks uint64, after time.Duration) []Agent {
		return []Agent{{PID: 7, StartTicks: ticks, Started: startedAt.Add(after)}}
	}
	for name, c := range map[string]struct {
		record   LastStart
		agents   []Agent
		outdated bool
	}{
		"the same agent":                        {watched, agent(900, time.Second), false},
		"the same agent, and a clock set ahead": {watched, agent(900, time.Hour), false},
		"no agent":                              {watched, nil, false},
		"another with the same PID":             {watched, agent(950, time.Second), true},
		"an older record, and a slow start":     {older, agent(900, 55*time.Second), false},
		"an older record, and a later agent":    {older, agent(900, 70*time.Second), true},
		"no poststart yet":                      {noPoststart, agent(900, time.Minute), false},
		"no poststart, and a later agent":       {noPoststart, agent(900, 2*time.Minute), true},
	} {
		n := &Node{LastStart: &c.record, Host: Host{Agents: c.agents}}
		if got := n.LastStartNow().Outdated; got != c.outdated || c.record.Outdated {
			t.Errorf("%s: outdated is %t", name, got)
		}
	}
}

func TestASlowDeathCountsAgainstTheStart(t *testing.T) {
	const id = "aaaaaaaa-0000-4000-8000-000000000000"
	failed := func(after time.Duration) boltstate.Task {
		return boltstate.Task{Name: "t", State: boltstate.TaskDead, Failed: true, FinishedAt: startedAt.Add(after)}
	}
	for name, c := range map[string]struct {
		task      boltstate.Task
		unsettled []string
		lost      int
	}{
		"failed a minute later": {failed(time.Minute), []string{id}, 1},
		"still being killed":    {boltstate.Task{Failed: true, Events: []boltstate.Event{{Time: startedAt.Add(time.Minute), FailsTask: true}}}, []string{id}, 1},
		"failed a day later":    {failed(24 * time.Hour), []string{id}, 0},
		"failed before":         {failed(-time.Minute), []string{id}, 0},
		"had settled":           {failed(time.Minute), nil, 0},
		"finished its work":     {boltstate.Task{State: boltstate.TaskDead, FinishedAt: startedAt.Add(time.Minute)}, []string{id}, 0},
		"collected":             {failed(time.Minute), []string{"bbbbbbbb-0000-4000-8000-000000000000"}, 0},
	} {
		n := &Node{
			State:     &boltstate.State{Allocs: []*boltstate.Alloc{{ID: id, Usable: true, JobID: "web", Tasks: []boltstate.Task{c.task}}}},
			LastStart: &LastStart{Time: startedAt, Unsettled: c.unsettled},
		}
		n.Link()
		n.LastStartNow()
		if s := n.LastStartNow(); s.NotSurvivedCount != c.lost || len(s.NotSurvived) != c.lost || c.lost > 0 && s.NotSurvived[0].Job != "web" {
			t.Errorf("%s: %+v", name, s)
		}
	}
}
