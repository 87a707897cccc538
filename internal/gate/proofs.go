package gate

import (
	"net/netip"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// claim is one step of a fix, as it asks for a permit.
type claim struct {
	n *node.Node
	// a is nil if the step is for the node, or for an allocation that no source names.
	a    *node.Alloc
	step step.Step
	// edit is the zero value unless the step is one.
	edit boltstate.Edit
	fix  *Fix
}

// fixHas reports whether the fix has an edit of this kind for the same allocation, and for the task if one is named.
func (c claim) fixHas(op boltstate.Op, task string) bool {
	return slices.ContainsFunc(c.fix.steps, func(s step.Step) bool {
		other, _ := s.(step.Edit)
		return other.Edit.Op == op && other.Edit.AllocID == c.a.ID && other.Edit.Task == task
	})
}

// proof is something that the facts must show. A fact that is absent, or was not read, proves nothing.
type proof struct {
	// that completes "nothing shows that".
	that  string
	holds func(claim) bool
}

// ofAlloc is a proof that holds only for an allocation that some source names.
func ofAlloc(that string, holds func(claim) bool) *proof {
	return &proof{that, func(c claim) bool { return c.a != nil && holds(c) }}
}

var (
	recorded       = ofAlloc("state.db has the allocation", func(c claim) bool { return c.a.Local != nil })
	ours           = ofAlloc("the allocation is this client's", func(c claim) bool { return c.a.Ours() })
	knownToServers = ofAlloc("the servers have the allocation on this node", func(c claim) bool { return c.a.Server != nil && c.a.Ours() })
	toBeRestored   = ofAlloc("the allocation runs here, or is to", func(c claim) bool {
		return c.a.Ours() && (c.a.WillRestore() || c.a.Alive() == node.Yes || c.fixHas(boltstate.OpWriteAlloc, ""))
	})
	dirGone = ofAlloc("the allocation's directory is gone", func(c claim) bool {
		_, exists := c.a.Dir()
		return !exists && c.n.Lacks(node.Directories) == ""
	})
	taskDirThere = ofAlloc("the task's directory is there", func(c claim) bool {
		_, found := c.a.TaskDir(c.edit.Task)
		return found
	})
	// Whether a directory that was not found is really gone is for the rules to say.
	nothingToRebuild = ofAlloc("the agent will leave the task's directory as it is", func(c claim) bool {
		task := c.edit.Task
		return !taskDirThere.holds(c) || c.a.DirBuilt(task) || c.fixHas(boltstate.OpKeepTaskFiles, task) || c.fixHas(boltstate.OpWriteHandle, task)
	})

	// A task that has ended may have left a daemon, which is not the task.
	taskOver = ofAlloc("the task has ended", func(c claim) bool {
		return taskIsIdle(c) || c.a.RecordedAsEnded(c.edit.Task) && !c.a.HasRunner(c.edit.Task)
	})
	taskStartsOnce = ofAlloc("the task is not running", func(c claim) bool {
		return taskIsIdle(c) || slices.ContainsFunc(c.a.OwnContainers(c.edit.Task), node.Container.Adoptable)
	})
	seenOnHost = ofAlloc("the process or container is the task's", attachesToItsOwn)
	pidIsStale = &proof{"the stored PID is out of date", func(c claim) bool {
		e := c.edit
		if c.a != nil && e.Role == boltstate.PIDLogmon && slices.Contains(c.a.TasksWith(boltstate.ProblemLogShipper), e.Task) {
			return true
		}
		stored := c.n.Host.StoredPIDs
		if c.a != nil {
			stored = c.a.StoredPIDs
		}
		return slices.ContainsFunc(stored, func(p node.StoredPID) bool {
			return p.AllocID == e.AllocID && p.Task == e.Task && p.Reattached() == e.Role && (p.State == node.PIDGone || p.State == node.PIDOther)
		})
	}}
	hasAddress = ofAlloc("the allocation's namespace has that address", func(c claim) bool {
		return c.edit.Network != nil && slices.ContainsFunc(c.a.Addresses(), func(ip netip.Addr) bool { return ip.String() == c.edit.Network.Address })
	})

	isSuspended = ofAlloc("the process is a suspended executor of the allocation", func(c claim) bool {
		resume, ok := c.step.(step.ResumeProcess)
		return ok && slices.Contains(c.a.SuspendedExecutors(), resume.Process)
	})

	servicesGone = ofAlloc("the allocation and its services are gone", func(c claim) bool {
		return c.a.Dead() && c.a.RegistrationsKnown() && len(c.a.Registrations) == 0
	})
	servicesReturn = ofAlloc("the agent will fetch the services back", func(c claim) bool { return c.a.CanDefer() })

	recordIsBad = &proof{"the record is bad", isBad}
	// What the agent concluded about a job does not hold for the servers' copy that replaces it.
	recordIsSpare = &proof{"the agent can do without the record", func(c claim) bool {
		if c.a != nil {
			return isBad(c) || c.fixHas(boltstate.OpWriteAlloc, "")
		}
		return isBad(c) || slices.ContainsFunc(c.n.State.CheckResults, func(r boltstate.CheckResult) bool { return slices.Equal(r.Path(), c.edit.Path) })
	}}

	nothingLost = &proof{"state.db is faulty, and has all its records", func(c claim) bool {
		if _, rebuilds := c.step.(step.Rebuild); rebuilds {
			damage := c.n.State.Damage
			return len(damage) > 0 && (damage[0].Kind == boltstate.DamageEmpty || !c.n.State.Lossy())
		}
		return slices.ContainsFunc(c.n.State.BadRecords, func(b boltstate.BadRecord) bool {
			return b.Problem == boltstate.ProblemNoVersion || b.Problem == boltstate.ProblemBadVersion
		})
	}}
	nodeKnown = &proof{"the servers know this node", func(c claim) bool { return c.n.Lacks(node.Server) == "" }}
	metaLost  = &proof{"state.db has lost those keys of the node's metadata", func(c claim) bool {
		return nodeKnown.holds(c) && !slices.ContainsFunc(c.edit.Keys, func(key string) bool { return slices.Contains(c.n.State.NodeMetaKeys, key) })
	}}
	tokenIsSpent = &proof{"the record is an expired token, and the node's secret will do", func(c claim) bool {
		return slices.Equal(c.edit.Path, boltstate.IdentityPath()) && c.n.TokenSpent() && c.n.SecretSuffices()
	}}
	hasDiscovery = &proof{"the agent can find its servers without the file", func(c claim) bool { return c.n.Settings.Discovery != "" }}

	// The owner's own namespace goes before its address does.
	addressFree = &proof{"no other namespace has the address", func(c claim) bool {
		release, ok := c.step.(step.Release)
		return ok && c.n.AddressesUnread() == "" && c.n.UserOf(release.Reservation.IP, c.a) == ""
	}}
)

func taskIsIdle(c claim) bool { return c.a.BlindSpot() == "" && !c.a.SeenRunning(c.edit.Task) }

// isBad does not hold for an allocation's whole bucket, which only a prune removes.
func isBad(c claim) bool {
	records := c.n.State.BadRecords
	if c.a != nil {
		records = c.a.BadRecords
	}
	return slices.ContainsFunc(records, func(b boltstate.BadRecord) bool {
		return slices.Equal(b.Path, c.edit.Path) && (c.a != nil || b.AllocID() == "")
	})
}

func attachesToItsOwn(c claim) bool {
	e := c.edit
	hasHelper := func(role node.Role, pid int) bool {
		return slices.ContainsFunc(c.a.ProcessesOf(e.Task, role), func(p node.Process) bool { return p.PID == pid })
	}
	if e.Live == nil {
		return hasHelper(node.RoleLogShipper, e.Shipper.PID)
	}
	return hasHelper(node.RoleExecutor, e.Live.Executor.PID) || slices.ContainsFunc(c.a.OwnContainers(e.Task), func(own node.Container) bool {
		return own.ID == e.Live.ContainerID || e.Live.ByName && own.Adoptable()
	})
}

// nothingOwns never holds for an executor that still has a result to give, since its task is not yet dead in state.db.
// A dead task needs an answer from the servers too, since state.db may be out of date.
var nothingOwns = ofAlloc("the task has no use for them", func(c claim) bool {
	end, ok := c.step.(step.EndStrays)
	if !ok || !c.a.Ours() {
		return false
	}
	return slices.ContainsFunc(c.a.InspectableTasks(), func(t *boltstate.Task) bool {
		if t.Name != end.Task || t.State == boltstate.TaskDead && c.a.Server == nil && !c.a.Gone {
			return false
		}
		copies, leftovers := c.a.Strays(t)
		among := func(s node.Strays) bool {
			return !s.Empty() && step.Key(step.End(c.a.ID, t.Name, s)[0]) == step.Key(end)
		}
		return among(copies) || among(leftovers)
	})
})

var drainedItself = &proof{"only its own shutdown made the node ineligible", func(c claim) bool { return c.n.DrainedItself() }}
