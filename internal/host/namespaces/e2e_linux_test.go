//go:build e2e

package namespaces

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// observe lists the namespaces, with the processes in them.
func observe(t testing.TB, h *machine.Host) *node.Host {
	t.Helper()
	found, err := ReadNamed(h, nil)
	Must(t, err)
	l, err := mounts.ReadLayout(t.Context(), h)
	Must(t, err)
	table, err := processes.Read(h, l, nil, nil)
	Must(t, err)
	facts := &node.Host{Namespaces: found}
	Must(t, table.Describe(facts, nil))
	return facts
}

func TestRealNamespaces(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	Sh(t, `ip netns add $A; touch /run/netns/$B; exec >/dev/null 2>&1; nsenter --net=/run/netns/$A sleep 999 &`)
	var facts *node.Host
	Eventually(t, func() bool {
		facts = observe(t, h)
		return len(facts.Processes) == 1
	})
	occupant, spaces := facts.Processes[0], facts.Namespaces
	Equal(t, occupant.By, node.ByNamespace)
	Equal(t, spaces, []node.Namespace{
		{ID: occupant.NetNS, AllocID: IDA, Path: "/var/run/netns/" + IDA, Mounted: true, Occupants: 1, Routing: &node.Routing{LoopbackDown: true}},
		{AllocID: IDB, Path: "/var/run/netns/" + IDB},
	})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	WantError(t, Remove(ended, h, spaces)[1], context.Canceled)
	Equal(t, observe(t, h).Namespaces, spaces)

	errs := Remove(t.Context(), h, spaces)
	WantError(t, errs[0], fsutil.ErrChanged)
	Must(t, errs[1])
	Equal(t, observe(t, h).Namespaces, spaces[:1])

	Must(t, syscall.Kill(occupant.PID, syscall.SIGKILL))
	Eventually(t, func() bool { return len(observe(t, h).Processes) == 0 })
	for range 2 {
		Must(t, errors.Join(Remove(t.Context(), h, spaces)...))
	}
	Equal(t, observe(t, h).Namespaces, nil)
}

// Nomad's executors hold namespaces open, which keeps them in being after an unmount.
func TestRealNamespaceThatIsHeldOpen(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	Sh(t, `ip netns add $A; ip link add outer type veth peer name eth0 netns $A; ip -n $A address add 192.0.2.2/24 dev eth0
		ip -n $A link add other type bridge; ip -n $A address add 192.0.2.3/24 dev other`)
	held, err := os.Open("/run/netns/" + IDA)
	Must(t, err)
	defer held.Close()

	Must(t, Remove(t.Context(), h, observe(t, h).Namespaces)[0])
	Equal(t, observe(t, h).Namespaces, nil)
	var left node.Namespace
	Must(t, readInside(int(held.Fd()), &left))
	Equal(t, len(left.Interfaces), 1)
	Equal(t, left.Interfaces[0].Name, "other")
	Equal(t, left.Addresses(), nil)
}

func BenchmarkRemoveNamespaces(b *testing.B) {
	h := Sealed(b)
	for _, n := range []int{100, 400} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var script strings.Builder
			for i := range n {
				fmt.Fprintf(&script, "netns add %08x%s\nlink add veth%[1]d type veth peer name eth0 netns %08[1]x%[2]s\n", i, IDA[8:])
			}
			Write(b, "/run/batch", script.String())
			for b.Loop() {
				b.StopTimer()
				Sh(b, "ip -batch /run/batch")
				dead := observe(b, h).Namespaces
				Equal(b, len(dead), n)
				b.StartTimer()
				Must(b, errors.Join(Remove(b.Context(), h, dead)...))
			}
		})
	}
}
