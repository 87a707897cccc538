package processes

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/node"
)

// fakeProc is a process in a fake /proc. Its start time is its PID.
type fakeProc struct {
	pid, parent, session, threads int
	comm, state                   string
	args, env                     []string
	files, links                  map[string]string
}

func (p fakeProc) create(t testing.TB, h *machine.Host) {
	t.Helper()
	dir := fmt.Sprintf("%s/proc/%d/", h.Root, p.pid)
	if p.state == "" {
		p.state = "S"
	}
	Write(t, dir+"stat", fmt.Sprintf("%d (%s) %s %d 0 %d 0 -1 4194560 0 0 0 0 0 0 0 0 20 0 %d 0 %d 0 0\n",
		p.pid, p.comm, p.state, p.parent, p.session, max(p.threads, 1), p.pid))
	Write(t, dir+"cmdline", strings.Join(p.args, "\x00")+"\x00")
	Write(t, dir+"environ", strings.Join(p.env, "\x00")+"\x00")
	for name, content := range p.files {
		Write(t, dir+name, content)
	}
	for name, target := range p.links {
		Symlink(t, target, dir+name)
	}
}

// observe reads the processes and nothing else.
func observe(t *testing.T, h *machine.Host, hints ...machine.Hint) *node.Host {
	t.Helper()
	l, err := mounts.ReadLayout(t.Context(), h)
	Must(t, err)
	table, err := Read(h, l, hints, machine.Hinted(hints))
	facts := &node.Host{}
	facts.Sources.Processes = machine.ReadingOf(cmp.Or(err, table.Describe(facts, hints)))
	return facts
}
