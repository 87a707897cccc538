package forecast

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
)

// A harm says what a finding that is not mended does to an allocation: the one that
// it names, or any if it names none.
type harm func(*start, checks.Finding, *node.Alloc) verdict

// harms has the checks that bear on a fate. An error of another check that names
// an allocation makes its fate unknown.
var harms = map[string]harm{
	"db.damaged":            onError(Unknown, "state.db is damaged, so the agent may crash or lose track of it"),
	"db.bad-record":         onError(Lost, "a bad record in state.db keeps the agent from starting, or from keeping its tasks"),
	"node.identity":         identityHarm,
	"config.will-not-start": configHarm,
	"volume.missing-record": volumeHarm,

	"alloc.corrupt":         corruptHarm,
	"alloc.missing":         onError(Fails, "state.db has lost its records, so the agent does not manage its tasks"),
	"alloc.dir-missing":     onError(Fails, "its directory is gone"),
	"alloc.lost-mounts":     mountsHarm,
	"alloc.secrets-on-disk": secretsHarm,
	"alloc.stale-pid":       pidHarm,

	"start.no-servers": serversHarm,
	"start.vault":      onError(Fails, "it needs Vault, which is sealed or down"),
	"reconnect.will-stop": func(_ *start, f checks.Finding, _ *node.Alloc) verdict {
		return verdict{fate: Lost, why: clause(f.Message)}
	},

	"cni.stale-reservation": reservationHarm,
	"cni.broken-sandbox":    sandboxHarm,
	"cni.missing-rules":     onError(Fails, "the firewall rules do not bring its traffic to it"),

	// These are errors that the start mends by itself, or that fall on other allocations.
	"service.missing": nil, "cni.missing-reservation": nil,
}

func (st *start) harmOf(f checks.Finding, a *node.Alloc) verdict {
	switch harm, listed := harms[f.Check]; {
	case harm != nil:
		return harm(st, f, a)
	case !listed && f.AllocID != "" && f.Severity == checks.Error:
		return verdict{fate: Unknown, why: clause(f.Message)}
	}
	return verdict{}
}

// clause turns a finding's message into a part of a sentence.
func clause(message string) string {
	return strings.ToLower(message[:1]) + strings.TrimSuffix(message[1:], ".")
}

func onError(fate Fate, why string) harm {
	return func(_ *start, f checks.Finding, _ *node.Alloc) verdict {
		if f.Severity != checks.Error {
			return verdict{}
		}
		return verdict{fate: fate, why: why}
	}
}

func identityHarm(_ *start, f checks.Finding, _ *node.Alloc) verdict {
	switch {
	case f.Severity == checks.Error:
		return verdict{fate: Lost, why: clause(f.Message)}
	case f.Subject == "identity token":
		return verdict{}
	}
	return verdict{fate: Unknown, why: clause(f.Message)}
}

func configHarm(_ *start, f checks.Finding, a *node.Alloc) verdict {
	_, hasNetwork := a.Sandbox()
	switch {
	case f.Severity != checks.Error:
		return verdict{}
	case f.AllocID == "":
		return verdict{fate: Lost, why: clause(f.Message)}
	case f.Subject == a.Spec().NetworkMode && hasNetwork && a.Alive() == node.Yes:
		return verdict{fate: Unknown, why: clause(f.Message)}
	}
	return verdict{fate: Fails, why: clause(f.Message)}
}

func volumeHarm(_ *start, f checks.Finding, a *node.Alloc) verdict {
	if a.Server == nil || !slices.Contains(a.Server.HostVolumes, f.Subject) {
		return verdict{}
	}
	return verdict{fate: Fails, why: "the agent has lost its record of host volume " + f.Subject}
}

func corruptHarm(st *start, f checks.Finding, a *node.Alloc) verdict {
	if st.facts.Alloc(f.AllocID).BadRecordCauses(boltstate.EffectPanic) {
		return verdict{fate: Lost, why: "a bad record makes the agent panic at every start"}
	}
	return onError(Fails, "a bad record keeps the agent from restoring it")(st, f, a)
}

func mountsHarm(_ *start, f checks.Finding, a *node.Alloc) verdict {
	v := verdict{fate: Fails, why: clause(f.Message)}
	task, _, _ := strings.Cut(f.Subject, "/")
	switch {
	case a.Local.Task(task).State == boltstate.TaskDead:
		return verdict{}
	case len(a.TaskProcesses(task)) > 0:
		// It has done without them so far.
		v.fate = ""
	case f.Fix == nil:
		v.why += ", which the hooks cannot mend"
	}
	return v
}

func secretsHarm(_ *start, f checks.Finding, a *node.Alloc) verdict {
	if f.Severity == checks.Notice || a.Local.Task(f.Subject).State == boltstate.TaskDead {
		return verdict{}
	}
	return verdict{why: "its secrets are on the disk and not in memory"}
}

const (
	// bootPIDs is about how many PIDs a machine has handed out by the time that its tasks are back.
	bootPIDs = 10_000
	// crowdedPIDs is how many stored PIDs in that range make it likely that one is in use again.
	crowdedPIDs = 20
)

// pidHarm is for an agent that kills whatever has a stored PID. After a reboot that can
// be any task's new executor, or the agent itself, if the tasks started early in the last boot.
func pidHarm(st *start, f checks.Finding, _ *node.Alloc) verdict {
	if !st.Reboot || f.AllocID != "" || st.earlyPIDs == 0 {
		return verdict{}
	}
	v := verdict{why: "the agent may kill a new process that has a PID from before the reboot"}
	if st.earlyPIDs >= crowdedPIDs {
		v.fate, v.why = Unknown, "the agent is likely to kill some new process, or itself, since many PIDs from before the reboot will be in use again"
	}
	return v
}

func serversHarm(_ *start, f checks.Finding, a *node.Alloc) verdict {
	needs := a.NeedsServer()
	// Only a group's service fails the restore. A task's keeps its old registration.
	if !slices.ContainsFunc(a.Services("nomad"), func(s boltstate.Service) bool { return s.Task == "" }) {
		needs = slices.DeleteFunc(needs, func(what string) bool { return what == "Nomad services" })
	}
	switch {
	case len(needs) == 0:
		return verdict{}
	case f.Severity == checks.Error:
		return verdict{fate: Fails, why: "the servers are out, and its " + strings.Join(needs, " and ") + " need one"}
	}
	return verdict{fate: Unknown, why: "it fails unless the agent reaches a leader within seconds, and " + f.Evidence[0]}
}

func reservationHarm(st *start, _ checks.Finding, a *node.Alloc) verdict {
	if !st.ownAddressBlocks(a) {
		return verdict{}
	}
	return verdict{fate: Fails, why: "its old address is still reserved, so CNI refuses it a new one"}
}

// ownAddressBlocks reports whether the agent would see one of the allocation's reservations. A few
// releases keep those of bridge mode in /run, and do not take over what older ones left on the disk.
func (s *scene) ownAddressBlocks(a *node.Alloc) bool {
	ignoresOld := node.ReservationsInRun.In(s.release) == node.Yes && node.ReservationsMigrated.In(s.release) == node.No
	return slices.ContainsFunc(a.Reservations, func(r node.Reservation) bool {
		return !ignoresOld || r.Network != node.BridgeNetwork || inRun(r.Dir)
	})
}

// checkingBridge is the first version of the bridge plugin with which the agent checks a namespace.
const checkingBridge = "1.3.0"

func sandboxHarm(st *start, f checks.Finding, a *node.Alloc) verdict {
	plugin := st.outlook.BridgePlugin
	broken := verdict{fate: Fails, why: "its network namespace has no address, and the agent does not make a new one"}
	switch {
	case f.Severity != checks.Error:
		return verdict{}
	case len(a.Addresses()) > 0:
		return verdict{fate: Fails, why: "state.db does not record its network"}
	case a.Alive() == node.Yes || node.ChecksNetwork.In(st.release) == node.No || st.ownAddressBlocks(a):
		return broken
	case plugin == nil || node.ChecksNetwork.In(st.now.ClientVersion()) != node.Yes:
		return verdict{fate: Unknown, why: "its network namespace has no address, and the agent makes a new one only with CNI plugins of " + checkingBridge + " or later"}
	case !node.AtLeast(*plugin, checkingBridge):
		return broken
	}
	return verdict{}
}
