package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

// wireVolume is a dynamic host volume. Its list stub lacks HostPath and Parameters.
type wireVolume struct {
	ID, Name, Namespace, PluginID, NodeID, HostPath      string
	RequestedCapacityMinBytes, RequestedCapacityMaxBytes int64
	Parameters                                           map[string]string
}

// record returns what the agent stores for the volume. With no plugin, that is a
// registered volume: the agent offers the path if it is there, and runs nothing.
func (w wireVolume) record() []byte {
	// Strings and numbers always have a JSON form.
	text, _ := json.Marshal(block{"ID": w.ID, "HostPath": w.HostPath, "CreateReq": block{
		"ID": w.ID, "Name": w.Name, "Namespace": w.Namespace, "PluginID": w.PluginID, "NodeID": w.NodeID, "Parameters": w.Parameters,
		"RequestedCapacityMinBytes": w.RequestedCapacityMinBytes, "RequestedCapacityMaxBytes": w.RequestedCapacityMaxBytes,
	}})
	return text
}

// volumePlugins lists the node's host volume plugins. There is none before Nomad 1.10.
func (w *wireNode) volumePlugins() (names []string) {
	for attribute := range w.Attributes {
		if name, ok := strings.CutPrefix(attribute, "plugins.host_volume."); ok {
			names = append(names, strings.TrimSuffix(name, ".version"))
		}
	}
	slices.Sort(names)
	return names
}

// anyNamespace is the name of no namespace, so only a credential that covers them all may read in it.
const anyNamespace = "statedoctor-no-such-namespace"

// volumes notes the host volumes in the node's record, which the node itself may read. The
// volumes' own records take a token if ACLs are on, so a failure only leaves them unread.
func (g *gathering) volumes(ctx context.Context, w *wireNode) {
	byName := map[string]node.HostVolume{}
	for name, v := range w.HostVolumes {
		reported := node.HostVolume{Name: name, ID: v.ID, Path: v.Path}
		if v.ID != "" {
			reported.Record = wireVolume{ID: v.ID, Name: name, NodeID: w.ID, HostPath: v.Path}.record()
		}
		byName[name] = reported
	}
	if len(g.view.Node.VolumePlugins) > 0 && !g.Brief {
		if list := g.listVolumes(ctx); list.read {
			g.compareVolumes(ctx, list.volumes, byName)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		g.view.Volumes = append(g.view.Volumes, byName[name])
	}
}

// volumeList is the servers' list of the node's dynamic volumes, unless that could not be read.
type volumeList struct {
	volumes []wireVolume
	read    bool
}

func (g *gathering) listVolumes(ctx context.Context) volumeList {
	if list, ok := g.learnt.volumes.within(g.MaxAge); ok {
		return list
	}
	volumes, err := g.operator().nodeVolumes(ctx, g.NodeID)
	list := volumeList{volumes, err == nil}
	if err == nil || isDenied(err) {
		g.learnt.volumes.keep(list)
	}
	return list
}

// compareVolumes asks by ID for each volume that only the servers' list has, or that it lacks.
func (g *gathering) compareVolumes(ctx context.Context, listed []wireVolume, byName map[string]node.HostVolume) {
	var odd []boltstate.VolumeName
	for _, v := range listed {
		if !slices.ContainsFunc(g.StoredVolumes, func(stored boltstate.VolumeName) bool { return stored.ID == v.ID }) {
			odd = append(odd, boltstate.VolumeName{ID: v.ID, Namespace: v.Namespace})
		}
	}
	// The node's record only repeats what the agent last said, so it can have a volume that the servers do not.
	claimed := slices.Clone(g.StoredVolumes)
	for _, v := range byName {
		if v.ID != "" && !slices.ContainsFunc(claimed, func(stored boltstate.VolumeName) bool { return stored.ID == v.ID }) {
			claimed = append(claimed, boltstate.VolumeName{ID: v.ID})
		}
	}
	for _, claim := range claimed {
		if !slices.ContainsFunc(listed, func(v wireVolume) bool { return v.ID == claim.ID }) {
			odd = append(odd, claim)
		}
	}
	_ = each(ctx, odd, func(ctx context.Context, v boltstate.VolumeName) error {
		// A registered volume's record has no namespace, and ACLs filter the list without a word.
		// Its absence from the list counts only if the credential covers every namespace. One that also
		// has a narrower rule for the volume's own namespace still misleads, so the fix needs confirming.
		if v.Namespace == "" {
			v.Namespace = anyNamespace
		}
		w, err := g.operator().volume(ctx, v.Namespace, v.ID)
		g.mu.Lock()
		defer g.mu.Unlock()
		switch {
		case err != nil:
		case w == nil:
			g.view.GoneVolumes = append(g.view.GoneVolumes, v.ID)
		case w.ID == v.ID && w.NodeID == g.NodeID && w.HostPath != "":
			byName[w.Name] = node.HostVolume{Name: w.Name, ID: w.ID, Path: w.HostPath, Read: true, Plugin: w.PluginID, Record: w.record()}
		}
		return err
	})
	slices.Sort(g.view.GoneVolumes)
}

func (c *httpRoute) nodeVolumes(ctx context.Context, nodeID string) ([]wireVolume, error) {
	return get[[]wireVolume](ctx, c, "/v1/volumes", url.Values{"type": {"host"}, "namespace": {"*"}, "node_id": {nodeID}})
}

func (c *httpRoute) volume(ctx context.Context, namespace, id string) (*wireVolume, error) {
	w, err := get[wireVolume](ctx, c, "/v1/volume/host/"+url.PathEscape(id), inNamespace(namespace))
	if notFound(err, "volume") {
		return nil, nil
	}
	return &w, err
}

func (c *rpcRoute) nodeVolumes(ctx context.Context, nodeID string) ([]wireVolume, error) {
	reply, err := call[struct{ Volumes []wireVolume }](ctx, c, "HostVolume.List", rpc.Args{Namespace: "*", NodeID: nodeID})
	return reply.Volumes, err
}

func (c *rpcRoute) volume(ctx context.Context, namespace, id string) (*wireVolume, error) {
	reply, err := call[struct{ Volume *wireVolume }](ctx, c, "HostVolume.Get", rpc.Args{Namespace: namespace, ID: id})
	return reply.Volume, err
}

// wireVolumeRequest is a group's volume block.
type wireVolumeRequest struct {
	Type, Source string
	PerAlloc     bool
}

func addVolumes(a *node.ServerAlloc, requests map[string]wireVolumeRequest) {
	for _, alias := range slices.Sorted(maps.Keys(requests)) {
		v := requests[alias]
		// Such a volume's name ends in the allocation's index, as in data[0].
		if i := strings.LastIndex(a.Name, "["); v.PerAlloc && i >= 0 {
			v.Source += a.Name[i:]
		}
		if v.Type == "host" {
			a.HostVolumes = append(a.HostVolumes, v.Source)
		}
	}
}
