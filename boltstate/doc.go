// Package boltstate reads, verifies, edits and rebuilds the state.db of a
// Nomad client, in schemas 2 and 3 (Nomad 0.9 to 2.0).
//
// bbolt can crash or run out of memory on a damaged file, and one commit to
// such a file can destroy it. So all reading goes through this package's own
// bounds-checked page reader, and bbolt only writes, to verified files.
package boltstate

import "errors"

// Errors that callers can test for with errors.Is. Open returns ErrLocked and
// ErrNotRegular, and fs.ErrNotExist or fs.ErrPermission from the system. Read
// returns the four that say what else a file is.
var (
	ErrLocked     = errors.New("the file is in use by another process")
	ErrNotRegular = errors.New("not a regular file")

	ErrOldLayout   = errors.New("the file has the layout of Nomad 0.8 or older; start Nomad 0.9 to 1.2 once to convert it")
	ErrNewerSchema = errors.New("the file has a schema newer than this release of statedoctor knows")
	ErrRaftDB      = errors.New("the file is a server's Raft log (raft.db), not a client's state.db")
	ErrForeign     = errors.New("the file is another program's bbolt database, not a Nomad client's state.db")

	// ErrDamaged is the refusal to edit a file that needs rebuilding.
	ErrDamaged = errors.New("the file is damaged and must be rebuilt before it is edited")
	// ErrBusy means that a Live read kept being overtaken by commits.
	ErrBusy = errors.New("the file changes too fast for a consistent read")
)
