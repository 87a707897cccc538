package host

// IsAllocID reports whether s has the form of an allocation or node ID.
func IsAllocID(s string) bool { return isUUID(s) }
