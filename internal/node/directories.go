package node

import (
	"path"
	"slices"
)

// AllocDirState describes Host.AllocDir itself.
type AllocDirState struct {
	Exists bool `json:"exists"`
	// Entries counts everything in it, allocation or not.
	Entries int `json:"entries"`
	// Disk is set only if it holds no data: nothing but lost+found and empty directories.
	Disk DiskState `json:"disk,omitempty"`
}

// DiskState says whether the disk that should hold alloc_dir is there. It is empty if that cannot be told.
type DiskState string

const (
	// DiskMounted means that alloc_dir is the top of a mounted filesystem, or would be made at the top of one.
	DiskMounted DiskState = "mounted"
	// DiskUnmounted means that /etc/fstab has a filesystem for it that is not mounted.
	DiskUnmounted DiskState = "unmounted"
	// DiskApart means that it is a folder on a filesystem apart from the root's and state.db's.
	DiskApart DiskState = "apart"
)

// DirKind says where a [Directory] is.
type DirKind string

const (
	// DirAlloc is ALLOC_DIR/ID.
	DirAlloc DirKind = "alloc"
	// DirAllocMounts is ALLOC_MOUNTS_DIR/ID-TASK.
	DirAllocMounts DirKind = "alloc_mounts"
	// DirCSI is a per-alloc/ID folder of a CSI plugin under StateDir.
	DirCSI DirKind = "csi"
)

// Directory is an entry that is named after an allocation.
type Directory struct {
	Kind    DirKind `json:"kind"`
	Path    string  `json:"path"`
	AllocID string  `json:"alloc_id"`
	// Task is set for DirAllocMounts.
	Task    string `json:"task,omitempty"`
	Symlink bool   `json:"symlink,omitempty"`
	// Empty, set only for DirCSI, says that it holds nothing but unmounted directories.
	Empty bool `json:"empty,omitempty"`
	// Unfamiliar, set only for a DirAlloc that state.db does not have, says that it is a mount point, or has contents
	// but none of the folders that Nomad makes.
	Unfamiliar bool `json:"unfamiliar,omitempty"`
	// Mounts are those at or beneath it.
	Mounts []Mount `json:"mounts,omitempty"`
}

// Mount is a mount at or beneath a [Directory].
type Mount struct {
	Path   string `json:"path"`
	FSType string `json:"fs_type"`
	// Foreign is true for all but the mounts that Nomad makes for every task: a volume, say.
	Foreign bool `json:"foreign,omitempty"`
}

// AllocPath is where an allocation's directory belongs. It is a path on the
// node, whatever system is reading the evidence.
func (n *Node) AllocPath(id string) string { return path.Join(n.Layout.AllocDir, id) }

// AllocDiskMayBeUnmounted reports whether alloc_dir looks like a mount point
// with nothing on it: it is missing, or it is empty and apart from the
// data directory, and the mount table does not show a disk for it.
func (n *Node) AllocDiskMayBeUnmounted() bool {
	dir := n.Host.AllocDir
	if dir.Disk != "" {
		return dir.Disk == DiskUnmounted
	}
	return !dir.Exists || dir.Entries == 0 && path.Dir(n.Layout.AllocDir) != n.Layout.DataDir
}

// AllocDiskWiped reports whether alloc_dir's own disk is mounted and holds nothing, so that no data can come back.
func (n *Node) AllocDiskWiped() bool { return n.Host.AllocDir.Disk == DiskMounted }

// Cgroup is a control group that is named after an allocation's task.
type Cgroup struct {
	AllocID string `json:"alloc_id"`
	Path    string `json:"path"`
}

// Cgroups returns the control groups that are named after it.
func (a *Alloc) Cgroups() []Cgroup { return a.cgroups }

// Dir returns its own directory under alloc_dir.
func (a *Alloc) Dir() (Directory, bool) {
	i := slices.IndexFunc(a.Dirs, func(d Directory) bool { return d.Kind == DirAlloc })
	if i < 0 {
		return Directory{}, false
	}
	return a.Dirs[i], true
}

// CollectedAtStart reports whether the agent would delete the allocation's directories soon after its next
// start. It does so for one that it restores, and then finds that the servers have forgotten.
func (a *Alloc) CollectedAtStart() bool {
	return a.Gone && a.HasTaskRecords() && a.Local.Usable && !a.Unrestorable()
}
