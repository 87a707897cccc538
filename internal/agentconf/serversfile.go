package agentconf

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/hashicorp/hcl"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// A servers file's modification time is when the cluster last confirmed it.
const (
	serversLifetime = time.Hour
	// serversGrain keeps a crash loop from touching the file at every start.
	serversGrain = 10 * time.Minute
)

// isGenerated reports whether a file is as node.ServersFile makes it.
func isGenerated(path string, content []byte, servers []string) bool {
	generated, err := node.ServersFile(path, servers)
	return err == nil && bytes.Equal(content, generated)
}

// isExpired reports whether a file is one of node.ServersFile's, and past its lifetime.
func isExpired(path string, content []byte, servers []string) bool {
	return isGenerated(path, content, servers) && isOlder(path, serversLifetime)
}

// OwnServersFiles returns the addresses in each loaded file that is as statedoctor wrote it, by path. JSON
// has no comment to show who wrote it, so such a file counts only if it is kept, the one that the hooks keep.
func (c *Config) OwnServersFiles(kept string) map[string][]string {
	own := map[string][]string{}
	for _, path := range c.Paths {
		files, _ := filesOf(path) // what cannot be read is nobody's
		for _, name := range files {
			content, _ := fsutil.ReadFile(name, maxFileBytes)
			if file, _ := parse(content); isGenerated(name, content, file.Servers) && (filepath.Ext(name) != ".json" || fsutil.Same(name, kept)) {
				own[name] = file.Servers
			}
		}
	}
	return own
}

func isOlder(path string, age time.Duration) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) > age
}

// ConfirmServers reports whether path is already the servers file for these peers,
// and if so notes that the cluster has confirmed it.
func ConfirmServers(path string, peers []string) (current bool, err error) {
	content, err := node.ServersFile(path, peers)
	if err != nil {
		return false, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false, nil //nolint:nilerr // Writing it will say what is wrong.
	}
	if old, _ := fsutil.ReadFile(path, maxFileBytes); !bytes.Equal(old, content) {
		return false, nil
	}
	if isOlder(path, serversGrain) {
		err = os.Chtimes(path, time.Time{}, time.Now())
	}
	return true, err
}

var onlyServers = regexp.MustCompile(`^\{("client":\[\{("servers":\[[^{}\]]*\])?\}\])?\}$`)

// SetsOnlyServers reports whether a config file has no setting but client.servers.
func SetsOnlyServers(raw []byte) bool {
	if _, err := parse(raw); err != nil {
		return false
	}
	settings := map[string]any{}
	if err := hcl.Unmarshal(text.FromFile(raw), &settings); err != nil {
		return false
	}
	canonical, err := json.Marshal(settings)
	return err == nil && onlyServers.Match(canonical)
}
