package agentconf

import (
	"errors"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestLocate(t *testing.T) {
	root := tree(t, map[string]string{
		"data/client/state.db": "", "moved/client/state.db": "left from before the move", "state/state.db": "",
		"wiped/client/client-id": "", "server/server/raft/raft.db": "",
	})
	at := func(s string) string { return strings.ReplaceAll(s, "@", root) }
	plain := node.Layout{DataDir: at("@/data"), StateDB: at("@/data/client/state.db"), AllocDir: at("@/data/alloc"), AllocMountsDir: at("@/alloc_mounts")}
	moved := Config{DataDir: at("@/moved"), StateDir: at("@/state"), AllocDir: "/big/alloc"}
	movedLayout := node.Layout{DataDir: at("@/moved"), StateDB: at("@/state/state.db"), AllocDir: "/big/alloc", AllocMountsDir: at("@/alloc_mounts")}
	slashed := plain
	slashed.AllocMountsDir = at("@/data/alloc_mounts")

	for name, c := range map[string]struct {
		config Config
		arg    string
		want   node.Layout
	}{
		"data directory":        {arg: "@/data", want: plain},
		"trailing slash":        {arg: "@/data/", want: plain},
		"client folder":         {arg: "@/data/client", want: plain},
		"the file":              {arg: "@/data/client/state.db", want: plain},
		"from the config":       {config: Config{DataDir: at("@/data")}, want: plain},
		"slash in the config":   {config: Config{DataDir: at("@/data/")}, want: slashed},
		"moved":                 {config: moved, want: movedLayout},
		"moved, by data_dir":    {config: moved, arg: "@/moved", want: movedLayout},
		"moved, by state_dir":   {config: moved, arg: "@/state", want: movedLayout},
		"another client's move": {config: moved, arg: "@/data", want: plain},
		"state.db deleted":      {arg: "@/wiped", want: node.Layout{DataDir: at("@/wiped"), StateDB: at("@/wiped/client/state.db"), AllocDir: at("@/wiped/alloc"), AllocMountsDir: at("@/alloc_mounts")}},
	} {
		if got, err := c.config.Locate(at(c.arg)); err != nil || got != c.want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, c.want)
		}
	}
	for arg, want := range map[string]string{"@/absent": "does not exist", "@/server": "only a server's data", "@": "no state.db or client-id"} {
		if _, err := new(Config).Locate(at(arg)); !errors.Is(err, ErrNoClient) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}
