package namespaces

import (
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestLeftoverFiles(t *testing.T) {
	h := FakeHost(t)
	Symlink(t, "../run", h.Root+"/var/run")
	Write(t, h.Root+"/run/netns/"+IDA, "")
	Write(t, h.Root+"/run/netns/cni-"+IDB, "")
	found, err := ReadNamed(h, []machine.Hint{{AllocID: IDA, NetNS: "/var/run/netns/" + IDA}})
	Must(t, err)
	Equal(t, found, []node.Namespace{{AllocID: IDA, Path: h.Root + "/var/run/netns/" + IDA}})
	for range 2 {
		Must(t, Remove(t.Context(), h, found)[0])
	}
	left, err := machine.ReadNames(h.Root + "/run/netns")
	Must(t, err)
	Equal(t, left, []string{"cni-" + IDB})
}
