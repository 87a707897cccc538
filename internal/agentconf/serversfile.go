package agentconf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/hcl"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/text"
)

// peerAddress admits nothing that could close a string in a config file.
var peerAddress = regexp.MustCompile(`^([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}$`)

// ServersFile returns the content of a config file that sets client.servers,
// as JSON if path ends in .json.
func ServersFile(path string, peers []string) ([]byte, error) {
	if len(peers) == 0 {
		return nil, errors.New("the cluster lists no servers")
	}
	for _, peer := range peers {
		if !peerAddress.MatchString(peer) {
			return nil, fmt.Errorf("the cluster lists %q, which is not HOST:PORT", peer)
		}
	}
	list := `["` + strings.Join(peers, `", "`) + `"]`
	if filepath.Ext(path) == ".json" {
		return fmt.Appendf(nil, "{\"client\": {\"servers\": %s}}\n", list), nil
	}
	return fmt.Appendf(nil, "# Written by statedoctor from the cluster's peers.\nclient {\n  servers = %s\n}\n", list), nil
}

// A servers file's modification time is when the cluster last confirmed it.
const (
	serversLifetime = time.Hour
	// serversGrain keeps a crash loop from touching the file at every start.
	serversGrain = 10 * time.Minute
)

// isExpired reports whether a file is one of ServersFile's, and past its lifetime.
func isExpired(path string, content []byte, servers []string) bool {
	generated, err := ServersFile(path, servers)
	return err == nil && bytes.Equal(content, generated) && isOlder(path, serversLifetime)
}

func isOlder(path string, age time.Duration) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) > age
}

// WriteServers makes path a config file that sets client.servers, atomically,
// and reports whether that changed it. It refuses to replace any other setting.
func WriteServers(path string, peers []string) (changed bool, err error) {
	content, err := ServersFile(path, peers)
	if err != nil {
		return false, err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	// The rename would put a file in place of a device, or of a link that leads nowhere.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return false, fmt.Errorf("%s is not a regular file, so it is left alone", path)
	}
	switch old, err := fsutil.ReadFile(path, maxFileBytes); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return false, err
	case bytes.Equal(old, content) && isOlder(path, serversGrain):
		return false, os.Chtimes(path, time.Time{}, time.Now())
	case bytes.Equal(old, content):
		return false, nil
	case !setsOnlyServers(old):
		return false, fmt.Errorf("%s holds more than client.servers, so it is left alone", path)
	}
	return true, fsutil.WriteFile(path, 0o644, content)
}

var onlyServers = regexp.MustCompile(`^\{("client":\[\{("servers":\[[^{}\]]*\])?\}\])?\}$`)

func setsOnlyServers(raw []byte) bool {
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
