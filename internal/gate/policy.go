package gate

import (
	"slices"
	"strings"
)

// Policy is what the operator lets one command do. Its zero value allows every fix that stops no task.
type Policy struct {
	// SafeOnly holds back the fixes that need confirming, as the hooks do.
	SafeOnly bool
	// Only and Skip are check IDs.
	Only, Skip []string
	// Allow names the checks that SafeOnly does not hold back, unless their fix stops a task.
	Allow []string
	// AllocPrefix, if set, is the start of the one allocation to repair.
	AllocPrefix string

	// AgentRuns says that the fixes are planned beside the agent, and Restarts that the command may stop and start it.
	AgentRuns, Restarts bool
}

// HeldForStop is why a fix is not applied beside the agent.
const HeldForStop = "needs a stopped agent"

// Selects reports whether the command may act on a check at all.
func (p Policy) Selects(check string) bool {
	return !slices.Contains(p.Skip, check) && (len(p.Only) == 0 || slices.Contains(p.Only, check))
}

// WhyHeld says why a fix that Decide has allowed may not be applied by this command, or is empty if it may.
func (p Policy) WhyHeld(f *Fix) string {
	check := f.Origin.Check
	named := f.requested || slices.Contains(p.Only, check)
	// --only does not leave out a change that belongs to no check, nor the deferral of services that a restart needs.
	chosen := named || check == "" || p.Restarts && f.OnlyDefers()
	allowed := slices.Contains(p.Allow, check)
	switch {
	case slices.Contains(p.Skip, check):
		return "left out by --skip"
	case len(p.Only) > 0 && !chosen:
		return "left out by --only"
	case check != "" && !strings.HasPrefix(f.Origin.AllocID, p.AllocPrefix) && (!p.Restarts || !f.OnlyDefers()):
		return "left out by --alloc"
	case p.SafeOnly && f.Safety != Safe && (f.StopsTask || !allowed):
		return "needs confirming"
	case f.StopsTask && !named:
		return "stops a running task, so it needs --only " + check
	case f.OnlyByName(p.AgentRuns) && !named && !allowed:
		return "is only a notice, so it needs --only " + check
	case p.AgentRuns && !p.Restarts && f.NeedsStop():
		return HeldForStop
	}
	return ""
}

// OnlyByName reports whether a fix joins a plan only by --only. A notice is harmless, so by
// itself it is no reason to restart the agent or to add to its config.
func (f *Fix) OnlyByName(agentRuns bool) bool {
	return f.StopsTask || f.ForNotice && (f.addsConfig() || agentRuns && f.NeedsStop())
}
