package host

import (
	"net"
	"os"
	"runtime"
	"testing"
)

func TestPluginOfAnExecutor(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the fake root has Unix paths")
	}
	h := fakeHost(t)
	// A socket's own path must be short, so it is bound from within the root.
	t.Chdir(h.Root)
	for _, name := range []string{"plugin1", "plugin2"} {
		listener, err := net.Listen("unix", name)
		must(t, err)
		t.Cleanup(func() { listener.Close() })
	}
	must(t, os.WriteFile("plugin3", nil, 0o600))
	table := texts{"net/unix": `Num RefCount Protocol Flags Type St Inode Path
0: 2 0 00010000 0001 01 1 /plugin1
0: 2 0 00010000 0001 01 2 /plugin2
0: 2 0 00010000 0001 01 3 /plugin3
0: 2 0 00010000 0001 01 4 /plugin4
0: 2 0 00000000 0001 03 5 /plugin1
`}
	want := map[int]Plugin{}
	for pid, c := range map[int]struct {
		links texts
		want  Plugin
	}{
		10: {texts{"fd/3": "socket:[1]", "fd/4": "socket:[5]"}, Plugin{Socket: "/plugin1", Child: 20}},
		11: {texts{"fd/3": "socket:[1]", "fd/4": "socket:[2]"}, Plugin{}}, // which of the two is unknown
		12: {texts{"fd/3": "socket:[3]"}, Plugin{}},                       // the file is no socket
		13: {texts{"fd/3": "socket:[4]"}, Plugin{}},                       // the file is gone
		14: {texts{"fd/3": "socket:[5]"}, Plugin{}},                       // it does not listen
	} {
		fakeProc{pid: pid, args: executorArgs("/data/alloc", idA), files: table, links: c.links}.create(t, h)
		want[pid] = c.want
	}
	fakeProc{pid: 20, parent: 10}.create(t, h)
	fakeProc{pid: 21, parent: 10}.create(t, h)

	got := map[int]Plugin{}
	for _, p := range h.Observe(t.Context(), nil).Processes {
		if p.Role == RoleExecutor {
			got[p.PID] = p.Plugin
		}
	}
	equal(t, got, want)
}

func TestRulesAreNotRestoredOverAListener(t *testing.T) {
	h := fakeHost(t)
	const head = "  sl  local_address rem_address   st\n"
	write(t, h.Root+"/proc/thread-self/net/tcp", head+"   0: 0100007F:1F91 0100007F:0050 01\n")
	write(t, h.Root+"/proc/thread-self/net/tcp6", head+"   0: 00000000000000000000000000000000:1F90 00000000000000000000000000000000:0000 0A\n")
	restore := func(protocol string, port uint16) error {
		return h.RestoreRules(t.Context(), RuleGroup{Owner: idA, Ports: []PortForward{{Protocol: protocol, HostPort: port}}})
	}
	wantError(t, restore("tcp", 8080), ErrChanged)
	// These get as far as the firewall, which a fake host lacks.
	wantError(t, restore("udp", 8080), ErrUnavailable)
	wantError(t, restore("tcp", 8081), ErrUnavailable)
}
