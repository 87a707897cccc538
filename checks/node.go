package checks

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var nodeIdentity = Check{
	ID:    "node.identity",
	Title: "the servers will not take this node for who it was",
	Finds: "A node ID or secret that is lost or edited, an ID that another machine is using or that the cluster does not know, " +
		"or an identity token (Nomad 1.11 and later) that has expired, which locks out a node that the servers have forgotten " +
		"and that was given an introduction token. A node with a new ID destroys every allocation that it restores.",
	Fixes: "Needs confirming: drop an expired token and, unless the servers know the node, its note of having registered. " +
		"Otherwise advice: client-id and secret-id are never written.",
	Symptom: "node secret ID does not match, or Permission denied on registering",
	run: func(n *evidence.Node, found func(Finding)) {
		checkNodeID(n, found)
		checkNodeSecret(n, found)
		checkNodeToken(n, found)
	},
}

// storedNodeID is the node that the allocations to be restored were placed on,
// if that is not the one in client-id.
func storedNodeID(n *evidence.Node) string {
	for _, a := range n.AllAllocs() {
		if a.WillRestore() && a.Local.NodeID != n.Identity.ID && host.IsAllocID(a.Local.NodeID) {
			return a.Local.NodeID
		}
	}
	return ""
}

func checkNodeID(n *evidence.Node, found func(Finding)) {
	path := filepath.Join(n.Layout.StateDir(), "client-id")
	f := Finding{Severity: Error, Subject: "client-id", Evidence: []string{path + " is " + string(n.Identity.IDFile)}}
	writeBack := func(id string) []string {
		return []string{text.Command("printf", "%s", id) + " > " + text.Command(path)}
	}
	switch stored := storedNodeID(n); {
	case n.Identity.IDFile == evidence.IDUnreadable:
		return
	case stored != "":
		f.Message = "The node ID is not the one that its allocations were placed on, so the agent will destroy them."
		f.Evidence = append(f.Evidence, "state.db has allocations of node "+stored)
		f.Advice = "If this machine is that node, and not a copy of it, put its ID back:"
		f.Commands = writeBack(stored)
	case n.Identity.IDFile == evidence.IDPadded:
		f.Message = "client-id has white space, which Nomad takes as part of the ID."
		f.Advice, f.Commands = "Write the ID alone:", writeBack(n.Identity.ID)
	case n.Identity.IDFile == evidence.IDMalformed:
		f.Message, f.Advice = "client-id does not hold a UUID, so the node cannot register.", "Put the node's ID back, or delete the file to join as a new node."
	case n.Cloned():
		f.Message = "Host " + n.Cluster.Node.Hostname + " is running under this node's ID."
		f.Evidence = []string{"the server has the node as ready on that host", "this host is " + n.Host.Hostname}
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

func checkNodeSecret(n *evidence.Node, found func(Finding)) {
	state := n.Identity.SecretFile
	forgotten := n.Cluster != nil && n.Cluster.Node == nil
	if n.Identity.ID == "" || state == evidence.IDSound || state == evidence.IDUnreadable || forgotten {
		return
	}
	found(Finding{
		Severity: Error, Subject: "secret-id",
		Message:  "The node's secret is lost or edited, so the servers will refuse it.",
		Evidence: []string{filepath.Join(n.Layout.StateDir(), "secret-id") + " is " + string(state)},
		Advice: "Put the file back as it was: one UUID, with no newline. Failing that, purge the node " +
			"(PUT /v1/node/" + n.Identity.ID + "/purge), which has its allocations replaced.",
	})
}

// registrationPath is the agent's note that it has registered before. While it
// stands, the agent offers its identity token or its secret, and never an introduction token.
var registrationPath = boltstate.Path{"node", "node_registration"}

func checkNodeToken(n *evidence.Node, found func(Finding)) {
	token := n.State.Identity
	if token == nil || token.Expires.IsZero() || token.Expires.After(n.Now) || n.Lacks(evidence.State) != "" {
		return
	}
	f := Finding{
		Severity: Warning, Subject: "identity token",
		Message:  "The node's identity token has expired, so the servers will refuse its requests until it has registered again.",
		Evidence: []string{fmt.Sprintf("it expired at %s, by this machine's clock", token.Expires.UTC().Format(time.RFC3339))},
	}
	drop := repair.Edit(boltstate.Delete(boltstate.IdentityPath()))
	if n.Cluster != nil && n.Cluster.Node != nil {
		f.Fix = repair.New("drop the token, so that the node uses its secret", drop)
		found(f)
		return
	}
	// Servers that have forgotten the node refuse its secret too. Registering
	// afresh works whether they have or not.
	if n.Cluster != nil {
		f.Severity = Error
		f.Message = "The node's identity token has expired and the servers have forgotten the node, so they will refuse it."
		f.Evidence = append(f.Evidence, "if the agent is given an introduction token, that one must still be valid")
	}
	f.Fix = repair.New("drop the token, and have the node register as it did at first", drop, repair.Edit(boltstate.Delete(registrationPath)))
	found(f)
}
