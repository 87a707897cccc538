package repair

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// Target is a stopped client, held for writing.
type Target struct {
	Layout node.Layout
	Host   *host.Host
	// DB is open as boltstate.Exclusive, or nil if there is no state.db. A fix
	// that creates the file sets it; the caller closes it. If it is nil although
	// there is a file, only fixes that need no stopped agent can be applied.
	DB *boltstate.File
	// Nomad and Consul are nil if they cannot be reached.
	Nomad  *cluster.Client
	Consul *cluster.Consul
	// Connect, if set, finds the servers for an undo that needs them. It returns nil if it cannot.
	Connect func(context.Context) *cluster.Client
	// Progress, if set, counts the steps of a round.
	Progress func(done, total int)
}

// env is what the target's steps act on.
func (t *Target) env() *step.Env {
	env := &step.Env{Host: t.host(), MayReplace: agentconf.SetsOnlyServers}
	if t.besideAgent() {
		env.Running = t.running
	}
	if t.Nomad != nil {
		env.Nomad = t.Nomad
	}
	if t.Consul != nil {
		env.Consul = t.Consul
	}
	return env
}

// host is this machine unless another was given.
func (t *Target) host() *host.Host { return cmp.Or(t.Host, &host.Host{}) }

// withFile calls use with state.db, through the lock or beside the agent. It does not call it if there is no file.
func (t *Target) withFile(use func(*boltstate.File) error) error {
	if t.DB != nil {
		return use(t.DB)
	}
	file, err := boltstate.Open(t.Layout.StateDB, boltstate.Live)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

// readState reads state.db as it is now.
func (t *Target) readState() (*boltstate.State, error) {
	state := &boltstate.State{}
	err := t.withFile(func(file *boltstate.File) (err error) {
		state, err = file.Read(boltstate.ReadOptions{})
		return err
	})
	return state, err
}

// running says, for each allocation in state.db, whether the agent still runs it.
func (t *Target) running() (map[string]bool, error) {
	state, err := t.readState()
	if err != nil {
		return nil, err
	}
	running := make(map[string]bool, len(state.Allocs))
	for _, a := range state.Allocs {
		running[a.ID] = a.WillRestore()
	}
	return running, nil
}

// besideAgent reports whether there is a state.db, and the target does not hold its lock.
func (t *Target) besideAgent() bool {
	exists, _ := fsutil.Exists(t.Layout.StateDB)
	return exists && t.DB == nil
}
