package node

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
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
