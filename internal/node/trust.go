package node

import (
	"cmp"
	"fmt"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Distrust says why nothing that the servers say may be used, or is empty if it may.
func (n *Node) Distrust() string { return n.distrust }

// reasonToDistrust says why nothing that the servers say may be used, or is empty if it may. The cluster must know
// this node, and must not be behind it, as it is after a restore from a snapshot. It is behind if:
//   - its allocations table is at a lower Raft index than an allocation that the node has stored;
//   - its copy of a stored allocation is older than the node's; or
//   - it does not know an allocation that ran here, and its last update from the node is older than that allocation.
//
// Once the agent has reconnected, none of these shows any more. The last needs servers from 1.3.10 or 1.4.5.
func (n *Node) reasonToDistrust() string {
	switch {
	case n.Offline:
		return "--offline"
	case n.Reach.Address == "":
		return "no server could be asked: " + n.Reach.Problem
	case n.Identity.ID == "":
		return "the node has no ID to ask about"
	case n.Cluster == nil:
		return cmp.Or(n.ClusterProblem, "the server was not asked")
	case n.Cluster.Node == nil:
		return fmt.Sprintf("the cluster at %s does not know this node, so it may be another cluster or region", n.Reach.Address)
	}
	const restored = "the cluster is behind this node, as after a snapshot restore: "
	if stored := n.StoredIndex(); n.Cluster.AllocIndex < stored {
		if n.Cluster.AllocProblem != "" {
			return n.Cluster.AllocProblem
		}
		return fmt.Sprintf(restored+"its allocations are at Raft index %d, and the node has seen %d", n.Cluster.AllocIndex, stored)
	}
	for _, local := range n.State.Allocs {
		if copy := n.Cluster.Allocs[local.ID]; copy != nil && local.Usable && copy.AllocModifyIndex < updateIndex(local) {
			return restored + "it has an older copy of allocation " + text.ShortID(local.ID)
		}
		// A restore moves the Raft index forward, so any later write hides it from
		// the test above. But only this node moves the index of its own reports.
		if heard := n.Cluster.Node.ReportIndex; heard != nil && *heard < createIndex(local) && n.Cluster.Gone[local.ID] && hasRun(local) {
			return restored + "its last update from the node is older than allocation " + text.ShortID(local.ID) + " was placed"
		}
	}
	return ""
}

func hasRun(local *boltstate.Alloc) bool {
	return local.Usable && local.LocalStatus() != "pending"
}

// StoredIndex is the highest Raft index among the stored allocations, without
// those that damage has raised.
func (n *Node) StoredIndex() uint64 {
	var highest uint64
	for _, local := range n.State.Allocs {
		if !local.Usable {
			continue
		}
		highest = max(highest, createIndex(local), updateIndex(local))
		if local.ModifyIndex > highest && !n.serversAreCurrentOn(local) {
			highest = local.ModifyIndex
		}
	}
	return highest
}

// isImpossible reports whether a stored index is above the record's own ModifyIndex, which no server sends. Such an
// index is damage, and must not be taken for a cluster that is behind. No other allocation is needed to tell.
func isImpossible(index uint64, local *boltstate.Alloc) bool {
	return local.ModifyIndex != 0 && index > local.ModifyIndex
}

// createIndex is the stored CreateIndex, or the most that it can really be.
func createIndex(local *boltstate.Alloc) uint64 {
	if isImpossible(local.CreateIndex, local) {
		return local.ModifyIndex
	}
	return local.CreateIndex
}

// updateIndex is the stored AllocModifyIndex, or 0 if that is impossible.
func updateIndex(local *boltstate.Alloc) uint64 {
	if isImpossible(local.AllocModifyIndex, local) {
		return 0
	}
	return local.AllocModifyIndex
}

// serversAreCurrentOn reports whether a high stored ModifyIndex can be ignored as damage. It can if the servers' copy is
// at least as recent by their own clock. It can too if they have no copy, since CreateIndex then tells whether they ever had.
func (n *Node) serversAreCurrentOn(local *boltstate.Alloc) bool {
	if n.Cluster == nil {
		return false
	}
	copy := n.Cluster.Allocs[local.ID]
	return n.Cluster.Gone[local.ID] || copy != nil && !local.ModifyTime.IsZero() && !copy.Modified.Before(local.ModifyTime)
}

// Cloned reports whether an agent on another machine answers for this node's ID.
func (n *Node) Cloned() bool {
	return n.Cluster != nil && n.Cluster.Node != nil && n.Cluster.OtherAgent == OtherAgentAnswers
}

// MayBeClone reports whether the node is a clone, or the servers could not rule
// that out. Starting one of its tasks here could then run it twice.
func (n *Node) MayBeClone() bool {
	return n.Cloned() || n.Cluster != nil && n.Cluster.OtherAgent == OtherAgentUnknown
}

// CloneEvidence says why MayBeClone is true, and is empty if it is not.
func (n *Node) CloneEvidence() string {
	if !n.MayBeClone() {
		return ""
	}
	return cmp.Or(n.Cluster.OtherAgentDetail, "the server has the node as ready on that host")
}

// whyNotThisHost says why the data directory belongs to another machine, whose processes and networks cannot be seen
// from here. It is empty if the directory is this host's.
func (n *Node) whyNotThisHost() string {
	if n.Copied == "" && n.Cloned() {
		return "the node is running on host " + n.Cluster.Node.Hostname
	}
	return n.Copied
}
