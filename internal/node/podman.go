package node

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/text"
)

// PodmanSettings are what the agent's config tells the Podman driver to do with stopped containers.
type PodmanSettings struct {
	// KeepContainers is the opposite of gc.container.
	KeepContainers bool `json:"keep_containers,omitempty"`
	RecoverStopped bool `json:"recover_stopped,omitempty"`
}

// Adoptable reports whether the Podman driver would take the container over if it were asked to start its task.
func (c Container) Adoptable() bool {
	return c.Podman != "" && c.Running && c.Name == c.Task+"-"+c.AllocID
}

// WillAdopt reports whether the stored records have the agent start the container's
// task, and nothing else, so that the driver takes the container over.
func (a *Alloc) WillAdopt(c Container) bool {
	if !c.Adoptable() || a.Local == nil || a.Local.TerminalAtRestore() {
		return false
	}
	t := a.Local.Task(c.Task)
	return t != nil && t.HasTaskState && t.State == boltstate.TaskPending && t.Handle == nil && t.DirBuilt
}

// hasStoppedPodmanContainer reports whether the driver will recover the task as one that has exited.
func (a *Alloc) hasStoppedPodmanContainer(task string) bool {
	return slices.ContainsFunc(a.Containers, func(c Container) bool {
		return c.Podman != "" && c.Task == task && !c.Running && a.HandleNames(c)
	})
}

// RevivesContainer reports whether the Podman driver will start the task's stopped container again, which
// it does before the agent runs any hook. One in a CNI network cannot start, as its namespace is gone.
func (a *Alloc) RevivesContainer(task string) bool {
	return a.node.Settings.Podman.RecoverStopped && a.Spec().CNINetwork() == "" && a.hasStoppedPodmanContainer(task)
}

// dependsOnPodman reports whether it cannot be judged unless Podman answers. If its drivers are unknown, that is
// so where the agent uses a Podman and some container runs.
func (a *Alloc) dependsOnPodman() bool {
	h := &a.node.Host
	return a.uses(InPodman) || h.ContainerMonitor && h.Sources.Podman.Status == ReadFailed && len(a.drivers()) == 0
}

// podmanOutcome is zero unless Podman answered, or its silence leaves an allocation unjudged.
func podmanOutcome(n *Node) Reading {
	podman := n.Host.Sources.Podman
	if podman.Status == ReadOK {
		return podman
	}
	unjudged := 0
	for _, a := range n.Allocs() {
		if a.dependsOnPodman() {
			unjudged++
		}
	}
	if unjudged == 0 {
		return Reading{}
	}
	return Reading{
		Status: ReadFailed, Detail: cmp.Or(podman.Detail, "Podman was not asked") + "; " + text.Count(unjudged, "allocation") + " cannot be judged",
		Help: cmp.Or(podman.Help, "pass --config with the agent's config, which must have the driver's plugin block"),
	}
}
