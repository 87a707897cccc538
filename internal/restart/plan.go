package restart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// This file plans a restart beside the running agent, and refuses one that would do harm.

var (
	errInvalidConfig = errors.New("the agent may not start again")
	errOnlyServer    = errors.New("the fixes that need a stop also need an answer from a server, and this agent is the only one")
)

func (c *command) isOnlyServer() bool {
	return c.Config().IsOnlyServer(c.Layout.DataDir)
}

func isReasonToRestart(r result.Repair) bool {
	return r.Fix.NeedsRestart() && !r.Fix.OnlyDefers()
}

// needsStop is also true of a fix that only the facts of a stopped agent show to be right.
func (c *command) needsStop(r result.Repair) bool {
	return c.Policy.Restarts && (r.Fix.NeedsRestart() || !c.besideAgent[r.Key])
}

// lookBeside looks beside the running agent. If a restart is allowed, is needed and would do no harm, the plan goes by
// the node as it will be once the agent has stopped.
func (c *command) lookBeside(ctx context.Context, _ []result.Repair) error {
	live, err := c.Peek(ctx)
	if err != nil {
		return err
	}
	c.refused = nil
	if c.Policy.Restarts = c.mayRestart() && (c.offered || !c.Answered()); c.Policy.Restarts {
		if needed, err := c.planRestart(ctx, live); err != nil || needed && c.refused == nil {
			return err
		}
		c.Policy.Restarts = false
	}
	c.noteRefusal(live)
	return c.Use(live)
}

// noteRefusal says why a restart is not offered. With --restart that is the command's error instead.
func (c *command) noteRefusal(found *result.Result) {
	if found.NoRestart, found.Notes = c.refused != nil, nil; found.NoRestart && !c.Restart && !c.offered {
		found.Notes = []string{"No restart is offered: " + strings.TrimSuffix(c.refused.Error(), ".") + "."}
	}
}

func (c *command) planRestart(ctx context.Context, live *result.Result) (needed bool, err error) {
	c.besideAgent = map[string]bool{}
	for _, f := range live.Findings {
		c.besideAgent[result.KeyOf(f)] = true
	}
	onlyServer := c.isOnlyServer()
	c.stopped = asStopped(live, onlyServer)
	if err := c.Use(c.stopped); err != nil {
		return false, err
	}
	// What a scan does not show is a reason only for whoever asks for a restart.
	seen, plan := subjects(live.Findings), c.Plan()
	if !slices.ContainsFunc(plan, func(r result.Repair) bool {
		return isReasonToRestart(r) && (c.Restart || c.Request != nil || seen[subjectOf(r.Finding)])
	}) {
		if c.Restart && len(plan)+len(c.Done) == 0 {
			// With nothing to do, it still says whether the unit could be restarted.
			_, c.refused = c.Unit.Inspect(ctx)
		}
		if onlyServer && slices.ContainsFunc(live.Findings, func(f checks.Finding) bool { return f.Fix != nil && f.Fix.NeedsStop() && c.Policy.WhyHeld(f.Fix) == "" }) {
			c.refused = errOnlyServer
		}
		return false, nil
	}
	if c.refused = c.judgeRestart(ctx, plan); c.refused == nil {
		c.Last.Restarts = c.inspection.Name
		c.Last.Notes = append(slices.Clone(c.inspection.Warnings), restartNote(c.inspection.Name, live.Node))
		if !c.Restart && slices.ContainsFunc(plan, func(r result.Repair) bool { return !c.needsStop(r) }) {
			c.Last.Notes = append(c.Last.Notes, "To apply only what needs no restart, answer no and add --live.")
		}
	}
	return true, nil
}

func restartNote(unit string, n *node.Node) string {
	note := fmt.Sprintf("To apply this, statedoctor stops %s for a few seconds and starts it again. The stop itself ends no task.", unit)
	restarted := 0
	for _, a := range n.Allocs() {
		for _, t := range a.TasksToRun() {
			if a.SeenRunning(t.Name) && node.RestartedForVault(t, n.ClientVersion()) {
				restarted++
			}
		}
	}
	if restarted > 0 {
		note += fmt.Sprintf(" Nomad %s then restarts %s with a vault block.", n.ClientVersion(), text.Count(restarted, "task"))
	}
	// With the release unknown, the bugs of every release would be listed.
	if n.ClientVersion() != "" {
		for _, h := range forecast.Hazards(n) {
			note += " " + h.String()
		}
	}
	return note
}

// judgeRestart returns why the agent must not be restarted for this plan, or nil.
func (c *command) judgeRestart(ctx context.Context, plan []result.Repair) (err error) {
	if c.inspection, err = c.Unit.Inspect(ctx); err != nil {
		return err
	}
	if err := c.wouldGoWrong(plan); err != nil {
		return err
	}
	return c.validate(ctx, plan)
}

// wouldGoWrong returns why the running agent must not be stopped for this plan, or nil.
func (c *command) wouldGoWrong(plan []result.Repair) error {
	if harm := cmp.Or(startWouldGoWrong(c.stopped, plan), restartWouldKill(c.stopped.Node)); harm != nil {
		return fmt.Errorf("%s was not stopped, since %w", c.inspection.Name, harm)
	}
	return nil
}

// restartWouldKill names a healthy task that no restart of this release lets live.
func restartWouldKill(n *node.Node) error {
	for _, a := range n.Allocs() {
		for _, t := range a.TasksToRun() {
			if a.SeenRunning(t.Name) && a.KilledAtRestore(t) {
				return fmt.Errorf("%sa bug of Nomad %s kills task %s, which has a script check, at any restart. Move it, or stop the agent yourself and then repair",
					logs.About(a.ID, a.Spec().Job), n.ClientVersion(), t.Name)
			}
		}
	}
	return nil
}

// startWouldGoWrong returns what a start would hang on or fail on, once a plan has been applied to a stopped node.
func startWouldGoWrong(stopped *result.Result, plan []result.Repair) error {
	resumes := slices.ContainsFunc(plan, func(r result.Repair) bool { return r.Fix.Does(step.Resumes) })
	if why := stopped.Node.StopWouldHang(); why != "" && !resumes {
		return errors.New("its start would hang: " + why)
	}
	for _, f := range stopped.Findings {
		if !forecast.BreaksStart(stopped.Node, f) {
			continue
		}
		key := result.KeyOf(f)
		if slices.ContainsFunc(plan, func(r result.Repair) bool { return r.Key == key || checks.Supersedes(r.Finding, f) }) {
			continue
		}
		advice := f.Advice
		if f.Fix != nil {
			advice = "Repair that first, with `" + result.RepairCommand(stopped.Node, f) + "`."
		} else if len(f.Commands) > 0 {
			advice += " `" + strings.Join(f.Commands, "`, `") + "`"
		}
		return fmt.Errorf("its start would go wrong: %s: %s%s", f.Check, logs.About(f.AllocID, f.Job), strings.TrimSpace(f.Message+" "+advice))
	}
	return nil
}

// validate has the agent's own program judge its config as the plan would leave it.
func (c *command) validate(ctx context.Context, plan []result.Repair) error {
	if c.inspection.Validate == nil {
		return nil
	}
	var pending [][]byte
	for _, r := range plan {
		for _, s := range r.Fix.Steps() {
			if write, ok := s.(step.WriteConfig); ok {
				pending = append(pending, write.Content)
			}
		}
	}
	if err := c.inspection.Validate(ctx, pending); err != nil {
		return fmt.Errorf("%s was left as it is, since %w: %w", c.inspection.Name, errInvalidConfig, err)
	}
	return nil
}

// holdInvalidConfig adds no file to a config that the agent would refuse with it.
func (c *command) holdInvalidConfig(plan []result.Repair) []result.Repair {
	if !errors.Is(c.refused, errInvalidConfig) {
		return plan
	}
	return c.holdConfig(plan, "the agent's config is not valid with it", func(result.Repair) bool { return true })
}

// holdConfig takes some of the fixes that write a config file out of a plan.
func (c *command) holdConfig(plan []result.Repair, why string, which func(result.Repair) bool) []result.Repair {
	return slices.DeleteFunc(plan, func(r result.Repair) bool {
		held := r.Fix.Does(step.AddsConfig) && which(r)
		if held {
			c.SetOutcome(r, result.Held, why)
		}
		return held
	})
}

// subject identifies a finding among those of two views of the node.
type subject struct{ check, allocID string }

func subjectOf(f checks.Finding) subject { return subject{f.Check, f.AllocID} }

func subjects(findings []checks.Finding) map[subject]bool {
	all := map[subject]bool{}
	for _, f := range findings {
		all[subjectOf(f)] = true
	}
	return all
}

// asStopped judges a live look as if the agent had just stopped, so that the checks which need a stopped agent
// run too. What needs a server's word cannot be proved once the only server has stopped.
// What only a running agent shows is kept, and so is a fix that can be applied beside it.
func asStopped(live *result.Result, onlyServer bool) *result.Result {
	n := forecast.Stopped(live.Node)
	if onlyServer {
		n.Cluster, n.Reach, n.ClusterProblem = nil, node.Reach{}, "this agent is the only server"
		n.Link()
	}
	stopped := result.Of(n)
	fixedBeside := subjects(slices.DeleteFunc(slices.Clone(live.Findings), func(f checks.Finding) bool {
		return f.Fix == nil || f.Fix.NeedsStop() && !f.Fix.IsRestart()
	}))
	stopped.Findings = slices.DeleteFunc(stopped.Findings, func(f checks.Finding) bool {
		a := live.Node.Alloc(f.AllocID)
		return fixedBeside[subjectOf(f)] || a != nil && a.InMotion() && !strings.HasPrefix(f.Check, "start.")
	})
	seen := subjects(stopped.Findings)
	for _, f := range live.Findings {
		if seen[subjectOf(f)] {
			continue
		}
		if onlyServer && f.Fix != nil && f.Fix.NeedsStop() && !f.Fix.IsRestart() {
			f.Fix = nil
		}
		stopped.Findings = append(stopped.Findings, f)
	}
	slices.SortStableFunc(stopped.Findings, func(a, b checks.Finding) int { return a.Severity.Compare(b.Severity) })
	return stopped
}
