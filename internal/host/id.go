package host

// IsAllocID reports whether s has the form of an allocation or node ID.
func IsAllocID(s string) bool { return isUUID(s) }

// CanMove reports why path could not be renamed to dest, whose parent exists.
func (h *Host) CanMove(path, dest string) error { return h.canMove(path, dest) }
