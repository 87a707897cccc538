package mounts

import (
	"fmt"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

// BenchmarkChrootSearch searches a chroot of 10,000 folders, with its sources yet to be read.
func BenchmarkChrootSearch(b *testing.B) {
	h := FakeHost(b)
	h.ChrootEnv = map[string]string{"/usr": "/usr"}
	task := h.AllocDir + "/" + IDA + "/web"
	for i := range 10_000 {
		folder := fmt.Sprintf("/usr/%d/%d", i/100, i)
		Mkdir(b, h.Root+folder, task+folder)
	}
	Symlink(b, "/", task+"/usr/last")
	Mkdir(b, h.Root+"/usr/last")
	for b.Loop() {
		d := node.TaskDir{Path: task, Chroot: true}
		Must(b, newBuilder(h).inspectChroot(b.Context(), &d))
		Equal(b, d.Symlink, "usr/last")
	}
}
