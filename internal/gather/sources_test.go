package gather

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestEverySourceIsDeclaredAndRead(t *testing.T) {
	read := []string{"state"} // by readOwnFiles, under the lock
	for _, s := range sources {
		read = append(read, s.names...)
	}
	declared := node.ReadSources()
	for _, name := range declared {
		if !slices.Contains(read, name) {
			t.Errorf("package node declares the source %q, but nothing reads it", name)
		}
	}
	for _, name := range read {
		if !slices.Contains(declared, name) {
			t.Errorf("the source %q is read, but package node does not declare it", name)
		}
	}
}

// emptyClient is a client with no state.db on a fake machine, and what its own files say.
func emptyClient(t *testing.T) (*look, *node.Node) {
	root := t.TempDir()
	layout := node.Layout{DataDir: root + "/data", StateDB: root + "/data/client/state.db", AllocDir: root + "/data/alloc"}
	config := &agentconf.Config{}
	l := New(&agent.Agent{Layout: layout, Config: config, Host: &host.Host{Host: machine.Host{Root: root, DataDir: layout.DataDir, StateDir: layout.StateDir(), AllocDir: layout.AllocDir}}}, nil, false).begin(Request{})
	n, err := l.readOwnFiles(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return l, n
}

func TestOrderOfSources(t *testing.T) {
	for copied, want := range map[string]string{
		"":        "state server services consul processes mounts directories namespaces cni firewall docker",
		"it is a": "state server services consul host",
	} {
		l, n := emptyClient(t)
		n.Copied = copied
		l.gather(t.Context(), time.Now().Add(time.Minute), n, sources)
		var names []string
		for _, s := range n.Sources() {
			names = append(names, s.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSourceThatPanicsIsUnknown(t *testing.T) {
	for _, s := range sources {
		t.Run(strings.Join(s.names, ","), func(t *testing.T) {
			l, n := emptyClient(t)
			n.Offline, n.Identity.ID = false, "11111111-2222-3333-4444-555555555555"
			always := func(*look, *node.Node) bool { return true }
			s.when, s.read = always, func(*look, context.Context, *node.Node) facts { panic("boom") }
			othersRan := false
			other := source{last: true, when: always, read: func(*look, context.Context, *node.Node) facts {
				return func(*node.Node) { othersRan = true }
			}}
			l.gather(t.Context(), time.Now().Add(time.Minute), n, []source{s, other})

			if !othersRan {
				t.Error("another source was not read")
			}
			if len(s.names) > 0 && !slices.ContainsFunc(n.Sources(), func(got node.Source) bool { return got.Name == s.names[0] }) {
				t.Errorf("%s is not reported", s.names[0])
			}
			for _, got := range n.Sources() {
				if slices.Contains(s.names, got.Name) && got.Status == node.OK {
					t.Errorf("%s counts as read", got.Name)
				}
				if slices.Index(s.names, got.Name) == 0 && !strings.Contains(got.Detail, "internal error: boom") {
					t.Errorf("%s does not name the cause: %q", got.Name, got.Detail)
				}
			}
		})
	}
}
