package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// MkdirPlugin is the host volume plugin that is built into Nomad. It only makes a directory.
const MkdirPlugin = "mkdir"

// HostVolume is one of the node's host volumes, as the servers have it.
type HostVolume struct {
	Name string `json:"name"`
	// ID is empty for a volume of the agent's config, and else it is dynamic.
	ID   string `json:"id,omitempty"`
	Path string `json:"path,omitempty"`
	// Read says that the volume's own record was read, which takes a token if ACLs
	// are on. Otherwise only the node's record told of it, and Plugin is unknown.
	Read bool `json:"read,omitempty"`
	// Plugin is empty for a volume that was registered, and not made by a plugin.
	Plugin string `json:"plugin,omitempty"`
	// Absent says that the agent will not find it. For a volume of the config, the config
	// no longer has it. For one that state.db lacks, Path is not there.
	Absent bool `json:"absent,omitempty"`
	// Record is what state.db should hold for it, as JSON. A plugin's parameters may be secret.
	Record []byte `json:"-"`
}

// NodeMeta compares the metadata that the servers have for the node with the agent's config and state.db.
type NodeMeta struct {
	// Unclear says that state.db has lost the dynamic metadata, and some value may be either a dynamic one or an earlier config's.
	Unclear bool `json:"unclear,omitempty"`
	// All is what the servers have. It may be secret.
	All map[string]string `json:"-"`
}

// StoresVolume reports whether state.db has a record of a dynamic host volume, even a bad one.
func (n *Node) StoresVolume(id string) bool {
	record := boltstate.HostVolume{ID: id}.Record()
	return slices.ContainsFunc(n.State.HostVolumes, func(v boltstate.HostVolume) bool { return v.ID == id }) ||
		slices.ContainsFunc(n.State.BadRecords, func(b boltstate.BadRecord) bool { return slices.Equal(b.Path, record) })
}

// StoresVolumeNamed reports whether state.db has a dynamic host volume of this name.
func (n *Node) StoresVolumeNamed(name string) bool {
	return slices.ContainsFunc(n.State.VolumeNames, func(v boltstate.VolumeName) bool { return v.Name == name })
}

// ServerVolume returns the host volume that has this name at the servers.
func (n *Node) ServerVolume(name string) (HostVolume, bool) {
	i := slices.IndexFunc(n.Cluster.Volumes, func(v HostVolume) bool { return v.Name == name })
	if i < 0 {
		return HostVolume{}, false
	}
	return n.Cluster.Volumes[i], true
}

// VolumePath is where one of the allocation's volumes is on the host, or empty if that is unknown.
func (a *Alloc) VolumePath(request boltstate.VolumeRequest) string {
	if request.Type == "csi" {
		for _, mounted := range a.Local.CSIMounted {
			if mounted.Request == request.Name {
				return mounted.Source
			}
		}
		return ""
	}
	n := a.node
	for _, named := range n.State.VolumeNames {
		if i := slices.IndexFunc(n.State.HostVolumes, func(v boltstate.HostVolume) bool { return v.ID == named.ID }); i >= 0 && named.Name == request.Source {
			return n.State.HostVolumes[i].Path
		}
	}
	if n.Cluster == nil {
		return ""
	}
	volume, _ := n.ServerVolume(request.Source)
	return volume.Path
}
