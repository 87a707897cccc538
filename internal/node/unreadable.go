package node

import "slices"

// One object that cannot be read leaves its source readable. It stays in the source's list, marked
// Unreadable, and only the allocation that it may belong to is unknown.

// UnknownOwner is the Owner of a reservation that cannot be read. It keeps the address from everyone.
const UnknownOwner = "unknown"

// UnreadableFile is a file that could not be read or understood.
type UnreadableFile struct {
	Path    string `json:"path"`
	Problem string `json:"problem"`
}

// unreadableObject names a container or a namespace that could hide a task of the allocation, or is empty.
func (a *Alloc) unreadableObject() string {
	if i := slices.IndexFunc(a.Containers, func(c Container) bool { return c.Unreadable != "" }); i >= 0 {
		return "its container " + a.Containers[i].Name + " could not be inspected"
	}
	return when(slices.ContainsFunc(a.Namespaces, func(ns Namespace) bool { return ns.Unreadable != "" }), "its network namespace could not be read")
}

// HasSlowContainer reports whether the time ran out while one of its containers was being inspected.
func (a *Alloc) HasSlowContainer() bool {
	return slices.ContainsFunc(a.Containers, func(c Container) bool { return c.TimedOut })
}

// NetworkDefinitionUnread reports whether a file that could not be read may define its network. Nomad defines bridge mode's itself.
func (a *Alloc) NetworkDefinitionUnread() bool {
	network := a.Spec().CNINetwork()
	return network != "" && network != BridgeNetwork && len(a.node.Host.UnreadNetworks) > 0
}
