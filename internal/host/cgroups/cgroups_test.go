package cgroups

import (
	"path/filepath"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
)

func TestFindsAndRemovesOnlyTasksGroups(t *testing.T) {
	h := FakeHost(t)
	at := func(path string) string { return filepath.Join(h.Root, top, path) }
	Mkdir(t, at("system.slice/"+IDA+".scope"), at("freezer/nomad/"+IDA+"x"))
	Write(t, at("freezer/nomad/"+IDB+".web/in-use"), "")
	before := len(ListTree(t, h.Root))
	Mkdir(t, at("freezer/nomad/"+IDA+".web/child"))
	found := Read(h)
	Equal(t, len(found), 2)
	for _, g := range append(found, found...) {
		Must(t, RemoveEmpty(g.Path))
	}
	Equal(t, len(ListTree(t, h.Root)), before)
	Equal(t, Read(h), found[1:])

	Mkdir(t, at("nomad.slice/share.slice/"+IDA+".web.scope"), at("nomad.slice/"+IDA+".web.scope"), at("cpuset/nomad/reserved/"+IDA+"-web"))
	Equal(t, len(Read(h)), 4)
}
