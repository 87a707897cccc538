package checks

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const volumeID = "cccccccc-0000-4000-8000-000000000000"

func serverVolume(change func(*node.HostVolume)) bend {
	return func(s *scene) {
		v := node.HostVolume{Name: "db", ID: volumeID, Path: "/data/host_volumes/" + volumeID}
		change(&v)
		s.Cluster.Volumes = []node.HostVolume{v}
	}
}

var dynamicVolume = serverVolume(func(*node.HostVolume) {})

func storedVolume(id string) bend {
	return func(s *scene) {
		s.State.HostVolumes = []boltstate.HostVolume{{ID: id, Path: "/data/host_volumes/" + id}}
		s.State.VolumeNames = []boltstate.VolumeName{{ID: id, Name: "db"}}
	}
}

func volumePlugins(names ...string) bend {
	return func(s *scene) { s.Cluster.Node.VolumePlugins = names }
}

func usesVolume(s *scene) { s.server.HostVolumes = []string{"db"} }

func TestVolumeMissingRecord(t *testing.T) {
	madeByLVM := serverVolume(func(v *node.HostVolume) { v.Read, v.Plugin = true, "lvm" })
	expect(t, volumeMissingRecord, both(dynamicVolume, volumePlugins("mkdir")),
		verdict{name: "lost", want: "error safe", does: []string{"write-host-volume host_volumes_to_create/" + volumeID}},
		verdict{name: "recorded, as after the fix", bend: storedVolume(volumeID)},
		verdict{name: "made between the reads of one look", bend: func(s *scene) { s.Changing = []string{"db"} }},
		verdict{name: "a ghost, just deleted", bend: func(s *scene) { s.Cluster.GoneVolumes = []string{volumeID} }},
		verdict{name: "the same, with no token to tell", bend: func(s *scene) { s.State.HasNodeMeta = true }, want: "notice advice"},
		verdict{name: "lost alone, and in use", bend: both(usesVolume, func(s *scene) { s.State.HasNodeMeta = true }), want: "error safe"},
		verdict{name: "one of the config", bend: serverVolume(func(v *node.HostVolume) { v.ID = "" })},
		verdict{name: "its path is gone", bend: serverVolume(func(v *node.HostVolume) { v.Absent = true }), want: "error advice"},
		verdict{name: "its name is taken", bend: storedVolume(otherID), want: "error advice"},
		verdict{name: "another plugin may have made it", bend: volumePlugins("lvm", "mkdir"), want: "error confirm", says: "plugin"},
		verdict{name: "another plugin did", bend: both(madeByLVM, volumePlugins("lvm", "mkdir")), want: "error safe"},
		verdict{name: "its plugin is gone", bend: madeByLVM, want: "error advice"},
		verdict{name: "on a possible clone", bend: func(s *scene) { s.Cluster.OtherAgent = node.OtherAgentUnknown }, want: "error advice"},
		verdict{name: "a copied directory", bend: copied},
		verdict{name: "no server", bend: offline},
	)
}

func TestVolumeGhost(t *testing.T) {
	gone := func(s *scene) { s.Cluster.GoneVolumes = []string{volumeID} }
	expect(t, volumeGhost, storedVolume(volumeID),
		verdict{name: "gone", bend: gone, want: "warning confirm", does: []string{"delete host_volumes_to_create/" + volumeID}, says: "its data is at"},
		verdict{name: "not asked about"},
		verdict{name: "deleted, as after the fix", bend: both(gone, func(s *scene) { s.State.HostVolumes, s.State.VolumeNames = nil, nil })},
		verdict{name: "in use", bend: both(gone, usesVolume), want: "warning advice"},
		verdict{name: "once in use", bend: both(gone, usesVolume, finished), want: "warning confirm"},
		verdict{name: "beside a live task that the servers forgot too", bend: both(gone, forgotten), want: "warning advice"},
		verdict{name: "a cluster that is behind", bend: both(gone, func(s *scene) { s.Cluster.AllocIndex = 1 })},
	)
}

func TestVolumeStaleClaim(t *testing.T) {
	const dir = "/data/client/csi/node/p/per-alloc/" + webID
	mounted := func(s *scene) {
		s.Host.Directories = append(s.Host.Directories, node.Directory{
			Kind: node.DirCSI, Path: dir, AllocID: webID, Mounts: []node.Mount{{Path: dir + "/db[0]/rw-file-system-single-node-writer", Foreign: true}},
		})
	}
	lost := both(mounted, unrecorded, serverHas("stop", "lost"))
	expect(t, volumeStaleClaim, both(),
		verdict{name: "lost", bend: both(lost, rebooted), want: "warning advice", says: nothingAlive},
		verdict{name: "running", bend: mounted},
		verdict{name: "the agent will restore it and give the volume back", bend: both(mounted, serverHas("stop", "lost"))},
		verdict{name: "unmounted", bend: both(unrecorded, rebooted, serverHas("stop", "lost"))},
	)
	for want, b := range map[string]bend{"": lost, "nomad system gc": both(lost, rebooted)} {
		s := newScene()
		b(s)
		if f := s.findings(volumeStaleClaim)[0]; f.Subject != "db[0]" || strings.Join(f.Commands, "; ") != want {
			t.Errorf("got %+v, want the command %q", f, want)
		}
	}
}
