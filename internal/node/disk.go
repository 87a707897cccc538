package node

// Disk is the size of a filesystem, in bytes. It is zero if it is unknown.
type Disk struct {
	// Free is what a task can still write: it leaves out the space that is reserved for root.
	Free  int64 `json:"free"`
	Total int64 `json:"total"`
	// Inodes is zero if there is no limit on them.
	FreeInodes int64 `json:"free_inodes,omitempty"`
	Inodes     int64 `json:"inodes,omitempty"`
	// Device tells one filesystem from another.
	Device uint64 `json:"device,omitempty"`
}

// Spare is how much can be written to the filesystem without leaving running tasks
// short. A tenth of it stays free, or 1 GiB of a larger one. It is negative if less
// than that is free already, and as good as unlimited if the size is not known.
func (d Disk) Spare() int64 {
	if d.Total == 0 {
		return 1 << 62
	}
	return d.Free - d.Margin()
}

// Margin is how many bytes should stay free.
func (d Disk) Margin() int64 { return min(d.Total/10, 1<<30) }

// InodeMargin is how many inodes should stay free.
func (d Disk) InodeMargin() int64 { return min(d.Inodes/20, 10_000) }

// NearlyFull reports whether the filesystem is short of space or of inodes.
func (d Disk) NearlyFull() bool { return d.Spare() < 0 || d.ShortOfInodes() }

// ShortOfInodes reports whether under a twentieth of the inodes are free, and fewer than 10,000.
func (d Disk) ShortOfInodes() bool { return d.FreeInodes < d.InodeMargin() }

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
	// Largest is the file in an allocation's directory that takes the most space.
	Largest FileUsage `json:"largest,omitzero"`
}

// FileUsage is a file that has no other link. A task chose its name.
type FileUsage struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	Inode uint64 `json:"inode"`
}
