package checks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file has the functions that the checks name in their atStart.

func ofWholeNode(_ *node.Node, f Finding) bool { return f.AllocID == "" }

func recordPanics(n *node.Node, f Finding) bool {
	return n.Alloc(f.AllocID).PanicsAgent()
}

// costsNothing is for an error that the start mends by itself, or that falls on other allocations.
func costsNothing(Start, Finding, *node.Alloc) Effect { return Effect{} }

func lostAsItSays(_ Start, f Finding, _ *node.Alloc) Effect { return Effect{Lost, clause(f.Message)} }

func onError(h Harm, why string) harmFunc {
	return func(_ Start, f Finding, _ *node.Alloc) Effect {
		if f.Severity != Error {
			return Effect{}
		}
		return Effect{Harm: h, Why: why}
	}
}

func configHarm(_ Start, f Finding, a *node.Alloc) Effect {
	_, hasNetwork := a.Sandbox()
	switch {
	case f.Severity != Error:
		return Effect{}
	case f.AllocID == "":
		return Effect{Harm: Lost, Why: clause(f.Message)}
	case f.Subject == a.Spec().NetworkMode && hasNetwork && a.Alive() == node.Yes:
		return Effect{Harm: MayFail, Why: clause(f.Message)}
	}
	return Effect{Harm: Fails, Why: clause(f.Message)}
}

func volumeHarm(_ Start, f Finding, a *node.Alloc) Effect {
	if a.Server == nil || !slices.Contains(a.Server.HostVolumes, f.Subject) {
		return Effect{}
	}
	return Effect{Harm: Fails, Why: "the agent has lost its record of host volume " + f.Subject}
}

func mountsHarm(_ Start, f Finding, a *node.Alloc) Effect {
	v := Effect{Harm: Fails, Why: clause(f.Message)}
	task, _, _ := strings.Cut(f.Subject, "/")
	switch {
	case a.Local.Task(task).State == boltstate.TaskDead:
		return Effect{}
	case a.SeenRunning(task):
		// It has done without them so far.
		v.Harm = NoHarm
	case f.Fix == nil:
		v.Why += ", which the hooks cannot mend"
	}
	return v
}

func secretsHarm(_ Start, f Finding, a *node.Alloc) Effect {
	if f.Severity == Notice || a.Local.Task(f.Subject).State == boltstate.TaskDead {
		return Effect{}
	}
	return Effect{Why: "its secrets are on the disk and not in memory"}
}

// crowdedPIDs is how many early PIDs make it likely that one is in use again after a boot.
const crowdedPIDs = 20

// pidHarm is for an agent that kills whatever has a stored PID. After a reboot that can
// be any task's new executor, or the agent itself, if the tasks started early in the last boot.
func pidHarm(st Start, f Finding, _ *node.Alloc) Effect {
	if !st.Reboot || f.AllocID != "" || st.EarlyPIDs == 0 {
		return Effect{}
	}
	v := Effect{Why: "the agent may kill a new process that has a PID from before the reboot"}
	if st.EarlyPIDs >= crowdedPIDs {
		v.Harm, v.Why = MayFail, "the agent is likely to kill some new process, or itself, since many PIDs from before the reboot will be in use again"
	}
	return v
}

func serversHarm(_ Start, f Finding, a *node.Alloc) Effect {
	needs := a.NeedsServer()
	// Only a group's service fails the restore. A task's keeps its old registration.
	if !slices.ContainsFunc(a.Services("nomad"), func(s boltstate.Service) bool { return s.Task == "" }) {
		needs = slices.DeleteFunc(needs, func(what string) bool { return what == "Nomad services" })
	}
	switch {
	case len(needs) == 0:
		return Effect{}
	case f.Severity == Error:
		return Effect{Harm: Fails, Why: "the servers are out, and its " + strings.Join(needs, " and ") + " need one"}
	}
	return Effect{Harm: MayFail, Why: "it fails unless the agent reaches a leader within seconds, and " + f.Evidence[0]}
}

func reservationHarm(st Start, _ Finding, a *node.Alloc) Effect {
	if !st.ownAddressBlocks(a) {
		return Effect{}
	}
	return Effect{Harm: Fails, Why: "its old address is still reserved, so CNI refuses it a new one"}
}

// ownAddressBlocks reports whether the agent would see one of the allocation's reservations. A few
// releases keep those of bridge mode in /run, and do not take over what older ones left on the disk.
func (s Start) ownAddressBlocks(a *node.Alloc) bool {
	ignoresOld := node.ReservationsInRun.In(s.To) == node.Yes && node.ReservationsMigrated.In(s.To) == node.No
	return slices.ContainsFunc(a.Reservations, func(r node.Reservation) bool {
		return !ignoresOld || r.Network != node.BridgeNetwork || node.InRun(r.Dir)
	})
}

func sandboxHarm(st Start, f Finding, a *node.Alloc) Effect {
	plugin := cmp.Or(st.Node.Outlook, &node.Outlook{}).BridgePlugin
	broken := Effect{Harm: Fails, Why: "its network namespace has no address, and the agent does not make a new one"}
	switch {
	case f.Severity != Error:
		return Effect{}
	case len(a.Addresses()) > 0:
		return Effect{Harm: Fails, Why: "state.db does not record its network"}
	case a.Alive() == node.Yes || node.ChecksNetwork.In(st.To) == node.No || st.ownAddressBlocks(a):
		return broken
	case plugin == nil || node.ChecksNetwork.In(st.From) != node.Yes:
		return Effect{Harm: MayFail, Why: "its network namespace has no address, and the agent makes a new one only with CNI plugins of " + node.CheckingBridge + " or later"}
	case !node.AtLeast(*plugin, node.CheckingBridge):
		return broken
	}
	return Effect{}
}

// remains is the harm of a fault that a start of the agent neither mends nor makes worse.
func remains(_ Start, f Finding, _ *node.Alloc) Effect {
	if f.Severity == Notice {
		return Effect{}
	}
	return Effect{Why: clause(f.Message)}
}
