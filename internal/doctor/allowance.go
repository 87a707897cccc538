package doctor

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

// allowance limits the heartbeats sent between two successful starts of the agent,
// so that they never hide an agent that cannot start. It lasts across reboots.
type allowance struct {
	path  string
	limit time.Duration

	mu sync.Mutex
	// charged says that this process has sent a heartbeat.
	charged bool
	// registered is the node's StatusUpdatedAt at the latest look that showed it.
	registered time.Time
}

// allowanceFile is the stored form. No file means that nothing is spent.
type allowanceFile struct {
	Version int           `json:"version"`
	Spent   time.Duration `json:"spent_ns"`
	// Registered is when the node last registered, by the servers' clock. An agent that gets that far has started,
	// and has sent heartbeats of its own.
	Registered time.Time `json:"registered"`
}

const allowanceVersion = 1

var errAllowanceSpent = errors.New("heartbeats have already been sent for a whole --timeout since the agent last registered")

func (d *Doctor) allowance(limit time.Duration) *allowance {
	return &allowance{path: filepath.Join(d.Layout.DataDir, step.RunsDir, "heartbeat.json"), limit: limit}
}

func (a *allowance) read() (allowanceFile, error) {
	f := allowanceFile{Version: allowanceVersion}
	data, err := fsutil.ReadFile(a.path, 4096)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if err != nil || json.Unmarshal(data, &f) != nil || f.Version != allowanceVersion {
		// The file cannot be read, so the allowance counts as used up until the node next registers.
		return allowanceFile{Version: allowanceVersion, Spent: a.limit}, fmt.Errorf("%s cannot be read", a.path)
	}
	return f, nil
}

func (a *allowance) write(f allowanceFile) error {
	data, err := json.Marshal(f)
	if err == nil {
		err = fsutil.MkdirAll(filepath.Dir(a.path))
	}
	if err != nil {
		return err
	}
	return fsutil.WriteFile(a.path, 0o600, data)
}

// observe renews the allowance if a look shows that the agent has registered since it was spent.
func (a *allowance) observe(n *node.Node) {
	if n.Distrust() != "" || n.Copied != "" || n.Cluster.Node.Status != node.NodeReady {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.registered = n.Cluster.Node.StatusUpdatedAt
	// A failure to write leaves the allowance as it was, which errs towards fewer heartbeats.
	switch f, _ := a.read(); {
	case f.Spent == 0 || f.Registered.Equal(a.registered):
	case a.charged || f.Registered.IsZero():
		// A heartbeat that renews the identity token moves that time too.
		f.Registered = a.registered
		_ = a.write(f)
	default:
		_ = fsutil.RemoveFile(a.path)
	}
}

// charge takes the time that one heartbeat will cover out of the allowance, before the heartbeat is sent.
func (a *allowance) charge(span time.Duration) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	f, err := a.read()
	if err != nil {
		return err
	}
	if f.Spent >= a.limit {
		return errAllowanceSpent
	}
	if f.Spent += span; !a.registered.IsZero() {
		f.Registered = a.registered
	}
	a.charged = true
	return a.write(f)
}
