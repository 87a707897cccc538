package heartbeat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// Budget limits the heartbeats sent between two successful starts of the agent,
// so that they never hide an agent that cannot start. It lasts across reboots.
type Budget struct {
	path  string
	limit time.Duration

	mu sync.Mutex
	// charged says that this process has sent a heartbeat.
	charged bool
	// registered is the node's StatusUpdatedAt at the latest look that showed it.
	registered time.Time
}

// budgetFile is the stored form. No file means that nothing is spent.
type budgetFile struct {
	Version int           `json:"version"`
	Spent   time.Duration `json:"spent_ns"`
	// Registered is when the node last registered, by the servers' clock. An agent that gets that far has started,
	// and has sent heartbeats of its own.
	Registered time.Time `json:"registered"`
}

const budgetVersion = 1

var errBudgetSpent = errors.New("heartbeats have already been sent for a whole --timeout since the agent last registered")

// NewBudget returns that of the client in a data directory.
func NewBudget(dataDir string, limit time.Duration) *Budget {
	return &Budget{path: filepath.Join(dataDir, step.RunsDir, "heartbeat.json"), limit: limit}
}

func (b *Budget) read() (budgetFile, error) {
	f := budgetFile{Version: budgetVersion}
	data, err := fsutil.ReadFile(b.path, 4096)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if err != nil || json.Unmarshal(data, &f) != nil || f.Version != budgetVersion {
		// The file cannot be read, so the budget counts as used up until the node next registers.
		return budgetFile{Version: budgetVersion, Spent: b.limit}, fmt.Errorf("%s cannot be read", b.path)
	}
	return f, nil
}

func (b *Budget) write(f budgetFile) error {
	data, err := json.Marshal(f)
	if err == nil {
		err = fsutil.MkdirAll(filepath.Dir(b.path))
	}
	if err != nil {
		return err
	}
	return fsutil.WriteFile(b.path, 0o600, data)
}

// Observe renews the budget if a look shows that the agent has registered since it was spent.
func (b *Budget) Observe(n *node.Node) {
	if n.Distrust() != "" || n.Copied != "" || n.Cluster.Node.Status != node.NodeReady {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.registered = n.Cluster.Node.StatusUpdatedAt
	// A failure to write leaves the budget as it was, which errs towards fewer heartbeats.
	switch f, _ := b.read(); {
	case f.Spent == 0 || f.Registered.Equal(b.registered):
	case b.charged || f.Registered.IsZero():
		// A heartbeat that renews the identity token moves that time too.
		f.Registered = b.registered
		_ = b.write(f)
	default:
		_ = fsutil.RemoveFile(b.path)
	}
}

// charge takes the time until the next heartbeat out of the budget, before this one is sent.
func (b *Budget) charge(span time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	f, err := b.read()
	if err != nil {
		return err
	}
	if f.Spent >= b.limit {
		return errBudgetSpent
	}
	if f.Spent += span; !b.registered.IsZero() {
		f.Registered = b.registered
	}
	b.charged = true
	return b.write(f)
}
