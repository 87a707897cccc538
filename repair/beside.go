package repair

import (
	"errors"
	"io/fs"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/step"
)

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
		running[a.ID] = a.Usable && !a.TerminalAtRestore()
	}
	return running, nil
}

// reprove fails the steps whose allocation the agent has changed since they were planned.
func (rd *round) reprove(steps []*roundStep) {
	list := make(step.List, len(steps))
	for i, t := range steps {
		list[i] = t.Step
	}
	for i, err := range step.Reprove(rd.env, list) {
		rd.fail(steps[i], err)
	}
}

// besideAgent reports whether there is a state.db, and the target does not hold its lock.
func (t *Target) besideAgent() bool {
	exists, _ := fsutil.Exists(t.Layout.StateDB)
	return exists && t.DB == nil
}
