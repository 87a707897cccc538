package repair

import (
	"errors"
	"io/fs"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/step"
)

// readState reads state.db as it is now, through the lock or beside the agent.
func (t *Target) readState() (*boltstate.State, error) {
	file := t.DB
	if file == nil {
		var err error
		if file, err = boltstate.Open(t.Layout.StateDB, boltstate.Live); errors.Is(err, fs.ErrNotExist) {
			return &boltstate.State{}, nil
		} else if err != nil {
			return nil, err
		}
		defer file.Close()
	}
	return file.Read(boltstate.ReadOptions{})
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
func (rd *round) reprove(tasks []*task) {
	steps := make(step.List, len(tasks))
	for i, t := range tasks {
		steps[i] = t.Step
	}
	for i, err := range step.Reprove(rd.env, steps) {
		rd.fail(tasks[i], err)
	}
}

// besideAgent reports whether there is a state.db, and the target does not hold its lock.
func (t *Target) besideAgent() bool {
	exists, _ := fsutil.Exists(t.Layout.StateDB)
	return exists && t.DB == nil
}
