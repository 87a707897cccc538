package agentconf

import (
	"bytes"
	"encoding/json"
	"os"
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

// isExpired reports whether a file is one of node.ServersFile's, and past its lifetime.
func isExpired(path string, content []byte, servers []string) bool {
	generated, err := node.ServersFile(path, servers)
	return err == nil && bytes.Equal(content, generated) && isOlder(path, serversLifetime)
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
