package doctor_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
)

// script is a node on which each look finds the faults that the test says. Their fixes write real files.
type script struct {
	*doctortest.Node
	session   *doctor.Session
	questions int
}

// fault is a finding whose fix writes a file. A variant gives the same finding another fix.
func (s *script) fault(check string, safety gate.Safety, variant ...string) checks.Finding {
	write := step.WriteConfig{Path: filepath.Join(s.Layout.DataDir, check+strings.Join(variant, "")), Content: []byte("{}"), NamesServers: true, Asked: true}
	f := checks.Finding{Check: check, Severity: checks.Error, Message: "It is wrong.", Fix: gate.Propose("write "+check, step.List{write})}
	f.Fix.Safety = safety
	return f
}

func urgent(f checks.Finding) checks.Finding {
	f.Fix.Urgent = true
	return f
}

// run takes the looks in turn, and repeats the last. The operator says yes to everything.
func (s *script) run(looks ...[]checks.Finding) *result.Result {
	s.session = s.Begin(doctor.Options{Asks: true, Approve: func(context.Context, *result.Result, []result.Repair) bool { s.questions++; return true }})
	s.session.Next.Access, s.session.Next.Agent.State = gather.Beside, node.StateRunning
	n, err := s.ReadState(s.T.Context(), s.session.Next)
	s.Must(err)
	look := func(context.Context, []result.Repair) error {
		found := &result.Result{Node: n, Findings: looks[0]}
		looks = looks[min(1, len(looks)-1):]
		return s.session.Use(found)
	}
	s.Must(look(s.T.Context(), nil))
	_, err = s.session.Run(s.T.Context(), doctor.Stage{Look: look})
	found, err := s.session.Result(err)
	s.Must(err)
	return found
}

func look(findings ...checks.Finding) []checks.Finding { return findings }

func TestOnePlanGetsOneQuestion(t *testing.T) {
	// The first look comes before the question, the second after it, and the third after the first fix.
	for name, c := range map[string]struct {
		looks     func(s *script, first checks.Finding) [][]checks.Finding
		questions int
		later     result.Status
	}{
		"a safe fix is unlocked": {func(s *script, first checks.Finding) [][]checks.Finding {
			return [][]checks.Finding{look(first), look(first), look(s.fault("later", gate.Safe)), nil}
		}, 1, result.Applied},
		"one that needs confirming is unlocked": {func(s *script, first checks.Finding) [][]checks.Finding {
			return [][]checks.Finding{look(first), look(first), look(s.fault("later", gate.Confirm))}
		}, 1, result.Held},
		"the start needs that one": {func(s *script, first checks.Finding) [][]checks.Finding {
			later := urgent(s.fault("later", gate.Confirm))
			return [][]checks.Finding{look(first), look(first), look(later), look(later), nil}
		}, 2, result.Applied},
		"a safe fix turns up during the question": {func(s *script, first checks.Finding) [][]checks.Finding {
			return [][]checks.Finding{look(first), look(first, s.fault("later", gate.Safe)), nil}
		}, 1, result.Held},
		"a fix changes during the question": {func(s *script, _ checks.Finding) [][]checks.Finding {
			changed := s.fault("later", gate.Confirm, "2")
			return [][]checks.Finding{look(s.fault("later", gate.Confirm)), look(changed), look(changed), nil}
		}, 2, result.Applied},
	} {
		t.Run(name, func(t *testing.T) {
			doctortest.Run(t, func(n *doctortest.Node) {
				s := &script{Node: n}
				later := doctortest.RepairOf(s.run(c.looks(s, s.fault("first", gate.Confirm))...), "later")
				_, missing := os.Stat(later.Fix.Steps()[0].(step.WriteConfig).Path)
				if s.questions != c.questions || later.Status != c.later || (missing == nil) != (c.later == result.Applied) {
					n.T.Errorf("%d questions; the later fix is %s, and its file: %v", s.questions, later.Status, missing)
				}
			})
		})
	}
}

func TestAFixCountsOnlyIfItsFaultIsGone(t *testing.T) {
	doctortest.Run(t, func(n *doctortest.Node) {
		s := &script{Node: n}
		ends, stays, config := s.fault("ends", gate.Safe), s.fault("stays", gate.Safe), s.fault("config", gate.Confirm)
		config.Fix = gate.Propose("add a file", step.List{step.WriteConfig{Path: filepath.Join(s.Layout.DataDir, "added"), Content: []byte("{}")}})
		found := s.run(look(ends, stays, config), look(ends, stays, config), look(stays, config))
		if r := doctortest.RepairOf(found, "ends"); r.Status != result.Applied || r.WaitsFor != "" {
			n.T.Errorf("a fix that ended its fault: %+v", r)
		}
		if r := doctortest.RepairOf(found, "stays"); r.Status != result.Failed || found.Failure() == nil {
			n.T.Errorf("a fix that did not: %+v", r)
		} else if strings.Contains(r.Detail, r.Fix.Summary) || strings.Count(found.Failure().Error(), r.Fix.Summary+": ") != 1 {
			n.T.Errorf("the fix is not named once: %q, %q", r.Detail, found.Failure())
		}
		if r := doctortest.RepairOf(found, "config"); r.Status != result.Applied || r.WaitsFor != result.AgentRestart {
			n.T.Errorf("a file that the running agent has not read: %+v", r)
		}
	})
}
