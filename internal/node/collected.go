package node

// CollectedAtStart reports whether the agent would delete the allocation's directories soon after its next
// start. It does so for one that it restores, and then finds that the servers have forgotten.
func (a *Alloc) CollectedAtStart() bool {
	return a.Gone && a.HasTaskRecords() && a.Local.Usable && !a.Unrestorable()
}
