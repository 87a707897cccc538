package gather

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/node"
)

// The small files get half of the budget, within these bounds, however long state.db took.
const (
	leastForFiles = time.Second
	mostForFiles  = 10 * time.Second
)

// stateDB is what a look takes from state.db.
type stateDB struct {
	// state is nil if there is no file.
	state   *boltstate.State
	token   string
	records boltstate.AllocRecords
}

// readOwnFiles starts a Node. It makes no network call, and lets go of a shared
// lock before it returns: a starting agent waits only five seconds for that.
func (l *look) readOwnFiles(ctx context.Context) (*node.Node, error) {
	n := &node.Node{
		Now: time.Now(), Live: l.Access == Beside, Starting: l.Starting, AgentStatus: l.Agent,
		Layout: l.Layout, Offline: l.Cluster == nil, Given: l.given(),
	}
	db, err := machine.Start(l.readStateDB).Wait(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	n.State, n.NoStateDB, l.records = cmp.Or(db.state, &boltstate.State{}), db.state == nil, db.records

	moment, cancel := context.WithTimeout(ctx, min(max(cmp.Or(l.Budget/2, mostForFiles), leastForFiles), mostForFiles))
	defer cancel()
	ids := start(func() identity { return readIdentity(l.Layout.StateDir()) })
	settings := start(func() node.Settings { return settingsOf(l.config) })
	// Every fix depends on this answer, so the look cannot go on without it.
	if n.Copied, err = start(func() string { return l.signOfCopy(n.State) }).Wait(moment); err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("cannot read %s or %s: %w", l.Layout.AllocDir, l.Layout.StateDir(), err))
	}
	lastStart := machine.Start(l.lastStartReader(n.Copied != ""))
	if n.Copied == "" {
		l.readTemplateFiles(moment, n.State)
	}

	own, err := ids.Wait(moment)
	if err != nil {
		own.Identity = node.Identity{IDFile: node.IDUnreadable, SecretFile: node.IDUnreadable}
	}
	n.Identity = own.Identity
	if n.Settings, err = settings.Wait(moment); err != nil {
		// With no paths, no fix adds to the config.
		unplaced := *l.config
		unplaced.Paths = nil
		n.Settings = settingsOf(&unplaced)
	}
	// An unreadable record counts as no record. No proof depends on it, and status says why.
	n.LastStart, _ = lastStart.Wait(moment)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if l.Cluster != nil {
		l.Cluster.SpeakAs(own.credentials(n, db.token))
	}
	return n, nil
}

// start begins a read that has no error of its own.
func start[T any](read func() T) *machine.Future[T] {
	return machine.Start(func() (T, error) { return read(), nil })
}

func (l *look) readStateDB() (db stateDB, err error) {
	file := l.File
	if l.Access != Held {
		mode := boltstate.Live
		if l.Access == Shared {
			mode = boltstate.Shared
		}
		if file, err = boltstate.Open(l.Layout.StateDB, mode); errors.Is(err, fs.ErrNotExist) {
			return db, nil
		} else if err != nil {
			return db, err
		}
		defer file.Close()
	}
	if file == nil {
		return db, nil
	}
	if db.state, err = file.Read(boltstate.ReadOptions{Progress: l.counter("reading state.db")}); err != nil {
		return db, err
	}
	damaged := len(db.state.Damage) > 0
	// A mistyped path must not be taken for a ruined state.db, and replaced.
	if damaged && len(db.state.Allocs) == 0 && filepath.Base(l.Layout.StateDB) != "state.db" {
		return db, fmt.Errorf("%s is not a state.db: it has another name, and no allocation can be read from it", l.Layout.StateDB)
	}
	if l.Cluster == nil {
		return db, nil
	}
	if db.state.Identity != nil {
		db.token, _ = file.NodeToken() // The secret will do if the token cannot be read.
	}
	// A damaged file is rebuilt, and read again, before any record is judged.
	if !damaged {
		var ids []string
		for _, a := range db.state.Allocs {
			if a.WillRestore() {
				ids = append(ids, a.ID)
			}
		}
		db.records, err = file.AllocRecords(ids)
	}
	return db, err
}

func (l *look) lastStartReader(copied bool) func() (*node.LastStart, error) {
	store := laststart.Store{Root: l.Host.Root, DataDir: l.Layout.DataDir}
	if copied {
		return store.ReadOwn
	}
	return store.Read
}

func (l *look) given() node.Given {
	given := node.Given{Config: l.agent.ConfigKnown(), ConfigPaths: l.agent.NamedConfigs, Observing: l.observing}
	if c := l.Cluster; c != nil {
		given.Address, given.Token, given.ConsulAddress = c.Address != "", c.Token != "", c.ConsulAddress != ""
	}
	return given
}

// signOfCopy tells a copy of a data directory from the original: task handles
// say where the allocations really ran.
func (l *look) signOfCopy(state *boltstate.State) string {
	if name := filepath.Base(l.Layout.StateDB); name != "state.db" {
		return "the agent uses state.db, not " + name
	}
	ranIn := ""
	for _, a := range state.Allocs {
		for i := range a.Tasks {
			h := a.Tasks[i].Handle
			if h == nil || h.AllocDir == "" || filepath.Dir(h.AllocDir) == ranIn {
				continue
			}
			if ranIn = filepath.Dir(h.AllocDir); fsutil.Same(l.stored(ranIn), l.Layout.AllocDir) {
				return ""
			}
		}
	}
	if ranIn != "" {
		return "its tasks ran in " + ranIn + ", not in " + l.Layout.AllocDir
	}
	if configured, err := l.config.Locate(""); err == nil && !fsutil.Same(configured.StateDir(), l.Layout.StateDir()) {
		if id := readIdentity(configured.StateDir()).ID; id != "" && id == readIdentity(l.Layout.StateDir()).ID {
			return "the agent's config has this node in " + configured.StateDir()
		}
	}
	return ""
}
