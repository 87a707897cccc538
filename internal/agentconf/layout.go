package agentconf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// ErrNoClient means that no client has kept state at the place given, as on a first boot.
var ErrNoClient = errors.New("no Nomad client state")

// Locate finds a client from what the operator typed: its data directory, its
// state directory, its state.db, or nothing, in which case the config decides.
// The config's moved directories apply only if it describes that same client.
func (c *Config) Locate(arg string) (node.Layout, error) {
	if arg == "" && c.DataDir == "" && c.StateDir == "" {
		return node.Layout{}, errors.New("no directory given, and no agent config sets data_dir: pass DIR or --config")
	}
	path, err := filepath.Abs(cmp.Or(arg, c.DataDir, c.StateDir))
	if err != nil {
		return node.Layout{}, err
	}
	stateDB, err := c.findStateDB(path)
	if err != nil {
		return node.Layout{}, err
	}

	stateDir := filepath.Dir(stateDB)
	dataDir, moved := stateDir, &Config{}
	if filepath.Base(stateDir) == "client" {
		dataDir = filepath.Dir(stateDir)
	}
	switch {
	case c.DataDir != "" && fsutil.Same(stateDir, c.ClientDir()):
		dataDir, moved = c.DataDir, c
	case c.DataDir == "":
		// The agent gets -data-dir on its command line.
		moved = c
		if fsutil.Same(stateDir, c.StateDir) && path != stateDB {
			dataDir = path
		}
	}
	return node.Layout{
		DataDir:  filepath.Clean(dataDir),
		StateDB:  stateDB,
		AllocDir: filepath.Clean(cmp.Or(moved.AllocDir, filepath.Join(dataDir, "alloc"))),
		// As in Nomad, a trailing slash in data_dir puts this inside it.
		AllocMountsDir: filepath.Clean(cmp.Or(moved.AllocMountsDir, filepath.Join(filepath.Dir(dataDir), "alloc_mounts"))),
	}, nil
}

// ClientDir is where the agent keeps its client's state, whether or not there is any yet. It is empty if nothing says.
func (c *Config) ClientDir() string {
	if c.StateDir != "" || c.DataDir == "" {
		return c.StateDir
	}
	return filepath.Join(c.DataDir, "client")
}

// findStateDB returns where state.db is, or would be if it was deleted.
func (c *Config) findStateDB(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && filepath.Base(path) == "state.db":
		return stateDBIn(path, filepath.Dir(path))
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("%w: %s does not exist", ErrNoClient, path)
	case err != nil:
		return "", err
	case !info.IsDir():
		return path, nil
	case c.StateDir != "" && fsutil.Same(path, c.DataDir):
		return stateDBIn(path, c.StateDir)
	case c.StateDir != "" && c.DataDir == "":
		return stateDBIn(path, filepath.Join(path, "client"), path, c.StateDir)
	}
	return stateDBIn(path, filepath.Join(path, "client"), path)
}

// stateDBIn picks the first directory that a client has used.
func stateDBIn(typed string, dirs ...string) (string, error) {
	for _, marker := range []string{"state.db", "client-id", "secret-id"} {
		for _, dir := range dirs {
			_, err := os.Lstat(filepath.Join(dir, marker))
			if err == nil {
				return filepath.Join(dir, "state.db"), nil
			}
			if errors.Is(err, fs.ErrPermission) {
				return "", fmt.Errorf("cannot read %s: %w", dir, fs.ErrPermission)
			}
		}
	}
	if _, err := os.Stat(filepath.Join(typed, "server", "raft")); err == nil {
		return "", fmt.Errorf("%w: %s holds only a server's data", ErrNoClient, typed)
	}
	return "", fmt.Errorf("%w in %s: there is no state.db or client-id in %s", ErrNoClient, typed, dirs[0])
}
