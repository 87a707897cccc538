package node

import "net/netip"

// NodeAddresses are the addresses in the servers' record of the node.
type NodeAddresses struct {
	// Offered are those that the scheduler gives to ports, in any host_network.
	Offered []netip.Addr `json:"offered,omitempty"`
	// Cloud are those that a cloud's metadata named. No interface need have them.
	Cloud []netip.Addr `json:"cloud,omitempty"`
}
