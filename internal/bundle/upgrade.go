package bundle

import "github.com/statedoctor/statedoctor/internal/node"

// upgrade fills in the facts that earlier releases did not gather, as those releases judged them.
// What cannot be made up, such as the outlook or a job's features, stays absent.
func upgrade(n *node.Node) {
	c := n.Cluster
	if c == nil || c.OtherAgent != "" {
		return
	}
	// The first release did not ask whether another agent has the node's ID, and went by the hostname.
	c.OtherAgent = node.OtherAgentNotAsked
	if record := c.Node; record != nil && record.Status == node.NodeReady &&
		record.Hostname != "" && n.Host.Hostname != "" && record.Hostname != n.Host.Hostname {
		c.OtherAgent, c.OtherAgentDetail = node.OtherAgentAnswers, "the server has the node as ready on that host"
	}
	// Nor did it try the agent's own way to the servers.
	n.Reach.Confirmed = n.Settings.Discovery == "" && !n.Settings.IsServer
}
