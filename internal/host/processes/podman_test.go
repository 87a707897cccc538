package processes

import (
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestOnlyPodmansWordMakesAContainerATask(t *testing.T) {
	environment := func() []tie { return []tie{{allocID: IDA, by: node.ByEnvironment, strong: true}} }
	table := Table{byPID: map[int]*proc{}, procs: []*proc{
		{pid: 5, comm: "conmon", cgroups: "0::/nomad.slice/libpod-conmon-own.scope"},
		{pid: 6, parent: 5, ties: environment(), cgroups: "0::/nomad.slice/libpod-own.scope/container"},
		{pid: 7, ties: environment(), cgroups: "0::/machine.slice/libpod-committed.scope"},
		{pid: 8, comm: "conmon"},
		{pid: 9, parent: 8, ties: environment()},
		{pid: 10, parent: 9, ties: environment()},
		{pid: 11, ties: environment()},
	}}
	for _, p := range table.procs {
		table.byPID[p.pid] = p
	}
	strong := map[int]bool{}
	own := node.Container{ID: "own", Name: "web-" + IDA, AllocID: IDA, Task: "web", Running: true, PID: 6, AllocDir: "/alloc", Podman: "unix:///s"}
	for _, p := range table.identify([]node.Container{own}, nil) {
		strong[p.PID] = p.Strong
	}
	Equal(t, strong, map[int]bool{6: true, 7: false, 9: false, 10: false, 11: true})

	table.byPID[1] = &proc{pid: 1}
	for parent, want := range map[int]bool{5: false, 1: true} {
		containers := []node.Container{own}
		table.byPID[6].parent = parent
		table.byContainer(containers)
		Equal(t, containers[0].Unmonitored, want)
	}
}
