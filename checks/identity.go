package checks

import (
	"path/filepath"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

var nodeIdentity = Check{
	ID:    "node.identity",
	Title: "the servers will not accept this node under its old identity",
	Finds: "The node's ID or secret is lost, has been edited or is refused by the servers; or the ID is in use on another " +
		"machine, or unknown to the cluster. A node that starts with a new ID destroys every allocation that it restores. From " +
		"Nomad 1.11, the node's identity token may also have expired, as after a night switched off. That is an error while it " +
		"locks the node out: its agent is running, an allocation needs the servers at its restore, or the servers have " +
		"forgotten the node. On servers before Nomad 1.7 with ACLs off, only repair and prestart can tell that the secret is " +
		"refused.",
	Fixes: "An expired identity token is removed, and the agent gets a new one with its secret. This is safe if the servers know the " +
		"node and accept that secret. Otherwise it needs confirming, and unless they are seen to know the node, the agent's record " +
		"of having registered is removed too. For anything else you get advice, since statedoctor never writes client-id or " +
		"secret-id.",
	Symptom: "node secret ID does not match, or Permission denied on registering",
	start:   atStart{from: Warning, stopsAgent: stopsAsThisNode, harm: identityHarm},
	run: func(n *node.Node, found func(Finding)) {
		checkNodeID(n, found)
		checkNodeSecret(n, found)
		checkNodeToken(n, found)
	},
}

// storedNodeID is the node that the allocations to be restored were placed on,
// if that is not the one in client-id.
func storedNodeID(n *node.Node) string {
	for _, a := range n.AllAllocs() {
		if a.WillRestore() && a.Local.NodeID != n.Identity.ID && uuid.Is(a.Local.NodeID) {
			return a.Local.NodeID
		}
	}
	return ""
}

func checkNodeID(n *node.Node, found func(Finding)) {
	path := filepath.Join(n.Layout.StateDir(), "client-id")
	f := Finding{Severity: Error, Subject: "client-id", Evidence: []string{path + " is " + string(n.Identity.IDFile)}}
	writeBack := func(id string) []string {
		return []string{text.Command("printf", "%s", id) + " > " + text.Command(path)}
	}
	switch stored := storedNodeID(n); {
	case n.Identity.IDFile == node.IDUnreadable:
		return
	case stored != "":
		f.Message = "The node ID is not the one that its allocations were placed on, so the agent will destroy them."
		f.Evidence = append(f.Evidence, "state.db has allocations of node "+stored)
		f.Advice = "If this machine is that node, and not a copy of it, put its ID back:"
		f.Commands = writeBack(stored)
	case n.Identity.IDFile == node.IDPadded:
		f.Message = "client-id has white space, which Nomad takes as part of the ID."
		f.Advice, f.Commands = "Write the ID alone:", writeBack(n.Identity.ID)
	case n.Identity.IDFile == node.IDMalformed:
		f.Message, f.Advice = "client-id does not hold a UUID, so the node cannot register.", "Put the node's ID back, or delete the file to join as a new node."
	case n.Cloned():
		f.Message = "Host " + n.Cluster.Node.Hostname + ", which is another machine, is running under this node's ID."
		f.Evidence = []string{n.CloneEvidence(), "this host is " + n.Host.Hostname}
		f.Advice = "If this machine was cloned from it, empty the data directory before the agent starts."
	case n.Cluster != nil && n.Cluster.Node == nil && len(n.State.Allocs) > 0:
		f.Severity, f.Message = Warning, "The cluster does not know this node. If it is the right cluster, the agent will destroy its allocations."
		f.Evidence = []string{n.Reach.Address + " has no node " + n.Identity.ID}
		f.Advice = "Check the address and the region. Servers forget a node after it has been down for a day."
	default:
		return
	}
	found(f)
}

func checkNodeSecret(n *node.Node, found func(Finding)) {
	state := n.Identity.SecretFile
	forgotten := n.Cluster != nil && n.Cluster.Node == nil
	if n.Reach.SecretRefused && state == node.IDSound {
		found(refusedSecret(n))
		return
	}
	if n.Identity.ID == "" || state == node.IDSound || state == node.IDUnreadable || forgotten {
		return
	}
	found(Finding{
		Severity: Error, Subject: "secret-id",
		Message:  "The node's secret is lost or edited, so the servers will refuse it.",
		Evidence: []string{filepath.Join(n.Layout.StateDir(), "secret-id") + " is " + string(state)},
		Advice:   "Put the file back as it was: one UUID, with no newline. " + purgeAdvice,
		Commands: purgeCommands(n),
	})
}

const purgeAdvice = "Failing that, purge the node, which has its allocations replaced:"

func purgeCommands(n *node.Node) []string {
	return []string{text.Command("nomad", "operator", "api", "-X", "PUT", "/v1/node/"+n.Identity.ID+"/purge")}
}

func refusedSecret(n *node.Node) Finding {
	f := Finding{
		Severity: Error, Subject: "secret-id", Message: "The servers refuse the node's secret, so the agent cannot register.",
		Evidence: []string{n.Reach.Address + " does not accept " + filepath.Join(n.Layout.StateDir(), "secret-id")},
		Advice:   "Put the node's own secret-id back. " + purgeAdvice,
		Commands: purgeCommands(n),
	}
	if n.Cluster == nil {
		f.Commands = nil
		f.Severity, f.Message = Warning, "The servers refuse the node's secret. Either it is wrong, or they have forgotten the node."
		f.Advice = "To tell which, " + n.TokenHelp("node read") + ". A forgotten node registers again, and its allocations are destroyed."
	}
	return f
}
