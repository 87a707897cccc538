package node

// Spare is how much can be written to the filesystem without leaving running tasks
// short. A tenth of it stays free, or 1 GiB of a larger one. It is negative if less
// than that is free already, and as good as unlimited if the size is not known.
func (d Disk) Spare() int64 {
	if d.Total == 0 {
		return 1 << 62
	}
	return d.Free - min(d.Total/10, 1<<30)
}

// NearlyFull reports whether the filesystem is short of space or of inodes.
func (d Disk) NearlyFull() bool { return d.Spare() < 0 || d.ShortOfInodes() }

// ShortOfInodes reports whether under a twentieth of the inodes are free, and fewer than 10,000.
func (d Disk) ShortOfInodes() bool { return d.FreeInodes < min(d.Inodes/20, 10_000) }

// DirUsage is what deleting a directory would give back. It is measured only while a disk is nearly full.
type DirUsage struct {
	Path string `json:"path"`
	// AllocID is empty for a directory of statedoctor's own runs.
	AllocID string `json:"alloc_id,omitempty"`
	// OnDataDisk is false for what lies in alloc_dir.
	OnDataDisk bool  `json:"on_data_disk,omitempty"`
	Bytes      int64 `json:"bytes"`
	Inodes     int64 `json:"inodes"`
	// Partial says that there is more than was counted.
	Partial bool `json:"partial,omitempty"`
}
